"""What every request must pass before its body is read: Host, Origin, token and size."""

import asyncio
import ipaddress
import re
import secrets
import socket
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pagefault.foundation import limits
from pagefault.foundation.errors import StorageError
from pagefault.foundation.text import is_loopback
from pagefault.runtime.scheduler.schedule import HOOKS
from pagefault.server.access import Access, Tokens, digest_of
from pagefault.server.errors import refusal
from pagefault.server.inspector.routes import sign_in_page
from pagefault.server.inspector.transfer import IMPORT

_OPEN = ("/v1/health/", "/v1/health")
_SIGN_OUT = "/inspector/sign-out"
_LINK = re.compile(r"/\?token=([^\s&#]+)")
_UPLOAD = re.compile(r"/v1/agents/[^/]+/documents")
_HEADERS = {
    "content-security-policy": (
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}
_NO_TOKEN = (
    "A valid token is needed. Send 'Authorization: Bearer TOKEN', or open the link that "
    "'pagefault serve' printed."
)
_NO_STORE = "The store is out of reach, so the token cannot be checked. Try again."


@dataclass(frozen=True)
class Options:
    """How the operator started the server."""

    token: str = field(repr=False)
    """Reaches the whole store, beside the tokens that are stored."""
    address: str = "127.0.0.1"
    port: int = 8283
    hosts: tuple[str, ...] = ()
    """Further names by which clients may know the server."""
    origins: tuple[str, ...] = ()
    """Other sites whose pages may call it."""
    threads: int = 256
    """How many turns may run at once."""


class Gate:
    """Leaves the caller's `Access` in `request.state.access`."""

    def __init__(self, app: ASGIApp, tokens: Tokens, options: Options) -> None:
        self._app = app
        self._tokens = tokens
        self._options = options
        self._digest = digest_of(options.token)
        self._exposed = not is_loopback(options.address)
        names = [*options.hosts, options.address, *[socket.gethostname()] * self._exposed]
        self._names = {_name_in(name) for name in names} - {""}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            answer = await self._stop(Request(scope)) or self._app
        except StorageError:
            answer = refusal(scope["path"], 503, _NO_STORE)
        return await answer(scope, _limited(receive, _most_bytes(scope)), send_guarded)

    async def _stop(self, request: Request) -> Response | None:
        path, headers = request.scope["path"], request.headers
        host, origin = headers.get("host", ""), headers.get("origin")
        if not self._is_ours(_name_in(host)):
            return refusal(path, 403, "This Host is not the server's. Add it with --allow-host.")
        if origin not in (None, f"http://{host}", f"https://{host}", *self._options.origins):
            return refusal(path, 403, "This Origin may not call. Add it with --allow-origin.")
        if path in _OPEN:
            return None
        if _is_hook(request.scope):  # Its route checks the signature.
            return _refuse_if_large(request)
        if path == "/" and (linked := request.query_params.get("token")):
            return await self._sign_in(request, _token_in(linked))
        if (request.method, path) == ("POST", _SIGN_OUT):
            return _sign_out(request)
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        secret = bearer if scheme.lower() == "bearer" else request.cookies.get(_cookie(request))
        if not (access := await self._access_of(secret)):
            return _ask_for_token(request)
        request.state.access = access
        return _refuse_if_large(request)

    async def _sign_in(self, request: Request, secret: str) -> Response:
        """Move the token from the link to a cookie, where neither history nor scripts see it."""
        if not await self._access_of(secret):
            return _ask_for_token(request)
        response = RedirectResponse("/", 303)
        secure = request.scope["scheme"] == "https"
        response.set_cookie(_cookie(request), secret, httponly=True, samesite="lax", secure=secure)
        return response

    async def _access_of(self, secret: str | None) -> Access | None:
        if not (secret := (secret or "").strip()):
            return None
        if secrets.compare_digest(digest_of(secret), self._digest):
            return Access()
        return await asyncio.to_thread(self._tokens.access_of, secret)

    def _is_ours(self, name: str) -> bool:
        # Rebinding DNS takes a name, so an exposed server may answer at any of its addresses.
        return name in self._names or is_loopback(name) or (self._exposed and bool(_address(name)))


def _token_in(pasted: str) -> str:
    """People paste the whole link too."""
    link = _LINK.search(pasted)
    return unquote(link[1]) if link else pasted.strip()


def _sign_out(request: Request) -> Response:
    response = Response(status_code=204)
    response.delete_cookie(_cookie(request))
    return response


def _ask_for_token(request: Request) -> Response:
    if (path := request.scope["path"]) == "/" and "text/html" in request.headers.get("accept", ""):
        return sign_in_page(refused="token" in request.query_params)
    return refusal(path, 401, _NO_TOKEN)


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with suppress(ValueError):
        return ipaddress.ip_address(name)
    return None


def _name_in(host: str) -> str:
    with suppress(ValueError):
        return urlsplit(f"//{host}").hostname or ""
    return ""


def _cookie(request: Request) -> str:
    # Browsers share cookies between ports, and two servers must not overwrite each other's.
    # It is the port that the browser knows, which is the same for all nodes behind one address.
    port = re.search(r":([0-9]+)\Z", request.headers["host"])
    return f"pagefault-{port[1]}" if port else "pagefault"


def _is_hook(scope: Scope) -> bool:
    return (scope["method"], scope["path"].rpartition("/")[0] + "/") == ("POST", HOOKS)


def _most_bytes(scope: Scope) -> int:
    if scope["path"] == IMPORT:
        return limits.EXPORT_BYTES
    if _UPLOAD.fullmatch(scope["path"]):
        return limits.DOCUMENT_BYTES
    return limits.EVENT_BYTES if _is_hook(scope) else limits.BODY_BYTES


def _too_large(most: int) -> str:
    return f"A request's body is limited to {most // limits.MB} MB. Send less."


def _refuse_if_large(request: Request) -> Response | None:
    most, size = _most_bytes(request.scope), int(request.headers.get("content-length", 0))
    return refusal(request.scope["path"], 413, _too_large(most)) if size > most else None


def _limited(receive: Receive, most: int) -> Receive:
    """For a body that is sent in chunks, with no length stated."""
    size = 0

    async def counting() -> Message:
        nonlocal size
        message = await receive()
        if (size := size + len(message.get("body", b""))) > most:
            raise HTTPException(413, _too_large(most))
        return message

    return counting
