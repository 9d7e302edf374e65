"""A TLS connection serves one request after another."""

import shutil
import ssl
import subprocess
from contextlib import closing

import pytest

from pagefault.runtime.providers import endpoint
from pagefault.runtime.providers.choice import open_model
from tests.support.mock_provider import MODELS, MockProvider, Reply
from tests.support.model_requests import complete

pytestmark = pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")


@pytest.fixture
def tls(tmp_path, monkeypatch):
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout k -out c"
    about = "-subj /CN=mock -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(f"{make} {about}".split(), cwd=tmp_path, check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "c"))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "c", tmp_path / "k")
    return context


@pytest.mark.parametrize("name", MODELS)
def test_requests_share_one_handshake(tls, name, monkeypatch):
    monkeypatch.setattr(endpoint, "_END_SECONDS", 60)  # The mock may be slow to end its body.
    with MockProvider(tls=tls) as mock, closing(open_model(name, mock.url)) as model:
        assert [complete(model).message.text for _ in range(3)] == ["OK."] * 3
    assert tls.session_stats()["accept"] == 1


@pytest.mark.parametrize("ending", ["open", "pings", "cut"])
def test_a_stream_that_does_not_end_after_done_holds_nothing_up(tls, ending):
    with MockProvider(tls=tls) as mock, closing(open_model("compatible/m", mock.url)) as model:
        mock.script(Reply("One", after=ending), "Two")
        assert [complete(model).message.text for _ in range(2)] == ["One", "Two"]
    assert tls.session_stats()["accept"] == 2
