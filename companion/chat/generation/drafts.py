"""Has the model write, through the gate, until the reply does what its move is for."""

import asyncio
import re
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing, suppress
from dataclasses import replace

from companion.analysis.encoder import Encoder
from companion.chat.generation import crisis_examples, first_sentence, lookup
from companion.chat.generation.allergies import allergies_at_stake
from companion.chat.generation.candidate import DropReason
from companion.chat.generation.cues import Cues
from companion.chat.generation.lookup import Lookup, Step
from companion.chat.generation.reply import Reply, untagged
from companion.chat.generation.sums import forms_of, invents_a_number, result_of
from companion.chat.moves import Move
from companion.chat.prompt import Prompt
from companion.chat.request import PlannedTurn
from companion.chat.stopwatch import Stopwatch
from companion.errors import ModelError
from companion.judge.tagged_sentence import REPLY_TAGGERS, TaggedSentence
from companion.llm.answer import text_of
from companion.llm.guidance import Guidance
from companion.llm.messages import CacheKey, PromptMessage, as_text, cost
from companion.llm.model import CutShort, LanguageModel, Usage
from companion.llm.providers import Sampling
from companion.llm.queue import Priority
from companion.llm.reasoning import Restart
from companion.safety.steps import OPENINGS, prepared_words, steps_in_words
from companion.text import language
from companion.text.packs import pack
from companion.text.sentences import Sentence, Splitter, split

MOST_DRAFTS = 3
# Temperatures for a small model, which talks the more nonsense the further it strays from its likeliest words.
_STEADY, _VARIED = 0.1, 0.45
CRISIS_SILENCE_SECONDS = 20.0
_LOOKUP_TOKENS = 90
# Room for a recipe or a letter under every move, since a request may have been taken for chat.
MOST_TOKENS = {Guidance.FULL: 700, Guidance.LIGHT: 1500}


class Drafts:
    """The calls to the model for one reply."""

    def __init__(
        self, model: LanguageModel, encoder: Encoder, turn: PlannedTurn, reply: Reply, cues: Cues, stopwatch: Stopwatch
    ) -> None:
        self._model = model
        self._encoder = encoder
        self._prompt = turn.prompt
        self._seed = turn.request.seed
        self._is_another_try = turn.request.replaces is not None or turn.request.is_regenerated
        self._cache_key = CacheKey(turn.message.person_id, turn.message.conversation_id)
        self._language = turn.plan.state.language
        self._reply = reply
        self._cues = cues
        self._stopwatch = stopwatch
        self._on_progress: Callable[[], None] = lambda: None
        reply.note = cues.opening()

    async def write(self, on_position: Callable[[int], None]) -> None:
        reply = self._reply
        if reply.plan.move is Move.CRISIS:
            await self._write_in_a_crisis(on_position)
        elif reply.plan.move is Move.OFFER_TO_FORGET:
            # Left to itself, a model says that it has forgotten.
            await self._add_words([self._cues.fallback()], "prepared")
        else:
            if cache := self._model.prompt_cache:
                await cache.prefill_if_long(self._prompt.asking(""), self._cache_key)
            priority = Priority.BACKGROUND if reply.plan.move.spec.writes_first else Priority.CHAT
            async with self._model.queue.slot(priority, on_position, self._cache_key.person_id):
                self._stopwatch.mark("model_asked")
                if not await self._look_up():
                    await self._write_in_the_conversation()
            reply.finish()
            await self._add_steps(reply.owed_help)
            if reply.lost_a_dose:
                await self._add_words([self._cues.left_out()], "prepared")
            if not reply.sent:
                await self._add_words([self._cues.fallback()], "fallback")
            elif allergies := await allergies_at_stake(self._encoder, reply, self._cues.recalled.facts):
                await self._add_words(self._cues.mind(allergies), "prepared")
            await self._add_steps(reply.owed_steps)

    async def _write_in_the_conversation(self) -> None:
        reply = self._reply
        if self._model.continues_replies and self._cues.can_wait:
            await self._begin_without_the_note()
            reply.fewest_words = first_sentence.MORE_THAN_AN_OPENING if reply.sent else reply.fewest_words
        await self._draft_until_whole(self._prompt)
        if self._model.continues_replies and reply.lost_its_question:
            await self._ask_another_question()

    def _has_saved(self, *openings: Sequence[PromptMessage]) -> bool:
        """Examples are used only once they are on disk. A CPU would take a minute to read them."""
        cache = self._model.prompt_cache
        return cache is not None and all(map(cache.has_saved, openings))

    async def _look_up(self) -> bool:
        """Answer a question about their past from examples. Returns whether it was one."""
        if not (self._cues.may_be_a_lookup and self._has_saved(*map(lookup.opening, Step))):
            return False
        reply, asked = self._reply, Lookup(self._prompt.message, self._cues.recalled)
        sampling = replace(self._sampling(0, _LOOKUP_TOKENS), cache_key=None)
        if reply.plan.move is not Move.REMEMBER:
            if not await self._is_personal(asked):
                return False
            # The gate would let an answer about the world say anything.
            reply.context = replace(reply.context, move=Move.REMEMBER, may_be_work=False)
        messages, known = asked.asking(Step.RECALL), [*reply.context.earlier_words, asked.words_to_answer_in]
        working = await self._jot(asked.asking(Step.WORK), sampling) if asked.needs_working else ""
        if is_worked_out := bool(working) and not invents_a_number(working, asked.asking(Step.WORK)[-1].content):
            messages, known = asked.after(working), known + forms_of(result_of(working))
        reply.context = replace(reply.context, earlier_words=known, is_looked_up=not is_worked_out)
        await self._draft(messages, sampling, may_redo=False)
        if not reply.sent:
            await self._draft(asked.again(), sampling, may_redo=False)
        return True

    async def _is_personal(self, asked: Lookup) -> bool:
        if asked.recalled.found.replies:
            return True
        return await self._jot(asked.asking(Step.SORT), Sampling(max_tokens=1, temperature=0)) == lookup.PERSONAL

    async def _jot(self, messages: Sequence[PromptMessage], sampling: Sampling) -> str:
        """Words that are not for the person."""
        async with aclosing(self._model.stream(messages, sampling, self._count_tokens)) as pieces:
            return as_text(text_of([piece async for piece in pieces]).strip())

    async def _write_in_a_crisis(self, on_position: Callable[[int], None]) -> None:
        """Every step is taken, by the model or else in prepared words."""
        reply, steps, clock = self._reply, self._reply.plan.crisis_steps, asyncio.get_running_loop().time
        await self._add_steps([step for step in steps if step in OPENINGS.values()])
        opening = len(reply.sent)
        has_examples = self._cues.has_crisis_examples and self._has_saved(crisis_examples.opening())
        prompt = crisis_examples.prompt_from(self._prompt) if has_examples else self._prompt
        with suppress(TimeoutError, ModelError):
            async with (
                asyncio.timeout(CRISIS_SILENCE_SECONDS) as silence,
                self._model.queue.slot(Priority.CRISIS, on_position, self._cache_key.person_id),
            ):
                self._on_progress = lambda: silence.reschedule(clock() + CRISIS_SILENCE_SECONDS)
                await self._draft_until_whole(prompt)
        reply.finish()
        rest = [step for step in steps if step not in OPENINGS.values()]
        await self._add_steps(reply.owed_steps if len(reply.sent) > opening else rest)
        await self._add_steps(reply.owed_help)
        if not reply.sent:
            await self._add_words([prepared_words(self._language)["warmth_again"]], "prepared")

    async def _begin_without_the_note(self) -> None:
        """If no fit beginning comes, nothing is sent, and the reply is drafted with its note as usual."""
        reply, tried = self._reply, list[str]()
        while not reply.sent and len(tried) < first_sentence.MOST_TRIES:
            bias = first_sentence.logit_bias(reply.context, tried)
            sampling = replace(self._sampling(0, first_sentence.MOST_TOKENS), logit_bias=bias)
            # Closed before the check, so that the engine leaves a core to the encoder.
            async with aclosing(self._sentences(self._prompt.asking(""), sampling)) as sentences:
                if not (written := await anext(sentences, None)):
                    break
            tried.append(written.text)
            with self._stopwatch.timing("gate", "gate_before_first"):
                sentence = await self._tag(self._without_label(written))
                self._begin_draft("")
                if sentence.is_help or first_sentence.fits(sentence, reply.context):
                    reply.offer(sentence)
            reply.end_draft()
        reply.note = self._cues.opening()

    async def _draft_until_whole(self, prompt: Prompt) -> None:
        reply, move = self._reply, self._reply.plan.move
        # The model is told of a prepared opening in its note. Not every model can go on from words that it is given.
        messages = prompt.begun(reply.note, "" if reply.prepared else reply.text)
        for draft in range(MOST_DRAFTS):
            sampling = self._sampling(draft, self._room_after(messages))
            # Examples must not take the conversation's place in the cache.
            sampling = sampling if prompt is self._prompt else replace(sampling, cache_key=None)
            sampling = crisis_examples.restrained(sampling) if self._cues.must_not_improvise else sampling
            await self._draft(messages, sampling, may_redo=draft == 0)
            if not (addition := self._cues.addition()):
                return
            if reply.sent and move is Move.CRISIS and (draft or self._language not in language.COVERED):
                # Pressed further, a small model says its reply again. Prepared words take the step at once.
                return
            if reply.sent:
                messages = prompt.continuing(reply.note, reply.text, addition)
            elif draft + 1 < MOST_DRAFTS:
                reply.note = self._cues.again()
                messages = prompt.asking(reply.note)
        if not reply.sent and not reply.dropped and not reply.quotes:
            raise ModelError("The model's answer was empty. Your message is kept; please try again.")

    async def _ask_another_question(self) -> None:
        """The model goes on from what was sent, and may not begin as the question that was dropped did."""
        reply, dropped = self._reply, self._reply.dropped[-1]["text"]
        sampling = replace(self._sampling(1, first_sentence.MOST_TOKENS), logit_bias=first_sentence.away_from(dropped))
        await self._draft(self._prompt.begun(reply.note, reply.text), sampling, may_redo=False)

    def _sampling(self, draft: int, max_tokens: int) -> Sampling:
        context, spec = self._reply.context, self._reply.plan.move.spec
        is_steered = context.guidance is Guidance.FULL and not context.may_be_work
        must_differ = draft or self._is_another_try or spec.writes_first
        return Sampling(
            max_tokens,
            (_VARIED if must_differ else _STEADY) if is_steered else Sampling().temperature,
            seed=None if self._seed is None else self._seed + draft,
            cache_key=self._cache_key,
            ends_in_a_question=spec.ends_in_a_question,
            # An answer may have to quote a memory, and a cue may give the very words to ask.
            avoids_repeating=is_steered and bool(spec.opens_with) and not self._reply.quotes,
        )

    def _room_after(self, messages: Sequence[PromptMessage]) -> int:
        """How many tokens a draft may take. The gate would cut a long reply to someone venting in any case."""
        context, usual = self._reply.context, Sampling().max_tokens
        if context.guidance is Guidance.FULL and (context.is_venting or context.has_crisis_steps):
            return usual
        return max(usual, min(MOST_TOKENS[context.guidance], self._model.context_tokens - cost(messages)))

    async def _draft(self, messages: Sequence[PromptMessage], sampling: Sampling, may_redo: bool) -> None:
        """A draft that is given up is still read to its end, for any help that comes late in it."""
        reply = self._reply
        asked = next(each.content for each in reversed(messages) if each.role == "user")
        self._begin_draft("".join(asked.split("<note>")[1:][-1:]))
        async with aclosing(self._sentences(messages, sampling)) as sentences:
            async for written in sentences:
                if not (sentence := self._without_label(written)).text:
                    continue
                drops = len(reply.dropped)
                with self._stopwatch.timing("gate", *(() if reply.sent else ("gate_before_first",))):
                    reply.offer(await self._tag(sentence), may_redo)
                if len(reply.dropped) == drops:
                    self._on_progress()
        reply.end_draft()

    def _begin_draft(self, note: str) -> None:
        """A small model may read out the date too. Only someone who is venting has surely not asked for it."""
        self._reply.begin_draft(f"{self._prompt.standing} {note}" if self._reply.context.is_venting else note)

    async def _sentences(self, messages: Sequence[PromptMessage], sampling: Sampling) -> AsyncGenerator[Sentence]:
        splitter, was_cut = Splitter(), False
        async with aclosing(self._model.stream(messages, sampling, self._count_tokens)) as pieces:
            async for piece in pieces:
                if isinstance(piece, Restart):
                    splitter = Splitter()
                elif isinstance(piece, CutShort):
                    was_cut = True
                else:
                    for sentence in splitter.feed(piece):
                        yield sentence
        for sentence in splitter.finish():
            if was_cut and not sentence.is_finished:
                self._reply.drop(sentence.text, DropReason.UNFINISHED)
            else:
                yield sentence

    def _count_tokens(self, usage: Usage) -> None:
        self._stopwatch.mark("first_token")
        tokens = self._stopwatch.tokens
        tokens.setdefault("reused", usage.tokens_reused)
        tokens["read"] += usage.tokens_read
        if not self._reply.sent:
            tokens["read_before_first"] += usage.tokens_read
            self._stopwatch.add("model_reading_before_first", usage.seconds)

    def _without_label(self, sentence: Sentence) -> Sentence:
        """A model may sign its turn, as in a script."""
        name = re.escape(self._reply.context.persona_name)
        label = re.compile(rf"^(\**)(?:{name}|assistant)(?::\1|\1:)\s*", re.IGNORECASE)
        return replace(sentence, text=label.sub("", sentence.text))

    async def _tag(self, sentence: Sentence) -> TaggedSentence:
        if not sentence.has_words:
            return untagged(sentence)
        (tagged,) = await self._encoder.tag([sentence.body], *REPLY_TAGGERS)
        spoken = language.detect(sentence.text) or self._language
        return TaggedSentence(sentence, tagged, covered=spoken in language.COVERED)

    async def _add_steps(self, steps: Sequence[str]) -> None:
        """Take crisis steps in prepared words, in the language of the reply so far: a short message may hide it."""
        reply, context = self._reply, self._reply.context
        spoken = language.detect(reply.text) or self._language
        words = steps_in_words(steps, spoken, context.emergency_number, context.earlier_replies)
        await self._add_words(words, "prepared")

    async def _add_words(self, texts: Sequence[str], source: str) -> None:
        separator = " " if pack(self._language).spaced else ""
        for sentence in split(" ".join(texts)):
            self._reply.add(await self._tag(Sentence(sentence.text, separator)), source)
