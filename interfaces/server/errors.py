"""Tells a caller what went wrong, with a status and one line, and which fields had no effect."""

import logging
from collections.abc import Sequence

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from pagefault.foundation import errors
from pagefault.foundation.text import one_line, storable

_STATUSES = {
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.BusyError: 429,
    errors.ModelError: 502,
    errors.StorageError: 503,
}
UNEXPECTED = "The server failed in a way that it should not. Its log says where. Please report it."

_log = logging.getLogger("pagefault")


def refusal(path: str, status: int, message: str) -> JSONResponse:
    """Every error that the server sends. `path` tells which API's clients will read it."""
    # The SDKs retry 409, 429 and 5xx by themselves, and would hide the message for nothing.
    headers = {"x-should-retry": "false"}
    if status == 401:
        headers["www-authenticate"] = "Bearer"
    if status == 429:
        headers["retry-after"] = "1"
    if path.startswith("/openai/"):
        status = 400 if status == 422 else status
        return JSONResponse(openai_error(status, message), status, headers)
    return JSONResponse({"detail": storable(message)}, status, headers)


def openai_error(status: int, message: str) -> dict[str, dict[str, str | None]]:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    code = {401: "invalid_api_key", 429: "rate_limit_exceeded"}.get(status)
    return {"error": {"message": storable(message), "type": kind, "param": None, "code": code}}


def status_of(error: errors.PagefaultError) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 422)


def explain_errors(app: FastAPI) -> None:
    @app.exception_handler(errors.PagefaultError)
    async def ours(request: Request, error: errors.PagefaultError) -> JSONResponse:
        return refusal(request.url.path, status_of(error), str(error))

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> JSONResponse:
        first = max(error.errors(), key=lambda each: len(each["loc"]))
        place = ".".join(map(str, first["loc"][1:] or first["loc"]))
        return refusal(request.url.path, 422, one_line(f"{place}: {first['msg']}.", 400))

    @app.exception_handler(HTTPException)
    async def plain(request: Request, error: HTTPException) -> JSONResponse:
        unserved = "Pagefault does not serve this route. /openapi.json lists those that it does."
        message = unserved if error.detail == "Not Found" else error.detail
        response = refusal(request.url.path, error.status_code, message)
        response.headers.update(error.headers or {})
        return response


def report_ignored(fields: Sequence[str]) -> dict[str, str]:
    """Tell the operator in the log what had no effect. Returns the header that tells the caller."""
    if not fields:
        return {}
    _log.warning("A request set what has no effect here: %s", names := ", ".join(fields))
    return {"pagefault-ignored": names}
