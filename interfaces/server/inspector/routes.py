"""Serves the inspector's files and limits, and the page that asks for a token."""

import base64
import hashlib
from functools import cache
from pathlib import Path
from string import Template

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import FileResponse, HTMLResponse

from pagefault.foundation import limits

router = APIRouter(include_in_schema=False)

_STATIC = Path(__file__).parent / "static"
# Not left to mimetypes, which on Windows asks the registry and may call a script plain text.
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_ALWAYS = "default-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
# With no trusted type allowed, the browser itself refuses to parse any string as HTML.
_POLICY = (
    f"{_ALWAYS}; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)


@router.get("/inspector/limits")
async def stated_limits() -> dict[str, int]:
    return {"upload_bytes": limits.DOCUMENT_BYTES}


@router.get("/")
def index() -> Response:
    return HTMLResponse(_read("index.html"), headers={"content-security-policy": _POLICY})


@router.get("/inspector/{name:path}")
def asset(name: str) -> Response:
    if not (file := _assets().get(name)):
        raise HTTPException(404)
    return FileResponse(file, media_type=_TYPES[file.suffix])


def sign_in_page(refused: bool) -> Response:
    """It carries its own style, since no file is served without a token."""
    style = "".join(_read(f"styles/{name}.css") for name in ("theme", "base", "controls"))
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    page = Template(_read("sign-in.html")).substitute(
        style=style, logo=_read("logo.svg"), hidden="" if refused else "hidden"
    )
    policy = f"{_ALWAYS}; style-src 'sha256-{digest}'"
    headers = {"content-security-policy": policy, "www-authenticate": "Bearer"}
    return HTMLResponse(page, 401, headers)


@cache
def _assets() -> dict[str, Path]:
    files = (file for file in _STATIC.rglob("*") if file.suffix in _TYPES)
    return {file.relative_to(_STATIC).as_posix(): file for file in files}


def _read(name: str) -> str:
    return (_STATIC / name).read_text(encoding="utf-8")
