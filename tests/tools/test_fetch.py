import gzip
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pagefault import PagefaultError
from pagefault.foundation import limits
from tests.support.tools import use


@contextmanager
def serving():
    class Pages(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            status, headers, body = server.pages.get(self.path, (404, {}, b""))
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            with suppress(OSError):
                self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Pages) as server:
        server.asked, server.pages = [], {}
        server.host = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def site(handy):
    with serving() as server:
        handy.grant(hosts=[server.host])
        yield server


def fetch(agent, site, path="/"):
    return use(agent, "fetch_page", url=f"http://{site.host}{path}")


def test_a_page_arrives_as_text_through_a_redirect(handy, site):
    page = "<script>no()</script><h1>Café</h1><p>Open</p>".encode("latin-1")
    site.pages["/"] = (302, {"Location": "/new"}, b"")
    site.pages["/new"] = (200, {"Content-Type": "text/html; charset=iso-8859-1"}, page)
    assert fetch(handy, site).replace("#", "").split() == ["Café", "Open"]


def test_a_host_that_is_not_allowed_is_never_asked_even_by_a_redirect(handy, site):
    with serving() as other:
        site.pages["/"] = (302, {"Location": "/next"}, b"")
        site.pages["/next"] = (307, {"Location": f"http://{other.host}/"}, b"")
        assert "has not allowed" in fetch(handy, site)
        assert "has not allowed" in fetch(handy, other)
        assert "no user name" in use(handy, "fetch_page", url=f"http://{site.host}@{other.host}/")
        assert (site.asked, other.asked) == (["/", "/next"], [])


def test_a_host_granted_without_a_port_is_not_allowed_on_others(handy, site):
    handy.grant(hosts="127.0.0.1")
    assert ("has not allowed" in fetch(handy, site), site.asked) == (True, [])


def test_a_file_address_is_refused(handy, site, tmp_path):
    assert "http or https" in use(handy, "fetch_page", url=tmp_path.as_uri())


def test_what_is_missing_endless_huge_or_not_text_is_an_error_for_the_model(handy, site):
    packed = gzip.compress(b" " * (limits.FETCH_BYTES + 1))
    site.pages["/loop"] = (302, {"Location": "/loop"}, b"")
    site.pages["/huge"] = (200, {"Content-Encoding": "gzip"}, packed)
    site.pages["/picture"] = (200, {"Content-Type": "image/png"}, b"")
    assert "404" in fetch(handy, site, "/absent")
    assert "redirects more than" in fetch(handy, site, "/loop")
    assert "over the limit" in fetch(handy, site, "/huge")
    assert "not text" in fetch(handy, site, "/picture")


def test_an_address_given_as_a_host_gets_an_example(handy):
    with pytest.raises(PagefaultError, match=r'hosts = \["example.com"'):
        handy.grant(hosts=["https://example.com/page"])
