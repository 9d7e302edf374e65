"""A tool that fetches a page as text, from allowed hosts only."""

import time
from collections.abc import Sequence
from contextlib import closing
from email.message import Message
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from pagefault.foundation import limits
from pagefault.foundation.errors import LimitError, PagefaultError
from pagefault.foundation.text import one_line, storable
from pagefault.runtime.tooling.tool import Output, Tool, bound, bound_tool
from pagefault.tools.addresses import public_addresses
from pagefault.tools.grants import PUBLIC_WEB, GrantContext, Grants

if TYPE_CHECKING:
    from httpx2 import URL, Client, Response

HEADERS = {"User-Agent": "Pagefault (an agent's page reader)"}

_USUAL_PORTS = {"http": 80, "https": 443}
_EMPTY = "It has no text. It may be made by scripts, which are not run."
_OFFICE = "application/vnd.openxmlformats-officedocument"
_SUFFIXES = {
    "application/pdf": ".pdf",
    "application/epub+zip": ".epub",
    "application/msword": ".doc",
    "application/rtf": ".rtf",
    "text/rtf": ".rtf",
    "message/rfc822": ".eml",
    "application/vnd.ms-excel": ".xls",
    "application/vnd.ms-powerpoint": ".ppt",
    "application/vnd.oasis.opendocument.text": ".odt",
    "application/vnd.oasis.opendocument.spreadsheet": ".ods",
    "application/vnd.oasis.opendocument.presentation": ".odp",
    f"{_OFFICE}.wordprocessingml.document": ".docx",
    f"{_OFFICE}.spreadsheetml.sheet": ".xlsx",
    f"{_OFFICE}.presentationml.presentation": ".pptx",
}
_MOST_ADDRESSES, _CONNECT_SECONDS = 4, 10


def granted_tools(grants: Grants, context: GrantContext) -> list[Tool]:
    return [bound(fetch_page, grants.hosts, f"Only from: {_in_words(grants.hosts)}")]


@bound_tool(idempotent=True, timeout=2 * limits.FETCH_SECONDS)
def fetch_page(hosts: Sequence[str], url: str) -> Output:
    """Fetch a web page or a PDF as text."""
    import httpx2

    deadline = time.monotonic() + limits.FETCH_SECONDS
    try:
        address = httpx2.URL(url if "://" in url else f"https://{url}")
        with httpx2.Client(headers=HEADERS, timeout=limits.FETCH_SECONDS) as client:
            for _ in range(limits.FETCH_REDIRECTS + 1):
                with closing(_get(client, address, hosts)) as response:
                    if not response.has_redirect_location:
                        text = storable(_text(response, deadline)).strip("\n") or _EMPTY
                        return Output(text, outside_sources=(f"fetch_page:{address.host}",))
                    address = address.join(response.headers["location"])
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        cause = one_line(str(error)) or type(error).__name__
        raise PagefaultError(f"Cannot fetch it: {cause}. Check the address.") from error
    raise LimitError(f"It redirects more than {limits.FETCH_REDIRECTS} times. Try another page.")


def _get(client: "Client", url: "URL", hosts: Sequence[str]) -> "Response":
    if url.scheme not in _USUAL_PORTS or url.userinfo or not url.host:
        raise PagefaultError("Give an http or https address, with no user name or password.")
    host = f"[{url.host}]" if ":" in url.host else url.host
    # A host that was granted without a port is allowed on its usual ports alone.
    names = [f"{host}:{url.port or _USUAL_PORTS[url.scheme]}", *([] if url.port else [host])]
    patterns = [allowed.replace("[", "[[]") for allowed in hosts if allowed != PUBLIC_WEB]
    if any(fnmatchcase(name, pattern) for name in names for pattern in patterns):
        return client.send(client.build_request("GET", url), stream=True, follow_redirects=False)
    if PUBLIC_WEB in hosts:
        return _get_public(client, url)
    raise PagefaultError(
        f"This leads to {one_line(names[-1], 100)}, which the user has not allowed. "
        f"Stay on: {_in_words(hosts)}."
    )


def _get_public(client: "Client", url: "URL") -> "Response":
    """From an address that was checked. Neither the client nor a proxy is left to look the name up
    again, since the answer could be another."""
    import httpx2

    name = url.raw_host.decode()
    # A connection that stayed open would serve another name, whose certificate nobody checked.
    request = client.build_request("GET", url, headers={"Connection": "close"})
    request.extensions["sni_hostname"] = name
    request.extensions["timeout"] |= {"connect": _CONNECT_SECONDS}
    waiting = public_addresses(name)[:_MOST_ADDRESSES]
    while True:
        request.url = url.copy_with(host=waiting.pop(0))
        try:
            response = client.send(request, stream=True, follow_redirects=False)
        except (httpx2.ConnectError, httpx2.ConnectTimeout):
            if not waiting:
                raise
        else:
            request.url = url
            client.cookies.extract_cookies(response)
            return response


def _in_words(hosts: Sequence[str]) -> str:
    return ", ".join("the public web" if host == PUBLIC_WEB else host for host in hosts)


def _text(response: "Response", deadline: float) -> str:
    from w3lib.encoding import html_to_unicode

    from pagefault.memory_tiers.archival.documents.chunking import joined
    from pagefault.memory_tiers.archival.documents.readers.formats import is_document, read
    from pagefault.memory_tiers.archival.documents.readers.source import Source

    if not response.is_success:
        raise PagefaultError(f"The server answered {response.status_code}. Check the address.")
    header = response.headers.get("content-type", "text/html")
    kind = header.partition(";")[0].strip().lower()
    name = _file_name(response, kind)
    if "html" not in kind and is_document(name):
        return joined(read(Source(name, body_of(response, deadline))))
    if not kind.startswith("text/") and not kind.endswith(
        ("json", "xml", "yaml", "toml", "script")
    ):
        raise PagefaultError(f"It is {one_line(kind, 60)}, not text. Try another page.")
    _, text = html_to_unicode(header, body_of(response, deadline))
    if "html" not in kind:
        return text
    return joined(read(Source("page.html", text.encode("utf-8-sig"), address=str(response.url))))


def _file_name(response: "Response", kind: str) -> str:
    """Many servers call any download a stream of bytes, and only its name says more."""
    if suffix := _SUFFIXES.get(kind):
        return f"page{suffix}"
    disposition = Message()
    disposition["Content-Disposition"] = response.headers.get("content-disposition", "")
    return disposition.get_filename() or response.url.path


def body_of(response: "Response", deadline: float) -> bytes:
    body = bytearray()
    for piece in response.iter_bytes():
        body += piece
        limits.check_size("The page", len(body), limits.FETCH_BYTES, "Try a smaller one.")
        if time.monotonic() > deadline:
            raise LimitError(f"It took over {limits.FETCH_SECONDS} seconds. Try another page.")
    return bytes(body)
