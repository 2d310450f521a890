"""`/ws/chat`. A socket only watches turns: they belong to the desk, and outlive it."""

import asyncio
import json
import zoneinfo
from contextlib import suppress
from typing import Any

from fastapi import APIRouter, WebSocket, WebSocketDisconnect

from companion.chat.desk import Desk, Run
from companion.chat.events import Done, Event, Failed, Listener
from companion.chat.request import Request
from companion.chat.services import Services
from companion.errors import BadInput, CompanionError, NotSignedIn
from companion.inputs import parse_object
from companion.server.access import TheDesk, TheServices, region_of, token_of
from companion.server.frames import DraftFrame, Frame, StopFrame, error_frame, frame_for, read_frame
from companion.signals.language import NAMES

router = APIRouter()

_TIME_ZONES = zoneinfo.available_timezones()
_SIGNED_OUT = 4401
_TRY_AGAIN_LATER = 1013
_MOST_UNSENT_FRAMES = 1000
# Starlette raises a RuntimeError for use after a close.
_GONE = (WebSocketDisconnect, RuntimeError)


class ChatSocket:
    def __init__(self, websocket: WebSocket, services: Services, desk: Desk) -> None:
        self.token = token_of(websocket)
        self.person_id: str | None = None
        self._websocket = websocket
        self._services = services
        self._desk = desk
        # Frames, and last the code to close with.
        self._outbox: asyncio.Queue[dict[str, Any] | int] = asyncio.Queue()
        self._following: dict[str, tuple[Run, Listener]] = {}
        self._is_closing = False

    async def serve(self) -> None:
        # Accepted first: a close before that becomes a bare 403, and its code is lost.
        await self._websocket.accept()
        writing = asyncio.create_task(self._write())
        try:
            with suppress(*_GONE):
                await self._read()
            if self._is_closing:
                await asyncio.wait([writing], timeout=5)
        finally:
            writing.cancel()
            for run, listener in self._following.values():
                run.listeners.remove(listener)

    def sign_out(self, client_id: object = None) -> None:
        self._post(error_frame(NotSignedIn("Please log in."), client_id))
        self._close(_SIGNED_OUT)

    def _close(self, code: int) -> None:
        self._is_closing = True
        self._outbox.put_nowait(code)

    def _post(self, frame: dict[str, Any]) -> None:
        if self._is_closing:
            return
        self._outbox.put_nowait(frame)
        if self._outbox.qsize() > _MOST_UNSENT_FRAMES:
            self._close(_TRY_AGAIN_LATER)

    async def _write(self) -> None:
        with suppress(*_GONE):
            while isinstance(frame := await self._outbox.get(), dict):
                await self._websocket.send_text(json.dumps(frame))
            await self._websocket.close(frame)

    async def _read(self) -> None:
        try:
            self.person_id = (await self._services.accounts.holder_of(self.token)).id
        except NotSignedIn:
            self.sign_out()
        while not self._is_closing and (received := await self._websocket.receive())["type"] == "websocket.receive":
            fields: dict[str, Any] = {}
            try:
                if received.get("text") is None:
                    raise BadInput("Frames are JSON text, not binary.", code="bad_frame")
                fields = parse_object(received["text"])
                await self._handle(read_frame(fields))
            except NotSignedIn:
                self.sign_out(fields.get("id"))
            except CompanionError as error:
                self._post(error_frame(error, fields.get("id")))
            # Frames that are already buffered would otherwise starve the writer, and everyone else.
            await asyncio.sleep(0)

    async def _handle(self, frame: Frame) -> None:
        if isinstance(frame, DraftFrame):
            if self.person_id:
                self._services.warmer.expect_message(self.person_id, frame.conversation, frame.persona, frame.text)
            return
        if isinstance(frame, StopFrame):
            for client_id, (run, _) in self._following.items():
                if frame.id is None or str(frame.id) == client_id:
                    run.stop.set()
            return
        if str(frame.id) in self._following:
            return
        request = Request(
            # Looked up each time, since a token can be revoked and settings can change under an open socket.
            person=await self._services.accounts.holder_of(self.token),
            client_id=str(frame.id),
            text=frame.text,
            conversation=frame.conversation,
            persona=frame.persona,
            language=frame.language if frame.language in NAMES else "en",
            time_zone=frame.time_zone if frame.time_zone in _TIME_ZONES else None,
            off_record=frame.off_record,
            region=region_of(self._websocket),
        )

        def relay(event: Event) -> None:
            self._post(frame_for(event, frame.id))
            if isinstance(event, Done | Failed):
                del self._following[request.client_id]

        run = self._desk.submit(request)
        self._following[request.client_id] = (run, relay)
        run.follow(relay)
        # Messages are stored in the order in which they were sent.
        await run.received.wait()


@router.websocket("/ws/chat")
async def chat(websocket: WebSocket, services: TheServices, desk: TheDesk) -> None:
    socket, sockets = ChatSocket(websocket, services, desk), websocket.app.state.sockets
    sockets.add(socket)
    try:
        await socket.serve()
    finally:
        sockets.discard(socket)
