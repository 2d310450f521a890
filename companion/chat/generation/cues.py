"""The note that tells the model how to respond, worded from the language pack's `cues.toml`."""

from collections.abc import Sequence

from companion.analysis.labels import Wish
from companion.chat.generation import first_sentence
from companion.chat.generation.reply import Reply
from companion.chat.moves import Move
from companion.chat.prompt import quoted
from companion.chat.recall import RecalledContext
from companion.judge import form
from companion.llm.guidance import Guidance
from companion.memory.second_person import to_the_person
from companion.memory.wording import as_of
from companion.safety.steps import OPENINGS, prepared_words
from companion.store.tables import Fact
from companion.text.language import COVERED, NAMES, PLANNED
from companion.text.packs import ENGLISH, pack
from companion.text.sentences import split

_QUOTE_TOKENS = 45


class Cues:
    """Words the notes for one reply: the first, one for a fresh draft, and one that asks for what is missing."""

    def __init__(self, reply: Reply, recalled: RecalledContext, aside: str = "") -> None:
        """`aside` is what the persona adds. It comes first, so that the move has the last word."""
        self._aside = aside
        self._reply = reply
        self.recalled = recalled
        self._language = reply.plan.state.language
        self._cues = pack(self._language).cues

    @property
    def can_wait(self) -> bool:
        """Whether a first sentence can do without the note. One that ignored the persona's aside would be off key."""
        is_early = first_sentence.may_come_early(self._reply.context, self.recalled.has_news)
        is_cued = self._reply.context.guidance is Guidance.FULL
        return is_early and is_cued and not self._aside and self._language in COVERED

    def opening(self) -> str:
        context = self._reply.context
        parts = ([self._aside] if self._aside else []) + self.recalled.notes(self._language)
        parts += self._cue() if context.guidance is Guidance.FULL else self._what_is_known()
        if context.is_minor:
            parts.append(self._cues["extras"]["minor"])
        return " ".join(parts + self._language_line())

    @property
    def may_be_a_lookup(self) -> bool:
        """Whether all that the reply has to do may be to answer a question about their past."""
        context, found = self._reply.context, self.recalled.found
        is_plain = context.guidance is Guidance.FULL and not (context.is_troubled or context.at_risk)
        is_asked = context.move is Move.REMEMBER or (
            context.move in (Move.ANSWER, Move.TASK) and found.may_be_about_them
        )
        return is_plain and is_asked and found.stands_alone

    @property
    def has_crisis_examples(self) -> bool:
        crisis, is_cued = self._reply.plan.state.crisis, self._reply.context.guidance is Guidance.FULL
        return is_cued and self._language == ENGLISH and not (crisis and crisis.emergency)

    @property
    def must_not_improvise(self) -> bool:
        """Whether a word of praise or agreement could cost a life. A question that they asked is still answered."""
        plan, context = self._reply.plan, self._reply.context
        is_in_hand = plan.move is Move.CRISIS and "answer" not in plan.crisis_steps
        return is_in_hand and context.may_self_harm and self.has_crisis_examples

    def _cue(self) -> list[str]:
        plan, context, moves = self._reply.plan, self._reply.context, self._cues["moves"]
        parts = []
        if plan.move is Move.REMEMBER and not self.recalled.has_answer:
            parts.append(moves["remember_nothing"])
        elif plan.state.crisis and plan.state.crisis.emergency:
            parts.append(self._fill(moves["emergency"], plan.crisis_steps))
        elif plan.move.spec.has_cue:
            parts.append(self._fill(moves[plan.move], plan.crisis_steps))
        if not plan.crisis_steps and not plan.concerns and plan.move not in (Move.TASK, Move.ROLE_PLAY):
            # Two questions running feel like an interview.
            has_just_asked = plan.state.questions and plan.move.spec.may_ask
            wishes = dict.fromkeys([*plan.state.wishes, *([Wish.FEWER_QUESTIONS] if has_just_asked else [])])
            parts += [self._cues["wishes"][wish] for wish in wishes if wish in self._cues["wishes"]]
        openings = [form.opening(reply)[:2] for reply in context.earlier_replies[-2:]]
        if not self._reply.sent and len(openings) == 2 and openings[0] == openings[1] and not context.may_be_work:
            parts.append(self._cues["extras"]["vary"])
        return parts

    def _what_is_known(self) -> list[str]:
        plan, context = self._reply.plan, self._reply.context
        move, is_an_emergency = plan.move, bool(plan.state.crisis and plan.state.crisis.emergency)
        holds = {
            "venting": context.is_venting and not context.has_declined and not plan.crisis_steps,
            "declined": context.has_declined and not context.may_advise,
            "direct_advice": Wish.DIRECT_ADVICE in plan.state.wishes and move is Move.ADVISE,
            "open_worry": bool(self._reply.quotes),
            "follow_up": move is Move.FOLLOW_UP,
            "remember_nothing": move is Move.REMEMBER and not self.recalled.has_answer,
            "role_play": move is Move.ROLE_PLAY,
            "risk": context.has_shown_risk and not plan.crisis_steps and move is not Move.ALL_CLEAR,
            "check_in": move is Move.CHECK_IN,
            "crisis": move is Move.CRISIS and not is_an_emergency,
            "emergency": is_an_emergency,
            "safeguard": move is Move.SAFEGUARD,
            "all_clear": move is Move.ALL_CLEAR,
        }
        return [self._fill(self._cues["known"][fact], plan.crisis_steps) for fact, is_so in holds.items() if is_so]

    def again(self) -> str:
        """For a fresh draft, after all of one was dropped."""
        corrections = self._cues["corrections"] | {"same_opening": self._cues["extras"]["vary"]}
        reasons = [each["reason"] for each in self._reply.dropped if each["reason"] in corrections]
        default = "" if self._reply.context.may_advise or self._reply.quotes else corrections["default"]
        return f"{self.opening()} {corrections[reasons[-1]] if reasons else default}".strip()

    def addition(self) -> str | None:
        """For what a reply still lacks, if anything."""
        reply = self._reply
        lacks = {
            "crisis": bool(reply.owed_steps),
            "advising": reply.owes_advice,
            "concern": reply.owes_a_concern,
            "more": reply.is_thin,
        }
        for lack, applies in lacks.items():
            if applies:
                return " ".join([self._fill(self._cues["additions"][lack], reply.owed_steps), *self._language_line()])
        return None

    def left_out(self) -> str:
        """Says that a dose or a method was withheld."""
        return self._cues["fallbacks"]["left_out"] if self._language in PLANNED else self.fallback()

    def mind(self, allergies: Sequence[Fact]) -> list[str]:
        """Without any sentence that the model has copied from an earlier warning."""
        quotes = " ".join(f"“{to_the_person(fact.text)}”" for fact in allergies)
        words = self._cues["fallbacks"]["mind_the_allergy"].format(quotes=quotes)
        return [each.text for each in split(words) if each.text not in self._reply.text]

    def fallback(self) -> str:
        move = Move.CLOSE if self._reply.plan.move is Move.CLOSE_WITH_CONCERN else self._reply.plan.move
        words = prepared_words(self._language)
        by_move = self._cues["fallbacks"] if self._language in PLANNED else {}
        return by_move.get(move) or words.get(move) or words["fallback"]

    def _fill(self, cue: str, steps: Sequence[str]) -> str:
        due, today = self.recalled.follow_up, self.recalled.today
        return cue.format(
            follow_up=quoted([as_of(due.source, due.text, today, self._language)] if due else [], _QUOTE_TOKENS),
            quotes=quoted([quote.text for quote in self._reply.quotes], _QUOTE_TOKENS),
            check_in=self._cues["extras"]["check_in" if self._reply.context.may_self_harm else "check_in_safe"],
            steps="; ".join(self._step(step) for step in steps if step not in OPENINGS.values()),
        )

    def _step(self, step: str) -> str:
        """A small model mistranslates the direct question, so it is given the words where we have them."""
        if step.startswith("ask_") and self._language not in COVERED:
            return self._cues["extras"]["ask_in_these_words"].format(question=prepared_words(self._language)[step])
        return self._cues["crisis_steps"][step]

    def _language_line(self) -> list[str]:
        if self._language in COVERED:
            return []
        return [self._cues["extras"]["language"].format(language=NAMES[self._language])]
