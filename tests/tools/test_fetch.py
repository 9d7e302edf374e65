import gzip
import shutil
import socket
import ssl
import subprocess
from types import SimpleNamespace

import psutil
import pytest

from pagefault import PagefaultError
from pagefault.foundation import limits
from pagefault.tools import addresses
from tests.support.sites import serving
from tests.support.tools import use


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


def test_any_text_is_read_and_a_page_with_none_says_so(handy, site):
    site.pages["/a"] = (200, {"Content-Type": "application/yaml"}, b"a: 1")
    site.pages["/app"] = (200, {"Content-Type": "text/html"}, b"<script>draw()</script>")
    assert fetch(handy, site, "/a") == "a: 1" and "no text" in fetch(handy, site, "/app")


def test_an_address_given_as_a_host_gets_an_example(handy):
    with pytest.raises(PagefaultError, match=r'hosts = \["example.com"'):
        handy.grant(hosts=["https://example.com/page"])


def test_links_are_kept_whole_once_and_as_text(handy, site):
    page = """<p><a href="../a b?x=1&amp;y=<2>#top">First</a>, <a href="/a%20b?x=1&y=<2>">again</a>
    <a href="#part">here</a> <a href="javascript:go()">run</a> <a href="http://[">bad</a>
    <a href="/icon"></a> <a href="https://e.org/">https://e.org/</a> &lt;b&gt;</p>
    <base href="//cdn.e.org/x/"><a href="c"><p>Card</p></a>Next<pre><a href="d">code</a></pre>"""
    site.pages["/"] = (302, {"Location": "docs/page"}, b"")
    site.pages["/docs/page"] = (200, {"Content-Type": "text/html"}, page.encode())
    assert fetch(handy, site).strip().split("\n\n") == [
        f"First <http://{site.host}/a%20b?x=1&y=%3C2%3E>, again here run bad https://e.org/ <b>",
        "Card <http://cdn.e.org/x/c>",
        "Next",
        "```\ncode\n```",
    ]


def test_a_download_is_read_by_its_type_or_its_name(handy, site):
    rtf = rb"{\rtf1 Tea at nine.\par}"
    site.pages["/a"] = (200, {"Content-Type": "application/rtf"}, rtf)
    site.pages["/b.RTF"] = (200, {"Content-Type": "application/octet-stream"}, rtf)
    assert (
        fetch(handy, site, "/a").strip() == fetch(handy, site, "/b.RTF").strip() == "Tea at nine."
    )


PRIVATE = """127.0.0.1 127.9.9.9 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1
    192.0.0.9 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 168.63.129.16 :: ::1 fe80::1%eth0
    fc00::1 fec0::1 ff0e::1 ::ffff:127.0.0.1 ::ffff:a00:1 ::10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1
    2002:7f00:1:: 2001::1 2001:db8::1"""


def test_addresses_are_classified(monkeypatch):
    assert [each for each in PRIVATE.split() if addresses.is_public(each)] == []
    public = ["93.184.216.34", "2606:2800:220:1::2", "::ffff:93.184.216.34", "64:ff9b::5db8:d822"]
    assert all(map(addresses.is_public, public))
    own = {socket.AF_INET: "93.184.216.34", socket.AF_INET6: "2606:2800:220:1::9"}
    interfaces = {"eth0": [SimpleNamespace(family=f, address=a) for f, a in own.items()]}
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: interfaces)
    assert not any(map(addresses.is_public, public))


@pytest.mark.parametrize("host", ["127.0.0.1", "2130706433", "0x7f.1", "127.1", "[::ffff:7f00:1]"])
def test_the_public_web_has_no_spelling_of_this_machine(handy, site, host):
    handy.grant(hosts=["*"])
    answer = use(handy, "fetch_page", url=f"http://{host}:{site.server_port}/")
    assert ("private address" in answer, site.asked) == (True, [])


@pytest.fixture
def names(handy, monkeypatch):
    """By name, the answers that a resolver gives in turn. 127.0.0.1 stands for the public web."""
    answers, real = {}, socket.getaddrinfo

    def resolve(host, port, *options, **more):
        turns = answers.get(host) or [[host] * host.startswith("127.")]
        if not (found := turns.pop(0) if len(turns) > 1 else turns[0]):
            raise socket.gaierror
        return [each for address in found for each in real(address, port, *options, **more)]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(addresses, "is_public", lambda address: address == "127.0.0.1")
    handy.grant(hosts=["*"])
    return answers


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux has a second loopback address")
def test_no_name_redirect_or_second_answer_leads_to_a_private_address(handy, names):
    with serving() as public, serving("127.0.0.2") as private:
        inside = f"http://inside.test:{private.server_port}/"
        names["inside.test"] = [["127.0.0.1", "127.0.0.2"]]
        names["turns.test"] = [["127.0.0.1"], []]
        names["site.test"] = [["127.0.0.1"]]
        public.pages["/"] = (200, {}, b"<a href='/a'>Hello</a>")
        public.pages["/away"] = (302, {"Location": inside}, b"")
        private.pages["/"] = (200, {}, b"Inside")
        host = f"turns.test:{public.server_port}"
        assert use(handy, "fetch_page", url=f"http://{host}/") == f"Hello <http://{host}/a>"
        assert (
            public.headers[0]["Host"],
            "No address" in fetch(handy, SimpleNamespace(host=host)),
        ) == (host, True)
        for url in (inside, f"http://site.test:{public.server_port}/away"):
            assert "private address" in use(handy, "fetch_page", url=url)
        assert (public.asked, private.asked) == (["/", "/away"], [])
        handy.grant(hosts=["*", private.host])
        assert fetch(handy, private) == "Inside"
    assert any("public web" in place for place in handy.forget("Hello").out_of_reach)


def test_a_proxy_is_given_the_address_that_was_checked(handy, names, monkeypatch):
    with serving() as proxy:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", f"http://{proxy.host}")
        names["site.test"] = [["127.0.0.1"]]
        use(handy, "fetch_page", url=f"http://site.test:{proxy.server_port}/a")
        assert proxy.asked == [f"http://{proxy.host}/a"]


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_a_certificate_is_checked_against_each_name(handy, names, tmp_path, monkeypatch):
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout k -out c"
    about = "-subj /CN=site.test -addext subjectAltName=DNS:site.test"
    subprocess.run(f"{make} {about}".split(), cwd=tmp_path, check=True, capture_output=True)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(tmp_path / "c", tmp_path / "k")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "c"))
    names["site.test"] = names["other.test"] = [["127.0.0.1"]]
    with serving(tls=tls) as site:
        site.pages["/"] = (302, {"Location": "/in", "Set-Cookie": "seen=1"}, b"")
        site.pages["/in"] = (200, {}, b"Hello")
        site.pages["/away"] = (302, {"Location": f"https://other.test:{site.server_port}/in"}, b"")
        url = f"https://site.test:{site.server_port}/"
        assert (use(handy, "fetch_page", url=url), site.headers[1]["Cookie"]) == ("Hello", "seen=1")
        assert "certificate" in use(handy, "fetch_page", url=f"{url}away")
