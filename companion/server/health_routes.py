"""Whether the server is alive and able to chat, and its metrics."""

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Histogram, generate_latest
from pydantic import BaseModel

from companion.chat.events import Done, Failed
from companion.errors import CompanionError, NotSignedIn
from companion.hub import Progress
from companion.server.access import MaybeMe, TheServices, require_operator
from companion.server.account_routes import signup_is_open
from companion.server.guard import is_private_to_this_machine

router = APIRouter()


class Metrics:
    """Every label is one of our own names, never a person's words."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self._turns = Counter("companion_turns", "Turns, by move and source", ["move", "source"], registry=registry)
        self._errors = Counter("companion_errors", "Messages that ended in an error", ["code"], registry=registry)
        self._drops = Counter("companion_gate_drops", "Sentences dropped", ["reason"], registry=registry)
        self._flags = Counter("companion_flags", "Reasons for review", ["reason"], registry=registry)
        buckets = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100)
        self._steps = Histogram("companion_step_seconds", "Time by step", ["step"], buckets=buckets, registry=registry)

    def observe(self, ending: Done | Failed) -> None:
        if isinstance(ending, Failed):
            self._errors.labels(ending.error.code).inc()
            return
        turn = ending.turn
        self._turns.labels(turn.move, turn.source).inc()
        for dropped in turn.dropped:
            self._drops.labels(dropped["reason"]).inc()
        for reason in turn.reasons:
            self._flags.labels(reason).inc()
        for step, seconds in turn.timings.items():
            self._steps.labels(step).observe(seconds)


class Status(BaseModel):
    ready: bool
    signup: str
    signed_in: bool
    remote_model: bool
    reads_drafts: bool
    model: Progress


@router.get("/healthz")
async def alive() -> dict[str, str]:
    return {"status": "alive"}


@router.get("/readyz")
async def ready(services: TheServices) -> dict[str, str]:
    if (state := (await services.status()).state) != "ready":
        raise CompanionError(f"Not able to chat yet: {state}.", code="not_ready")
    return {"status": "ready"}


@router.get("/api/status")
async def status(services: TheServices, me: MaybeMe) -> Status:
    progress = await services.status()
    return Status(
        ready=progress.state == "ready",
        signup="open" if signup_is_open(services.settings) else "invitation",
        signed_in=me is not None,
        remote_model=any(
            each and each.endpoint and each.endpoint.is_remote for each in (services.model, services.judge_model)
        ),
        reads_drafts=services.model.reads_drafts,
        model=progress,
    )


@router.get("/metrics")
async def metrics(services: TheServices, me: MaybeMe, request: Request) -> Response:
    if not is_private_to_this_machine(services.settings):
        if not me:
            raise NotSignedIn("Send an operator's token.")
        await require_operator(me)
    return Response(generate_latest(request.app.state.metrics.registry), media_type=CONTENT_TYPE_LATEST)
