"""The embedded engine's prompt cache: a slot for each recent conversation, and fixed prompts saved on disk."""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from companion.errors import ModelError
from companion.llm.embedded.engine import Engine
from companion.llm.messages import CacheKey, PromptMessage, cost, slowest_prefill_seconds
from companion.llm.queue import ModelQueue, Priority

# Marks where a message that is still being written ends, so that the template's closing can be cut off.
_OPEN_END = "\ue000"
_MAX_SAVED = 24
# Typing is only a guess that a message will come, so it displaces nobody who has just been answered.
_IN_USE_SECONDS = 90
# After so long, a person who comes back is more likely to begin a new conversation.
_LEFT_SECONDS = 6 * 3600
# Enough to analyse a message, plan and recall.
_SECONDS_TO_THE_PROMPT = 1.5
# In tokens. Two slow cores take longer to read this than to give a usual reply.
_LONG_MESSAGE = 250
# A fixed prompt, which is nobody's words.
EVERYONE = CacheKey("")


@dataclass(eq=False, slots=True)
class Slot:
    """One of the engine's KV caches, and what it is known to hold."""

    number: int
    key: CacheKey | None = None
    # What the engine was last given here, or as much of it as was read.
    prompt: Sequence[PromptMessage] = ()
    tokens: list[int] | None = field(default_factory=list)
    used_at: float = float("-inf")
    is_half_read: bool = False

    def messages_shared(self, prompt: Sequence[PromptMessage]) -> int:
        return length_shared(self.prompt, prompt)

    def empty(self) -> None:
        self.key, self.prompt, self.tokens, self.used_at = None, (), [], float("-inf")


def length_shared(one: Sequence[object], other: Sequence[object]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (mine, theirs) in pairs if mine != theirs), min(len(one), len(other)))


class Slots:
    """Assigns slots: one to each recent conversation, and a spare to all other work, which so displaces none."""

    def __init__(self, conversations: int, clock: Callable[[], float] = time.monotonic) -> None:
        self.spare, *self._kept = map(Slot, range(conversations + 1))
        self._clock = clock

    def for_conversation(self, key: CacheKey, prompt: Sequence[PromptMessage]) -> Slot:
        """The conversation's slot. If its `key` is another person's, it must be emptied before it is used."""
        own = self._own(key)
        slot = own or min(self._kept, key=lambda each: each.used_at)
        is_prepared = self.spare.key in (key, EVERYONE)
        if is_prepared and self.spare.messages_shared(prompt) > (own.messages_shared(prompt) if own else 0):
            self._kept[self._kept.index(slot)] = self.spare
            slot.key = None
            own, slot, self.spare = self.spare, self.spare, slot
        if own:
            slot.key = key
        slot.used_at = self._clock()
        return slot

    def has_room_for(self, key: CacheKey) -> bool:
        return bool(self._own(key)) or any(self._clock() - each.used_at > _IN_USE_SECONDS for each in self._kept)

    def is_free_for(self, key: CacheKey) -> bool:
        """Whether a mere guess at this conversation would displace none that may well go on."""
        return bool(self._own(key)) or any(self._clock() - each.used_at > _LEFT_SECONDS for each in self._kept)

    def unread(self, key: CacheKey, prompt: Sequence[PromptMessage]) -> list[PromptMessage]:
        """What the conversation's slot lacks. A message may have been read in part, as a draft."""
        own = self._own(key)
        held = () if not own else own.prompt[:-1] if own.is_half_read else own.prompt
        shared = length_shared(held, prompt)
        unread = list(prompt[shared:])
        if unread and shared < len(held):
            content = unread[0].content
            unread[0] = replace(unread[0], content=content[length_shared(held[shared].content, content) :])
        return unread

    def holding(self, person_id: str) -> list[Slot]:
        """The spare may hold anyone's words."""
        return [self.spare, *(each for each in self._kept if each.key and each.key.person_id == person_id)]

    def _own(self, key: CacheKey) -> Slot | None:
        wanted = (key, CacheKey(key.person_id))
        return next((each for one in wanted for each in self._kept if each.key == one), None)


class EngineCache:
    """Fills and empties the slots of one run of the engine. A restart loses what they hold."""

    def __init__(self, engine: Engine) -> None:
        self.slots = Slots(engine.conversations)
        self.engine = engine

    async def claim(self, prompt: Sequence[PromptMessage], key: CacheKey | None, spare: bool = False) -> Slot:
        """The slot in which to read this prompt. One that was another person's is emptied first."""
        slot = self.slots.spare if spare or not key else self.slots.for_conversation(key, prompt)
        if key and (not slot.key or slot.key.person_id != key.person_id):
            used_at = slot.used_at
            await self._erase(slot)
            slot.used_at = used_at
        slot.key = key
        if not slot.messages_shared(prompt):
            await self._restore(slot, prompt)
        return slot

    async def fill(self, slot: Slot, prompt: Sequence[PromptMessage], is_open: bool = False) -> None:
        """Process a prompt a batch at a time, as the engine is slow to notice a cancellation. Finished batches stay."""
        tokens = await self._tokens(prompt, is_open)
        held = slot.tokens if slot.tokens is not None else await self._tokens(slot.prompt, is_open=True)
        if slot.prompt and self.engine.adapting(slot.prompt) != self.engine.adapting(prompt):
            held = []
        done, step = length_shared(held, tokens), self.engine.tokens_between_interruptions
        slot.prompt, slot.tokens, slot.is_half_read = prompt, held, True
        # A prompt that has only become shorter is still sent, which drops the rest.
        while slot.tokens != tokens:
            slot.tokens, done = tokens[:done], min(done + step, len(tokens))
            await self._read(slot, prompt, tokens[:done])
            slot.tokens = tokens[:done]
        slot.is_half_read = False

    def has_saved(self, opening: Sequence[PromptMessage]) -> bool:
        return self._file_for(opening).exists()

    async def save_opening(self, opening: Sequence[PromptMessage]) -> None:
        """For a persona, or a job's instructions and examples. A conversation is never written to disk."""
        if self.has_saved(opening):
            return
        file = self._file_for(opening)
        slot = await self.claim(opening, EVERYONE, spare=True)
        await self.fill(slot, [*opening, PromptMessage("user", "")], is_open=True)
        # A cache folder that is full or read-only costs only time.
        with suppress(ModelError, OSError):
            partial = file.with_suffix(".partial")
            await self.engine.ask(f"/slots/{slot.number}?action=save", {"filename": partial.name})
            partial.replace(file)
            for old in sorted(file.parent.iterdir(), key=lambda each: each.stat().st_mtime)[:-_MAX_SAVED]:
                old.unlink()

    async def forget(self, person_id: str) -> None:
        for slot in self.slots.holding(person_id):
            await self._erase(slot)

    async def _erase(self, slot: Slot) -> None:
        await self.engine.ask(f"/slots/{slot.number}?action=erase", {})
        slot.empty()

    async def _read(self, slot: Slot, prompt: Sequence[PromptMessage], tokens: Sequence[int]) -> None:
        request = {"prompt": tokens, "n_predict": 0, "id_slot": slot.number}
        await self.engine.ask("/completion", request | self.engine.adapting(prompt))

    async def _restore(self, slot: Slot, prompt: Sequence[PromptMessage]) -> None:
        opening = next((each for each in (prompt[:-1], prompt[:1]) if self.has_saved(each)), None)
        if not opening:
            return
        file = self._file_for(opening)
        slot.prompt, slot.tokens = (), []
        if self.engine.adapter:
            # Switched afterwards, it would empty the slot again.
            await self._read(slot, prompt, [0])
        try:
            await self.engine.ask(f"/slots/{slot.number}?action=restore", {"filename": file.name})
        except ModelError:
            with suppress(OSError):
                file.unlink()
        else:
            slot.prompt, slot.tokens = [*opening, PromptMessage("user", "")], None
            with suppress(OSError):
                file.touch()

    async def _tokens(self, prompt: Sequence[PromptMessage], is_open: bool) -> list[int]:
        last = replace(prompt[-1], content=prompt[-1].content + _OPEN_END) if is_open else prompt[-1]
        rendered = await self.engine.ask("/apply-template", {"messages": [*map(asdict, [*prompt[:-1], last])]})
        text = rendered["prompt"].rpartition(_OPEN_END)[0] if is_open else rendered["prompt"]
        tokens: list[int] = (await self.engine.ask("/tokenize", {"content": text, "add_special": True}))["tokens"]
        return tokens

    def _file_for(self, opening: Sequence[PromptMessage]) -> Path:
        name = hashlib.sha256(repr((self.engine.fingerprint, *opening)).encode(errors="replace")).hexdigest()[:32]
        return self.engine.saved_prompts / f"{name}.kv"


class EmbeddedPromptCache:
    """The embedded model's `PromptCache`. It outlives restarts of the engine."""

    def __init__(
        self, queue: ModelQueue, wait_until_usable: Callable[[], Awaitable[None]], restart_engine: Callable[[], None]
    ) -> None:
        # None until the engine has first started.
        self.current: EngineCache | None = None
        # Until when the engine may still be finishing a batch of interrupted work.
        self.busy_until = 0.0
        self._queue = queue
        self._wait_until_usable = wait_until_usable
        self._restart_engine = restart_engine
        self._people: set[str] = set()

    async def ready(self) -> EngineCache:
        await self._wait_until_usable()
        assert self.current
        return self.current

    async def prefill(self, prompt: Sequence[PromptMessage], key: CacheKey, is_open: bool = True) -> None:
        cache = await self.ready()
        self.track(key.person_id)
        await cache.fill(await cache.claim(prompt, key), prompt, is_open)

    async def prefill_in_case(self, prompt: Sequence[PromptMessage], key: CacheKey) -> None:
        cache = await self.ready()
        if cache.slots.is_free_for(key):
            self.track(key.person_id)
            slot = await cache.claim(prompt, key)
            # It is the first to go when anyone needs a slot.
            slot.used_at = float("-inf")
            await cache.fill(slot, prompt, is_open=True)

    async def prefill_spare(self, prompt: Sequence[PromptMessage], key: CacheKey) -> None:
        cache = await self.ready()
        self.track(key.person_id)
        await cache.fill(await cache.claim(prompt, key, spare=True), prompt, is_open=True)

    async def prefill_if_long(self, prompt: Sequence[PromptMessage], key: CacheKey | None) -> None:
        if not key or not self.current or self.current.engine.gpus:
            return
        unread = self.current.slots.unread(key, prompt)
        if any(each.role == "user" and cost([each]) > _LONG_MESSAGE for each in unread):
            # If others leave it too little time, the turn reads the rest in its own queue slot.
            with suppress(TimeoutError, ModelError):
                async with asyncio.timeout(slowest_prefill_seconds(unread)):
                    await self._queue.when_idle(lambda: self.prefill(prompt, key), Priority.AHEAD)

    async def save_opening(self, opening: Sequence[PromptMessage], priority: Priority) -> None:
        async def save() -> None:
            await (await self.ready()).save_opening(opening)

        with suppress(ModelError):
            if not (await self.ready()).has_saved(opening):
                await self._queue.when_idle(save, priority)

    def has_saved(self, opening: Sequence[PromptMessage]) -> bool:
        return self.current is not None and self.current.has_saved(opening)

    def has_room_for(self, key: CacheKey) -> bool:
        return self.current is not None and self.current.slots.has_room_for(key)

    def pause_background_work(self) -> None:
        if self._queue.is_interruptible:
            self.busy_until = time.monotonic() + _SECONDS_TO_THE_PROMPT
        self._queue.hold_back(_SECONDS_TO_THE_PROMPT)

    @property
    def people(self) -> list[str]:
        return list(self._people)

    def track(self, person_id: str) -> None:
        self._people.add(person_id)

    async def evict(self, person_id: str) -> None:
        if person_id in self._people:
            try:
                async with self._queue.slot(Priority.CHAT):
                    self._people.discard(person_id)
                    if self.current:
                        await self.current.forget(person_id)
            except ModelError:
                self._restart_engine()
