"""Signing up, logging in and out, and a person's own settings."""

from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field
from sqlmodel import Session

from companion.chat.limits import RateLimit
from companion.chat.services import Services
from companion.errors import NotAllowed, TooOften
from companion.inputs import Text
from companion.review import intake
from companion.server.access import COOKIE, Me, TheDesk, TheServices, token_of
from companion.server.guard import is_loopback, is_private_to_this_machine
from companion.settings import Country, Settings
from companion.store.accounts import TOKEN_LIFETIME, fold, require_person
from companion.store.tables import Person

router = APIRouter(prefix="/api")


class Credentials(BaseModel):
    name: Text
    password: Text
    invitation: Text | None = None


class Granted(BaseModel):
    token: str


class Preferences(BaseModel):
    model_config = ConfigDict(extra="forbid")

    memory_paused: bool = False
    minor: bool = False
    country: Country | None = None
    follow_ups: bool = True
    offer_advice: bool = True
    call_me: Annotated[Text, Field(max_length=40)] | None = None
    review_samples: bool = False


class Profile(Preferences):
    name: str
    role: str


class Throttle:
    """Counts an attempt before it is checked, so that parallel guesses gain nothing."""

    def __init__(self) -> None:
        # The tightest is for one name from one address, so that a stranger cannot cheaply lock someone out.
        self._limits = (RateLimit(5, 60), RateLimit(100, 300), RateLimit(60, 3600))
        self.signups = RateLimit(20, 3600)

    def attempt(self, name: str, address: str) -> None:
        for limit, key in self._keyed(name, address):
            refuse_if_waiting(limit.take(key))

    def succeeded(self, name: str, address: str) -> None:
        for limit, key in self._keyed(name, address):
            limit.give_back(key)

    def _keyed(self, name: str, address: str) -> list[tuple[RateLimit, str]]:
        name = fold(name[:100])
        return list(zip(self._limits, (f"{address} {name}", address, name), strict=True))


def refuse_if_waiting(seconds: int) -> None:
    if seconds:
        raise TooOften(f"Too many attempts. Try again in {seconds} seconds.", code="too_many_attempts")


def signup_is_open(settings: Settings) -> bool:
    return is_private_to_this_machine(settings) if settings.signup == "auto" else settings.signup == "open"


def _address(request: Request) -> str:
    return request.client.host if request.client else ""


def _profile(person: Person, settings: Settings) -> Profile:
    shown = person.model_dump(include=set(Profile.model_fields))
    settled = {"minor": person.minor or settings.all_minors, "review_samples": bool(person.review_samples)}
    return Profile.model_validate(shown | settled)


def _change(session: Session, person_id: str, changes: dict[str, Any]) -> Person:
    person = require_person(session, person_id).sqlmodel_update(changes)
    if changes.get("review_samples") is False:
        intake.withdraw_samples(session, person_id)
    return person


async def _grant(person: Person, services: Services, request: Request, response: Response) -> Granted:
    token = await services.accounts.issue_token(person)
    lifetime, secure = int(TOKEN_LIFETIME.total_seconds()), request.url.scheme == "https"
    response.set_cookie(COOKIE, token, max_age=lifetime, httponly=True, samesite="strict", secure=secure)
    return Granted(token=token)


@router.post("/signup")
async def sign_up(given: Credentials, services: TheServices, request: Request, response: Response) -> Granted:
    if not is_loopback(_address(request)):
        refuse_if_waiting(request.app.state.throttle.signups.take(_address(request)))
    invitation = None if signup_is_open(services.settings) else given.invitation or ""
    person = await services.accounts.add(given.name, given.password, invitation=invitation)
    return await _grant(person, services, request, response)


@router.post("/login")
async def log_in(given: Credentials, services: TheServices, request: Request, response: Response) -> Granted:
    throttle: Throttle = request.app.state.throttle
    throttle.attempt(given.name, _address(request))
    person = await services.accounts.check_password(given.name, given.password)
    throttle.succeeded(given.name, _address(request))
    return await _grant(person, services, request, response)


@router.post("/logout")
async def log_out(services: TheServices, request: Request, response: Response) -> dict[str, str]:
    await services.accounts.revoke(token_of(request))
    for socket in request.app.state.sockets:
        if socket.token == token_of(request):
            socket.sign_out()
    response.delete_cookie(COOKIE)
    return {}


@router.get("/me")
async def show_profile(me: Me, services: TheServices) -> Profile:
    return _profile(me, services.settings)


@router.patch("/me")
async def change_preferences(given: Preferences, me: Me, services: TheServices) -> Profile:
    changes = given.model_dump(exclude_unset=True)
    if services.settings.all_minors and changes.get("minor") is False:
        raise NotAllowed("The operator holds everyone to the stricter mode.", code="minor_mode_locked")
    return _profile(await services.database.write(_change, me.id, changes), services.settings)


@router.delete("/me")
async def erase_everything(
    me: Me, services: TheServices, desk: TheDesk, request: Request, response: Response
) -> dict[str, str]:
    await desk.abandon(lambda run: run.request.person.id == me.id)
    await request.app.state.studio.clear(me.id)
    await services.erasure.forget_person(me.id)
    for socket in request.app.state.sockets:
        if socket.person_id == me.id:
            socket.sign_out()
    response.delete_cookie(COOKIE)
    return {}
