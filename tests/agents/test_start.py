"""Start-up pays for every module that it imports."""

import gc
import os
import subprocess
import sys

import pytest

from pagefault import Runtime
from pagefault.foundation import process

PLAIN_TURN = """
import sys
from pagefault import Runtime
Runtime(sys.argv[1]).agent("ada").send("Hello")
print(*sys.modules)
"""
EMBEDDED_SERVER = """
import sys
import pagefault.cli
from pagefault import Runtime
from tests.support.serving import serving
with Runtime(sys.argv[1]) as rt, serving(rt) as api:
    sent = api.http.post("/v1/agents/ada/messages", json={"input": "Hello"})
    assert sent.is_success and rt.has_worker()
print(*sys.modules)
"""
OF_THE_CLUSTER = (
    "psycopg",
    "temporalio",
    "pagefault.runtime.work.temporal",
    "pagefault.transfer.to_postgresql",
)
LOADED_AT_FIRST_USE = {
    "cronsim",
    "pagefault.agents.consolidation.run",
    "pagefault.agents.erasure.plan",
    "pagefault.memory_tiers.archival.documents.chunking",
    "pagefault.memory_tiers.archival.documents.readers",
    "pagefault.agents.applier",
    "pagefault.agents.definitions",
    "pagefault.channels.adapter",
    "pagefault.memory_tiers.skills.catalog",
    "pagefault.runtime.notices.secrets",
    "pagefault.runtime.output.schemas",
    "pagefault.runtime.supervision",
    "pagefault.tools.delegate",
    "pagefault.tools.files",
    "pagefault.tools.mcp.client",
    "pagefault.tools.mcp.listing",
    "pagefault.tools.mcp.schemas",
    "pagefault.tools.mcp.sign_in",
    "pagefault.tools.shell",
    "pagefault.tools.skills",
    "pagefault.tools.web_search",
    "pagefault.transfer.homes",
}


def test_a_plain_turn_imports_nothing_that_only_other_work_needs(home, mock):
    with Runtime(home, embedder="none") as rt:
        rt.create_agent("ada", model="compatible/m", base_url=mock.url, auto_recall=False)
    printed = subprocess.check_output([sys.executable, "-c", PLAIN_TURN, home], text=True)
    assert len(mock.requests) == 1
    assert not LOADED_AT_FIRST_USE.intersection(printed.split())


COMMAND = """
import sys
from pagefault.cli import main
assert main(["send", "ada", "Which pet do I have?"]) == 0
print(*sys.modules)
"""
HEAVY = {
    *("alembic", "anthropic", "apprise", "chromadb", "dulwich", "fastapi", "filelock"),
    *("genai_prices", "huggingface_hub.hf_api", "huggingface_hub.file_download", "jinja2"),
    *("jsonschema", "markdown_it", "mcp", "opentelemetry", "prompt_toolkit", "xllamacpp", "yaml"),
    # Documents, pictures and recordings.
    *("av", "ctranslate2", "cv2", "lxml", "openpyxl", "PIL", "pypdfium2", "rapidocr"),
}


@pytest.mark.sqlite
def test_the_send_command_recalls_by_meaning_without_a_library_that_it_does_not_need(home, mock):
    with Runtime(home) as rt:
        ada = rt.create_agent("ada", model="openai/gpt-6-luna", base_url=mock.url)
        ada.recall.add([{"role": "user", "content": "My dog is called Biscuit."}])
        assert ada.recall.search("pet")  # The embedder is downloaded by now.
    settings = os.environ | {"PAGEFAULT_HOME": str(home), "OPENAI_API_KEY": "for-the-mock"}
    printed = subprocess.check_output([sys.executable, "-c", COMMAND], text=True, env=settings)
    assert "Biscuit" in str(mock.requests[0].body)
    assert not (HEAVY | LOADED_AT_FIRST_USE).intersection(printed.split())


def test_a_program_keeps_its_own_collector_and_heaps(rt, monkeypatch):
    calls = []
    monkeypatch.setattr(process, "_is_ours", False)
    monkeypatch.setattr(process, "_call", lambda *call: calls.append(call))

    with process.importing(), rt.worker():
        assert gc.isenabled() and not calls


@pytest.mark.parametrize("was_on", [True, False])
def test_a_large_import_leaves_the_commands_collector_as_it_was(was_on, monkeypatch):
    monkeypatch.setattr(process, "_is_ours", True)
    (gc.enable if was_on else gc.disable)()
    try:
        with pytest.raises(ImportError), process.importing():
            assert not gc.isenabled()
            raise ImportError
        assert gc.isenabled() == was_on
    finally:
        gc.enable()


@pytest.mark.sqlite
@pytest.mark.parametrize("program", [PLAIN_TURN, EMBEDDED_SERVER], ids=["send", "serve"])
def test_the_embedded_default_imports_nothing_of_the_cluster(home, mock, program):
    with Runtime(home, embedder="none") as rt:
        rt.create_agent("ada", model="compatible/m", base_url=mock.url)
    printed = subprocess.check_output([sys.executable, "-c", program, home], text=True)
    assert len(mock.requests) == 1
    assert [name for name in printed.split() if name.startswith(OF_THE_CLUSTER)] == []


BESIDE_AN_IMPORT = """
import sys, threading
from pagefault import Runtime

begun, awaited = threading.Event(), threading.Event()

def import_httpx():
    threading.Thread(target=lambda: (__import__("httpx"), begun.set()), name="other").start()
    begun.wait()

def on_audit(event, arguments):
    if event == "socket.connect":
        import_httpx()
    if event == "import" and arguments[0].startswith("httpx."):
        if threading.current_thread().name == "other":
            begun.set()
            awaited.wait(60)

def on_call(frame, event, _):
    if frame.f_code.co_name == "import_module" and frame.f_locals["name"] == "httpx":
        if begun.is_set():
            awaited.set()

with Runtime(sys.argv[1]) as rt:
    ada = rt.agent("ada")
    sys.addaudithook(on_audit)
    if sys.argv[3] == "before":
        import_httpx()
    threading.settrace(on_call)
    sys.settrace(on_call)
    try:
        print(eval(sys.argv[2]))
    finally:
        awaited.set()
"""


@pytest.mark.parametrize("when", ["before", "during"])
@pytest.mark.parametrize("use", ["ada.send('Hi').text", "ada.archival.search('bees')[0].text"])
@pytest.mark.slow
def test_a_request_is_unharmed_by_another_thread_that_imports_httpx(home, mock, use, when):
    """As Chroma does at its first use. The SDK would look into the half-made module."""
    with Runtime(home, embedder="compatible/e", embedder_url=mock.url) as rt:
        ada = rt.create_agent("ada", model="compatible/m", base_url=mock.url, auto_recall=False)
        ada.archival.insert("Bees.")
    mock.script("Bees.")
    command = [sys.executable, "-c", BESIDE_AN_IMPORT, home, use, when]
    ran = subprocess.run(command, text=True, capture_output=True, check=True)
    assert ran.stdout == "Bees.\n"
    assert "Traceback" not in ran.stderr
    if "search" in use:  # It would find the note by its words alone.
        assert mock.embedded == [["bees"], ["Bees."]]
    else:
        assert len(mock.requests) == 1
