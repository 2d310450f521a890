"""A chat model as the rest of the product sees it: a bounded, cancellable stream of its answer."""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar, cast

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from pydantic import BaseModel, ValidationError

from companion.errors import ModelError, ModelNeedsOperator, ModelUnavailable
from companion.hub import Progress
from companion.llm import failures
from companion.llm.answer import Answer, OutOfRoom, joined, text_of
from companion.llm.answer import CutShort as CutShort
from companion.llm.answer import Piece as Piece
from companion.llm.deadline import Deadline, Silence, cancel_for_sure
from companion.llm.dialect import Dialect, Request
from companion.llm.messages import CacheKey, PromptMessage, slowest_prefill_seconds
from companion.llm.providers import Endpoint, Sampling
from companion.llm.queue import ModelQueue, Priority
from companion.llm.reasoning import ReplyFilter, Restart
from companion.llm.spec import ModelSpec

log = logging.getLogger(__name__)

Schema = TypeVar("Schema", bound=BaseModel)

_MESSAGE_TYPES = {"system": SystemMessage, "user": HumanMessage, "assistant": AIMessage}
# For each of these that it may write, a model gets one timeout: under 2 tokens a second by default.
_TOKENS_WRITTEN_IN_A_TIMEOUT = 110
_TIMEOUTS_TO_REASON = 2
_TIMEOUTS_IN_LINE = 10
# A fast model's opening is gathered this long, so that unmarked reasoning is known by its end before any is shown.
_OPENING_SECONDS = 0.3
_WAITS_WHEN_BUSY = (0.5, 1.5)


@dataclass(frozen=True, slots=True)
class Classification:
    """A one-word answer."""

    text: str
    # The likeliest first tokens, each with its log-probability. Empty if the server gives none.
    choices: tuple[tuple[str, float], ...] = ()


@dataclass(frozen=True, slots=True)
class Usage:
    """What one prompt cost the embedded engine."""

    tokens_read: int
    tokens_reused: int
    seconds: float


@dataclass(slots=True)
class Call:
    """One request to the model."""

    arguments: dict[str, Any]
    answer: str = ""


class PromptCache(Protocol):
    """The prompts that the embedded engine has already processed, kept so that a turn pays only for its new words.

    To prefill is to process a prompt ahead of the request that needs it.
    """

    async def prefill(self, prompt: Sequence[PromptMessage], key: CacheKey, is_open: bool = True) -> None:
        """Prefill a conversation. With `is_open`, the last message may still grow. The caller holds a queue slot."""

    async def prefill_in_case(self, prompt: Sequence[PromptMessage], key: CacheKey) -> None:
        """Prefill a conversation that may begin, if there is room to spare. The caller holds a queue slot."""

    async def prefill_spare(self, prompt: Sequence[PromptMessage], key: CacheKey) -> None:
        """Prefill a prompt that will replace a conversation's, which stays cached. The caller holds a queue slot."""

    async def prefill_if_long(self, prompt: Sequence[PromptMessage], key: CacheKey | None) -> None:
        """Before a turn queues, prefill a long message between other people's turns, so that it holds up nobody."""

    async def save_opening(self, opening: Sequence[PromptMessage], priority: Priority) -> None:
        """Keep on disk the cache of messages that many prompts begin with. They must hold nobody's own words."""

    def has_saved(self, opening: Sequence[PromptMessage]) -> bool: ...

    def has_room_for(self, key: CacheKey) -> bool:
        """Whether prefilling this conversation would displace none that is in use."""

    def pause_background_work(self) -> None:
        """Stop prefilling and background requests for a moment: a message has come, and its analysis needs the CPU."""

    @property
    def people(self) -> list[str]:
        """The ids of the people whose words the cache may hold."""

    def track(self, person_id: str) -> None:
        """Record that this person's words are about to be sent to the model, so that `evict` knows to act."""

    async def evict(self, person_id: str) -> None:
        """Drop whatever the cache holds of this person."""


class LanguageModel:
    """A model on a server that somebody else runs. `EmbeddedModel` runs its own."""

    # Whether it goes on from a prompt that ends in the start of its own reply.
    continues_replies = False

    def __init__(self, spec: ModelSpec, *, context_tokens: int, timeout: float, concurrency: int = 1) -> None:
        self.spec = spec
        self.context_tokens = context_tokens
        self.queue = ModelQueue(concurrency, patience=_TIMEOUTS_IN_LINE * timeout or None)
        self.endpoint: Endpoint | None = None
        # Only the embedded model has one, so an unsent draft never goes to a server that somebody else runs.
        self.prompt_cache: PromptCache | None = None
        self.progress = Progress("loading", str(spec))
        self._timeout = timeout
        self._usable = asyncio.Event()
        self._reasons_unmarked = False
        self._dialect = Dialect(spec.provider, context_tokens)
        self._problem: str | None = None
        self._logged_failure = ""

    async def run(self, warm_with: Sequence[PromptMessage] = ()) -> None:
        """Make the model usable, and keep it so until cancelled."""
        assert self.endpoint
        await asyncio.to_thread(self.endpoint.chat_model)
        self.progress = Progress("ready")
        self._usable.set()
        await asyncio.Event().wait()

    async def status(self) -> Progress:
        if self.progress.state != "ready" or not self.endpoint:
            return self.progress
        known, self._problem = self._problem, await self.endpoint.problem()
        if self._problem and self._problem != known:
            log.warning("%s cannot be used: %s.", self.spec, self._problem)
        return Progress("unreachable", str(self.spec)) if self._problem else self.progress

    async def wait_until_usable(self) -> None:
        await self._usable.wait()

    async def warm(self, prompt: Sequence[PromptMessage], priority: Priority = Priority.AHEAD) -> None:
        """Have a slow server process a prompt while it is idle, so that its own cache has it for the next turn."""
        if self.spec.reads_slowly:
            with suppress(ModelError):
                await self.wait_until_usable()
                request = Request(prompt, Sampling(max_tokens=1), is_streamed=True, needs_answer=False)
                await self.queue.when_idle(lambda: self._ask(request), priority)

    async def complete(self, prompt: Sequence[PromptMessage], sampling: Sampling) -> str:
        async with aclosing(self.stream(prompt, sampling)) as pieces:
            return text_of([piece async for piece in pieces])

    async def structured_output(self, schema: type[Schema], prompt: Sequence[PromptMessage], max_tokens: int) -> Schema:
        """`complete_json`, queued as background work."""
        sampling = Sampling(max_tokens, temperature=0)
        return await self.queue.when_idle(lambda: self.complete_json(schema, prompt, sampling))

    async def complete_json(self, schema: type[Schema], prompt: Sequence[PromptMessage], sampling: Sampling) -> Schema:
        """An answer that fits the schema, or a `ModelError`. The caller holds a queue slot."""
        await self.wait_until_usable()
        answer = (await self._ask(Request(prompt, sampling, schema=schema.model_json_schema()))).reply
        try:
            # A server that ignores the schema often wraps its JSON in a code fence.
            return schema.model_validate_json(answer[answer.find("{") : answer.rfind("}") + 1])
        except ValidationError:
            # The embedded engine obeys a schema, and its model reads each added word slowly.
            self._dialect = replace(self._dialect, ignores_schemas=self.spec.provider != "local")
            raise ModelError("The model's answer did not fit the form.", code="model_unreadable") from None

    async def classify(self, prompt: Sequence[PromptMessage]) -> Classification:
        """A one-word answer, with its alternatives' log-probabilities. The caller holds a queue slot."""
        await self.wait_until_usable()
        # A word may come after a space or a mark, but on a CPU each further token costs as much as reading three.
        sampling = Sampling(max_tokens=1 if self.spec.reads_slowly else 4, temperature=0)
        answer = await self._ask(Request(prompt, sampling, wants_logprobs=True))
        return Classification(answer.reply, answer.first_choices)

    @property
    def follows_examples(self) -> bool:
        """Whether worked examples are worth keeping in its prompt cache."""
        return False

    @property
    def description(self) -> str:
        """What runs it, where that is known."""
        return ""

    @asynccontextmanager
    async def _calling(
        self, prompt: Sequence[PromptMessage], sampling: Sampling, arguments: dict[str, Any]
    ) -> AsyncIterator[Call]:
        yield Call(arguments)

    def _reading_seconds(self, prompt: Sequence[PromptMessage]) -> float:
        return slowest_prefill_seconds(prompt) if self.spec.reads_slowly else 0

    def _writing_seconds(self, sampling: Sampling) -> float:
        return self._timeout * max(1, sampling.max_tokens / _TOKENS_WRITTEN_IN_A_TIMEOUT)

    def _deadline(self, request: Request, dialect: Dialect) -> Deadline:
        reading, writing = self._reading_seconds(request.prompt), self._writing_seconds(request.sampling)
        # Some servers send nothing at all while their model reasons.
        reasoning = _TIMEOUTS_TO_REASON * self._timeout if dialect.reasons else 0
        if dialect.streams(request):
            first_text = self._timeout + reading + reasoning
            return Deadline(first_text=first_text, silence=self._timeout, writing=writing + reasoning)
        return Deadline(first_text=reading + reasoning + max(writing, 2 * self._timeout if request.schema else 0))

    async def stream(
        self, prompt: Sequence[PromptMessage], sampling: Sampling, on_usage: Callable[[Usage], None] = lambda _: None
    ) -> AsyncGenerator[Piece]:
        """Yield the answer without its reasoning. Closing this closes the connection, which stops the model."""
        try:
            # A first start may download for an hour, which a person's turn does not wait out.
            async with asyncio.timeout(self.queue.patience if sampling.cache_key else None):
                await self.wait_until_usable()
        except TimeoutError:
            raise ModelUnavailable("The model is still starting. Your message is kept; please try again.") from None
        arrived: asyncio.Queue[Piece | None] = asyncio.Queue()
        asking = asyncio.create_task(
            self._ask(Request(prompt, sampling, is_streamed=True), arrived.put_nowait, on_usage)
        )
        asking.add_done_callback(lambda _: arrived.put_nowait(None))
        try:
            batch = [await arrived.get()]
            await asyncio.wait([asking], timeout=_OPENING_SECONDS)
            while True:
                batch += [arrived.get_nowait() for _ in range(arrived.qsize())]
                for piece in joined(each for each in batch if each is not None):
                    yield piece
                if batch[-1] is None:
                    break
                batch = [await arrived.get()]
            await asking
        finally:
            await cancel_for_sure(asking)

    async def _ask(
        self,
        request: Request,
        on_piece: Callable[[Piece], None] = lambda _: None,
        on_usage: Callable[[Usage], None] = lambda _: None,
    ) -> Answer:
        """Ask until the wording suits the server. Each try gives up something for good, so there are few."""
        assert self.endpoint
        endpoint, dialect, waits = self.endpoint, self._dialect, iter(_WAITS_WHEN_BUSY)
        while True:
            is_speech = request.is_streamed and request.needs_answer
            only_reply = ReplyFilter(starts_inside=self._reasons_unmarked and is_speech, is_speech=is_speech)
            answer = Answer(only_reply, request.sampling.max_tokens, has_room_to_reason=dialect.reasons)
            deadline = self._deadline(request, dialect)
            try:
                await deadline.enforce(self._receive(request, dialect, answer, deadline, on_piece, on_usage))
                self._logged_failure = ""
                return answer
            except OutOfRoom:
                if dialect.reasons or not request.needs_answer:
                    raise
                dialect = replace(dialect, reasons=True)
                on_piece(Restart())
            except ModelError as error:
                if isinstance(error, Silence) and request.is_streamed:
                    self._on_silence()
                raise
            except Exception as error:
                status = failures.status_of(error)
                if answer.written:
                    raise failures.broke_off(type(error).__name__) from None
                if reworded := dialect.after_refusal(request, status, failures.complaint_of(error)):
                    dialect = reworded
                    continue
                # Ollama's SDK retries nothing, and none retries an error that comes within a stream.
                was_retried = status and self.spec.provider != "ollama"
                if was_retried or not failures.is_busy(error) or not (wait := next(waits, 0)):
                    raise self._logged(failures.explain(error, self.spec, endpoint.url, endpoint.is_remote)) from None
                await asyncio.sleep(wait)
            finally:
                self._reasons_unmarked |= only_reply.met_bare_end

    async def _receive(
        self,
        request: Request,
        dialect: Dialect,
        answer: Answer,
        deadline: Deadline,
        on_piece: Callable[[Piece], None],
        on_usage: Callable[[Usage], None],
    ) -> None:
        assert self.endpoint
        async with (
            self._calling(request.prompt, request.sampling, dialect.arguments(request)) as call,
            self.endpoint.for_one_call(dialect.uses_responses_api) as chat,
            aclosing(_messages_from(chat, request, dialect, call.arguments)) as messages,
        ):
            async for message in messages:
                # An answer of one token can be empty for other reasons, so there it takes more proof.
                self._learn(
                    dialect.refused, self._dialect.reasons or (dialect.reasons and request.sampling.max_tokens > 1)
                )
                if message.text and not answer.written:
                    for each in message.response_metadata.get("timings", ()):
                        on_usage(Usage(each["prompt_n"], each["cache_n"], each["prompt_ms"] / 1000))
                is_thought = _is_thought(message, self.spec.provider)
                if dialect.streams(request) and (is_thought or message.text):
                    deadline.note_text()
                for piece in answer.read(message, is_thought):
                    on_piece(piece)
                call.answer = answer.written
                if answer.is_over:
                    break
        for piece in answer.finish(must_say_so=request.is_streamed):
            on_piece(piece)
        if request.needs_answer:
            # On a CPU, room is costly, and one stray tag from a small model must not win it for good.
            self._learn(
                dialect.refused, answer.shows_reasoning or (self._dialect.reasons and not self.spec.reads_slowly)
            )
        if request.is_streamed and not answer.was_cut:
            self._reasons_unmarked = answer.filter.met_bare_end

    def _learn(self, refused: frozenset[str], reasons: bool) -> None:
        known = self._dialect
        if reasons != known.reasons or not refused <= known.refused:
            self._dialect = replace(known, refused=known.refused | refused, reasons=reasons)
            names = ", ".join(sorted(self._dialect.refused)) or "nothing"
            log.info("%s refuses %s%s.", self.spec, names, ", and is given room to reason" if reasons else "")

    def _logged(self, failure: ModelError) -> ModelError:
        """The page has no words for each cause, so the operator reads it here: once, until the model answers again."""
        if isinstance(failure, ModelNeedsOperator) and str(failure) != self._logged_failure:
            self._logged_failure = str(failure)
            log.warning("People who write to %s are told: %s", self.spec, self._logged_failure)
        return failure

    def _on_silence(self) -> None:
        """Nothing can be done about somebody else's server."""


async def _messages_from(
    chat: BaseChatModel, request: Request, dialect: Dialect, arguments: dict[str, Any]
) -> AsyncGenerator[BaseMessage]:
    prompt = [_MESSAGE_TYPES[message.role](message.content) for message in dialect.messages(request)]
    if not dialect.streams(request):
        yield await chat.ainvoke(prompt, **arguments)
        return
    async with aclosing(cast(AsyncGenerator[BaseMessage], chat.astream(prompt, **arguments))) as chunks:
        async for chunk in chunks:
            yield chunk


def _is_thought(message: BaseMessage, provider: str) -> bool:
    """Whether it holds reasoning that the server has set apart from the text."""
    if provider == "ollama" and not message.text and "done" not in message.response_metadata:
        # LangChain empties a chunk of reasoning that was not asked for.
        return True
    blocks = message.content if isinstance(message.content, list) else ()
    if any(isinstance(each, dict) and each.get("type") in ("thinking", "reasoning") for each in blocks):
        return True
    return bool(message.additional_kwargs.get("reasoning_content", "").strip())
