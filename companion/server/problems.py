"""Every HTTP error, in one shape."""

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from companion import errors
from companion.inputs import describe

_STATUS: dict[type[Exception], int] = {
    errors.BadInput: 400,
    errors.NotSignedIn: 401,
    errors.NotAllowed: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.TooLarge: 413,
    errors.TooOften: 429,
    errors.StorageFull: 507,
}


class Detail(BaseModel):
    code: str
    message: str


class Problem(BaseModel):
    error: Detail


def _respond(status: int, code: str, message: str) -> JSONResponse:
    return JSONResponse({"error": {"code": code, "message": message}}, status)


def response_for(error: Exception) -> JSONResponse:
    if isinstance(error, errors.CompanionError):
        status = next((_STATUS[kind] for kind in type(error).__mro__ if kind in _STATUS), 503)
        return _respond(status, error.code, str(error))
    if isinstance(error, RequestValidationError):
        return _respond(422, "bad_input", describe(error.errors()[0]))
    if isinstance(error, HTTPException):
        response = _respond(error.status_code, "not_found" if error.status_code == 404 else "bad_request", error.detail)
        response.headers.update(error.headers or {})
        return response
    return _respond(500, "internal", "Something went wrong on the server.")


def answer_errors(app: FastAPI) -> None:
    async def handle(_: Request, error: Exception) -> JSONResponse:
        return response_for(error)

    for kind in (errors.CompanionError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, handle)
