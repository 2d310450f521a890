"""Builds a prompt that only grows at its end, since a CPU must read again everything after a change."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime

from companion.chat.context import ConversationContext
from companion.llm.messages import PromptMessage, as_text, cost, shorten
from companion.memory.budget import LARGE_CONTEXT
from companion.memory.dates import local_day
from companion.memory.profile import TOKENS_A_LINE, Profile
from companion.memory.second_person import about_the_user
from companion.memory.wording import as_of, time_has_moved, time_in_words, when_it_was
from companion.personas.library import Persona
from companion.personas.persona import room_for_asides
from companion.store.tables import Fact, now
from companion.store.transcripts import Exchange
from companion.text.packs import ENGLISH, pack

# Kept free for the note, the reply, and an addition to it.
_RESERVED_TOKENS, _RESERVED_IN_A_LARGE_CONTEXT = 900, 2600
# When the history must be cut, it is cut deep, so that it is rarely cut.
_SHARE_KEPT = 0.25


def with_note(text: str, note: str) -> str:
    return f"{text}\n\n<note>{note}</note>".lstrip("\n") if note else text


def quoted(texts: Sequence[str], tokens: int) -> str:
    """On one line and without quotation marks of its own, so that a quotation cannot end early and pass for a cue."""
    return "; ".join('"' + as_text(shorten(" ".join(text.split()), tokens)).replace('"', "'") + '"' for text in texts)


def _alternating(messages: Sequence[PromptMessage]) -> list[PromptMessage]:
    """Some templates refuse two messages in a row from one side, which an unanswered message would cause."""
    merged: list[PromptMessage] = []
    for message in messages:
        if merged and merged[-1].role == message.role:
            message = PromptMessage(message.role, f"{merged.pop().content}\n\n{message.content}")
        merged.append(message)
    return merged


@dataclass(frozen=True, slots=True)
class Prompt:
    """The system prompt, the history that fits, and the new message. A note is added when the model is asked."""

    past: list[PromptMessage]
    message: str
    # The earlier exchanges that it holds.
    window: list[Exchange]
    # How much of the room for history is used, from 0 to 1.
    fullness: float
    # What it says of the person and the time, apart from its turns' notes.
    standing: str = ""

    def asking(self, note: str) -> list[PromptMessage]:
        return _alternating([*self.past, PromptMessage("user", with_note(self.message, note))])

    def begun(self, note: str, so_far: str) -> list[PromptMessage]:
        return self.asking(note) + ([PromptMessage("assistant", as_text(so_far))] if so_far else [])

    def continuing(self, note: str, so_far: str, addition: str) -> list[PromptMessage]:
        more = [PromptMessage("assistant", as_text(so_far)), PromptMessage("user", with_note("", addition))]
        return self.asking(note) + more


def quoted_facts(facts: Sequence[Fact], today: date, time_zone: str | None, language: str = ENGLISH) -> str:
    return "; ".join(
        quoted([as_of(fact, about_the_user(fact.text), today, language)], TOKENS_A_LINE)
        + when_it_was(fact, fact.text, fact.said_at and local_day(fact.said_at, time_zone), today, language)
        for fact in facts
    )


def _profile_note(profile: Profile, began: datetime) -> str:
    """Worded as of the prompt's first message, so that it is the same on every turn."""
    words, zone = pack(ENGLISH).memory, profile.time_zone
    facts = quoted_facts(profile.facts, local_day(began, zone), zone)
    wishes = "; ".join(words["wishes"][wish] for wish in profile.wishes)
    parts = [
        facts and words["start"]["profile"].format(quotes=facts),
        wishes and words["start"]["wishes"].format(wishes=wishes),
    ]
    return " ".join(filter(None, parts))


def _time_notes(times: Sequence[datetime | None], last_spoke: datetime | None, time_zone: str | None) -> list[str]:
    """For each message: the date and time if it is the first, or if they have moved on. Otherwise nothing."""
    notes, before = [], None
    for moment in times:
        is_due = moment and (not before or time_has_moved(before, moment, time_zone))
        notes.append(time_in_words(moment, before or last_spoke, time_zone) if moment and is_due else "")
        before = moment or before
    return notes


def _noted(note: str) -> list[PromptMessage]:
    return [PromptMessage("user", with_note("", note))] if note else []


def prompt_for(
    persona: Persona, context: ConversationContext, message: str, context_tokens: int, sent_at: datetime | None = None
) -> Prompt:
    """The system prompt and the profile always stay. Old exchanges go first, and then the middle of a long message."""
    history, profile = context.history, context.profile
    wording = pack(context.state.language).cues["extras"]["summary"]
    summary = _noted(wording.format(summary=as_text(context.summary)) if context.summary else "")
    system = persona.system_message
    reserved = _RESERVED_TOKENS if context_tokens < LARGE_CONTEXT else _RESERVED_IN_A_LARGE_CONTEXT
    room = context_tokens - room_for_asides(persona) - reserved - cost([system])
    times = [*(each.message.created_at if each.message.dated else None for each in history), sent_at or now()]

    def standing(first: int) -> tuple[str, list[str]]:
        last_spoke = None if first else profile.last_spoke
        began = next(filter(None, times[first:]))
        return _profile_note(profile, began), _time_notes(times[first:], last_spoke, profile.time_zone)

    known, stamps = standing(0)
    # What the profile takes is no part of the room, so that a message of the longest kind still fits.
    room -= cost(_noted(known))

    def spoken(text: str) -> str:
        return shorten(as_text(text), int(room * (1 - _SHARE_KEPT)))

    def rendered(exchange: Exchange) -> list[PromptMessage]:
        note, reply = exchange.turn.note if exchange.turn else "", exchange.reply
        asked = PromptMessage("user", with_note(spoken(exchange.message.text), note))
        return [asked, PromptMessage("assistant", spoken(reply.text))] if reply and not reply.withheld else [asked]

    message, parts = spoken(message), [rendered(exchange) for exchange in history]
    costs = [cost([*_noted(stamp), *part]) for stamp, part in zip(stamps, parts, strict=False)]
    left, first, total = room - cost([*summary, *_noted(stamps[-1]), PromptMessage("user", message)]), 0, sum(costs)
    if total > left:
        while first < len(parts) and total > min(left, room * _SHARE_KEPT):
            total, first = total - costs[first], first + 1
        known, stamps = standing(first)
    past = [system, *_noted(known), *summary]
    for stamp, part in zip(stamps, [*parts[first:], []], strict=True):
        past += [*_noted(stamp), *part]
    return Prompt(past, message, list(history[first:]), (total + room - left) / room, " ".join([known, *stamps]))
