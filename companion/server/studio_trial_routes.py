"""The studio's test chats and comparisons. Each developer reaches only their own."""

import asyncio
import re
from collections.abc import Sequence
from typing import Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import BaseModel

from companion.chat.services import Services
from companion.errors import ModelUnavailable
from companion.inputs import Text
from companion.lab.report import Report
from companion.lab.studio_chats import Candidate, ChatView
from companion.lab.studio_comparisons import ComparisonView
from companion.server.access import Me, TheServices
from companion.server.studio_access import Pair, TheStudio

router = APIRouter()

# A report escapes the quotes and brackets in people's text, so these find only its own markup.
_STYLE_BLOCK = re.compile(r"<style>(.*?)</style>", re.DOTALL)
_STYLE_ATTRIBUTE = re.compile(r' style="([^"]*)"')


class Said(Pair):
    text: Text


class Wanted(Pair):
    quick: bool = False


class Named(BaseModel):
    id: Text


class Comparisons(BaseModel):
    comparisons: list[ComparisonView]


async def _ready_to_try(pair: Pair, services: Services) -> Sequence[Candidate]:
    if services.progress.state != "ready":
        raise ModelUnavailable("The server is still preparing its models. Try again when it is ready.")
    return await asyncio.to_thread(pair.candidates, services.personas)


@router.get("/chat")
async def show_test_chat(me: Me, studio: TheStudio, after: int | None = None) -> ChatView:
    """With the last `revision` as `after`, this waits for the next sentence."""
    return await studio.chats.view(me.id, after)


@router.post("/chat")
async def say_to_both(said: Said, me: Me, services: TheServices, studio: TheStudio) -> ChatView:
    return studio.chats.say(me.id, said.text, await _ready_to_try(said, services))


@router.delete("/chat")
async def reset_test_chat(me: Me, studio: TheStudio) -> ChatView:
    await studio.chats.end(me.id)
    return ChatView()


@router.get("/comparisons")
async def list_comparisons(me: Me, studio: TheStudio) -> Comparisons:
    return Comparisons(comparisons=studio.comparisons.of(me.id))


@router.post("/comparisons")
async def start_comparison(wanted: Wanted, me: Me, services: TheServices, studio: TheStudio) -> ComparisonView:
    """`first` is the baseline."""
    return studio.comparisons.start(me.id, await _ready_to_try(wanted, services), wanted.quick)


@router.post("/comparisons/cancel")
async def cancel_comparison(named: Named, me: Me, studio: TheStudio) -> ComparisonView:
    return await studio.comparisons.cancel(me.id, named.id)


def _styles_apart(report: Report, address: str) -> tuple[str, str]:
    """The page and its style sheet. The content security policy allows no inline style, and needs no exception."""
    page = report.page()
    inline = list(dict.fromkeys(_STYLE_ATTRIBUTE.findall(page)))
    rules = [*_STYLE_BLOCK.findall(page), *(f'[data-style="{at}"] {{ {each} }}' for at, each in enumerate(inline))]
    page = _STYLE_ATTRIBUTE.sub(lambda found: f' data-style="{inline.index(found[1])}"', page)
    return _STYLE_BLOCK.sub(lambda _: f'<link rel="stylesheet" href="{address}">', page), "\n".join(rules)


@router.get("/report", response_class=HTMLResponse)
def show_report(
    id: str, me: Me, studio: TheStudio, format: Literal["page", "css", "html", "json"] = "page"
) -> Response:
    """`html` and `json` download the files that `companion lab compare` writes."""
    report = studio.comparisons.report(me.id, id)
    download = {"Content-Disposition": f'attachment; filename="report.{format}"'}
    if format == "json":
        return JSONResponse(report.content(), headers=download)
    if format == "html":
        return HTMLResponse(report.page(), headers=download)
    page, styles = _styles_apart(report, f"?{urlencode({'id': id})}&amp;format=css")
    return HTMLResponse(page) if format == "page" else Response(styles, media_type="text/css")
