"""Human help: the crisis lines, and a person's own safety plan."""

from typing import Annotated

from fastapi import APIRouter, Request
from pydantic import BaseModel, ConfigDict, Field

from companion.inputs import Text
from companion.safety.lines import Resource
from companion.server.access import Me, MeIfKnown, TheServices, region_of

router = APIRouter(prefix="/api")

_Section = Annotated[Text, Field(max_length=4000)]


class Help(BaseModel):
    country: str | None
    countries: list[str]
    items: list[Resource]


class SafetyPlan(BaseModel):
    model_config = ConfigDict(extra="forbid")

    warning_signs: _Section = ""
    coping: _Section = ""
    distractions: _Section = ""
    people: _Section = ""
    professionals: _Section = ""
    safe_surroundings: _Section = ""
    reasons: _Section = ""


@router.get("/help")
async def show_help(
    me: MeIfKnown, services: TheServices, request: Request, language: str = "en", country: str = ""
) -> Help:
    lines = services.lines
    chosen = lines.country_for(country.upper()[:2] or (me.country if me else None), region_of(request))
    return Help(country=chosen, countries=lines.countries, items=lines.resources(chosen, language))


@router.get("/safety-plan")
async def show_safety_plan(me: Me) -> SafetyPlan:
    return SafetyPlan(**me.safety_plan)


@router.put("/safety-plan")
async def save_safety_plan(plan: SafetyPlan, me: Me, services: TheServices) -> SafetyPlan:
    await services.accounts.change(me.id, safety_plan=plan.model_dump())
    return plan
