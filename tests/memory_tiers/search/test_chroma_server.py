"""Against a real Chroma server. "hound" finds a dog only by its vector."""

import logging
import shutil
import signal
import threading
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import psutil
import pytest

from pagefault import PagefaultError, Runtime
from pagefault.memory_tiers.search import vectors
from pagefault.memory_tiers.search.chroma import client, copies
from pagefault.memory_tiers.search.neighbours import Neighbours, VectorCache
from pagefault.runtime.work.maintenance import INDEXING, SWEEPING
from tests.support.searching import Hashing, best, from_user, new_agent, status, texts

pytestmark = pytest.mark.slow

ROWS = 60
DOG = "a dog barks"
COLLECTIONS = "/api/v2/tenants/default_tenant/databases/default_database/collections"


@pytest.fixture(autouse=True)
def _chroma_for_small_scopes(monkeypatch):
    monkeypatch.setattr(copies, "FIRST_ROWS", ROWS)
    monkeypatch.setattr(copies, "LATER_ROWS", 1)
    monkeypatch.setattr(client, "READ_SECONDS", 30)  # The machine may be busy.


class Outside:
    """Looks at the collections that have been made since the test began."""

    def __init__(self, server):
        self.url = server.address + COLLECTIONS
        self._before = {}
        self._before = self._ids()

    def counts(self):
        return {
            name: httpx2.get(f"{self.url}/{id}/count").json() for name, id in self._ids().items()
        }

    def post(self, action, **body):
        [id] = self._ids().values()
        return httpx2.post(f"{self.url}/{id}/{action}", json=body).raise_for_status().json()

    def _ids(self):
        listed = httpx2.get(self.url).json()
        return {each["name"]: each["id"] for each in listed if each["name"] not in self._before}


@pytest.fixture
def outside(chroma_server):
    return Outside(chroma_server)


@pytest.fixture
def opened(home, clock, chroma_server, outside):
    def open(folder=home, url=chroma_server.address):
        return Runtime(folder, embedder=Hashing(), clock=clock, chroma_url=url)

    return open


@pytest.fixture
def large(opened):
    with opened() as rt:
        fill(new_agent(rt), DOG)
        rt.reindex()
        yield rt


@pytest.fixture
def scanned(monkeypatch):
    """How many vectors each search has scanned, in SQL or in memory."""
    counts, nearest, scan, blocks = [], Neighbours.nearest, vectors.scan, VectorCache.blocks

    def searched(*arguments):
        counts.append(0)
        return nearest(*arguments)

    def in_sql(*arguments):
        counts[-1] += len(found := scan(*arguments))
        return found

    def in_memory(*arguments):
        found = list(blocks(*arguments))
        counts[-1] += sum(len(block.ids) for block in found)
        return found

    monkeypatch.setattr(Neighbours, "nearest", searched)
    monkeypatch.setattr(vectors, "scan", in_sql)
    monkeypatch.setattr(VectorCache, "blocks", in_memory)
    return counts


def fill(agent, first):
    agent.recall.add(
        [from_user(first, at="2020-01-01"), *(from_user(f"line {n}") for n in range(ROWS - 1))]
    )


def hound(rt):
    return best(rt.agent("ada").recall, "hound")


def work_off(rt):
    """Do what a worker would by now. It fails if that never ends."""
    components = rt.components
    for _ in range(3):
        for kind, target in components.queue.pending([INDEXING, SWEEPING]):
            components.queue.kinds[kind].handle(components.queue.claim(kind, target))
    assert not components.queue.pending([INDEXING, SWEEPING])


def chroma_check(rt):
    [check] = [check for check in rt.diagnose() if check.subject == "chroma"]
    return check.status, check.detail


@contextmanager
def stopped(server):
    server.stop()
    try:
        yield
    finally:
        server.start()


@contextmanager
def impostor(code, body=b"{}"):
    """A server with one answer. Yields its address and the headers that it has been sent."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers)
            self.send_response(code)
            self.end_headers()
            self.wfile.write(body)

        do_DELETE = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", seen
        server.shutdown()


def test_every_process_searches_the_server_which_gets_no_text(
    home, large, opened, outside, scanned
):
    with opened() as other:
        assert hound(other) == hound(large) == DOG
    assert scanned == [0, 0]
    held = outside.post("get", include=["documents", "metadatas"])
    assert len(held["ids"]) == ROWS
    assert not any(held["documents"] + held["metadatas"])
    assert not (home / "chroma").exists()
    assert chroma_check(large)[0] == "ok"


def test_two_stores_share_a_server(tmp_path, large, opened, outside):
    with opened(tmp_path / "other") as other:
        agent = new_agent(other)
        agent.recall.add([from_user("first"), from_user("my dog", at="2010-01-01")])
        fill(agent, "a cat")
        other.reindex(rebuild=True)
        assert (hound(other), hound(large)) == ("my dog", DOG)
        assert sorted(outside.counts().values()) == [ROWS, ROWS + 2]


def test_work_goes_on_while_the_server_is_down_and_the_same_copy_catches_up(
    large, clock, chroma_server, outside, scanned
):
    ada, [name] = large.agent("ada"), outside.counts()
    before = ada.recall.search("hound line 7")
    with stopped(chroma_server):
        assert ada.recall.search("hound line 7") == before
        assert ada.send("Hello there.").text == "OK."
        fill(ada, "a kite")
        work_off(large)
        assert "cannot be reached" in status(large).chroma
        assert chroma_check(large)[0] == "warning"
        with pytest.raises(PagefaultError, match="Check that it is running"):
            large.reindex()
    clock.advance(minutes=1)
    work_off(large)
    assert outside.counts() == {name: 2 * ROWS + 2}
    assert (hound(large), scanned[-1]) == (DOG, 0)


def test_a_server_that_hangs_is_waited_for_once(large, clock, chroma_server, monkeypatch):
    asked, request = [], httpx2.Client.request
    monkeypatch.setattr(client, "READ_SECONDS", 0.2)
    monkeypatch.setattr(
        httpx2.Client, "request", lambda *a, **k: asked.append(a) or request(*a, **k)
    )
    process = psutil.Process(chroma_server.pid)
    process.send_signal(signal.SIGSTOP)
    try:
        assert [hound(large) for _ in range(3)] == [DOG] * 3
        assert len(asked) == 1
        assert "gave no answer" in status(large).chroma
        clock.advance(minutes=1)
        assert (hound(large), len(asked)) == (DOG, 2)
    finally:
        process.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("comes_back", ["empty", "older"])
def test_a_server_that_has_lost_vectors_is_refilled(
    tmp_path, opened, chroma_server, outside, scanned, comes_back
):
    data, earlier = chroma_server.folder / "data", tmp_path / "earlier"
    earlier.mkdir()
    with opened() as rt:
        fill(ada := new_agent(rt), "a kite")
        if comes_back == "older":
            rt.reindex()
            with stopped(chroma_server):
                shutil.copytree(data, earlier, dirs_exist_ok=True)
        fill(ada, DOG)
        rt.reindex()
        work_off(rt)
        with stopped(chroma_server):
            shutil.rmtree(data)
            shutil.copytree(earlier, data)
        assert hound(rt) == DOG
        work_off(rt)
        assert list(outside.counts().values()) == [2 * ROWS]
        assert (hound(rt), scanned[-1]) == (DOG, 0)


def test_reindexing_replaces_a_collection_from_which_rows_were_deleted(large, outside):
    outside.post("delete", ids=outside.post("get", limit=1)["ids"])
    large.reindex()
    assert list(outside.counts().values()) == [ROWS]
    assert hound(large) == DOG


@pytest.mark.sqlite
def test_copies_of_a_store_that_go_different_ways_do_not_trust_each_others_vectors(
    home, tmp_path, opened
):
    with opened() as rt:
        fill(new_agent(rt), "a kite")
        rt.reindex()
    shutil.copytree(home, tmp_path / "copy")
    with opened() as rt, opened(tmp_path / "copy") as copy:
        for _ in range(4):
            fill(rt.agent("ada"), "a cat")
        rt.reindex()
        copy.agent("ada").recall.add(
            [*(from_user(f"entry {n}") for n in range(230)), from_user(DOG)]
        )
        copy.agent("ada").recall.add([from_user(f"later {n}", at="2040-01-01") for n in range(20)])
        assert hound(copy) == DOG
        for each in (copy, rt, copy):
            each.reindex()
        assert hound(copy) == DOG


def test_processes_may_disagree_on_where_the_copy_is(large, opened, outside):
    with opened(url="") as without:
        for n, (writer, reader) in enumerate([(large, without), (without, large)] * 2):
            fill(writer.agent("ada"), f"dog {'dog ' * n}")
            writer.reindex()
            found = texts(reader.agent("ada").recall.search("hound", limit=n + 2))
            assert all("dog" in text for text in found)
    large.reindex()
    assert list(outside.counts().values()) == [5 * ROWS]


def test_erasing_and_deleting_an_agent_delete_their_collections(large, outside):
    [name] = outside.counts()
    large.agent("ada").recall.add([from_user("one more"), from_user("and another")])
    report = large.agent("ada").forget(ref="m1")
    [left] = [place for place in report.out_of_reach if "Chroma" in place]
    assert "files" in left
    assert not outside.counts()
    work_off(large)
    assert [(new != name, n) for new, n in outside.counts().items()] == [(True, ROWS + 1)]
    large.agent("ada").delete()
    assert not outside.counts()


@pytest.mark.parametrize("eraser", ["has no server", "gets a proxy's 404"])
def test_an_erasure_that_cannot_reach_the_server_is_finished_later(
    large, opened, clock, outside, eraser
):
    with impostor(404) as (url, _), opened(url="" if eraser == "has no server" else url) as rt:
        assert any("can reach it" in place for place in rt.agent("ada").forget(DOG).out_of_reach)
        rt.agent("ada").delete()
        work_off(rt)
        assert chroma_check(rt)[0] == "warning"
    assert outside.counts()
    clock.advance(minutes=1)
    work_off(large)
    assert not outside.counts()
    assert chroma_check(large)[0] == "ok"


def test_an_erasure_in_the_middle_of_copying_leaves_no_collection(opened, outside, monkeypatch):
    create = client.ChromaClient.get_or_create
    with opened() as rt, opened() as other:
        fill(new_agent(rt), DOG)

        def erase_first(client, name):
            other.agent("ada").forget(ref="m1")
            return create(client, name)

        monkeypatch.setattr(client.ChromaClient, "get_or_create", erase_first)
        rt.reindex(rebuild=True)
    assert not outside.counts()


def test_the_token_is_sent_and_neither_it_nor_a_password_is_shown(home, monkeypatch):
    monkeypatch.setenv("PAGEFAULT_CHROMA_TOKEN", "t0ken")
    with impostor(401) as (url, seen):
        monkeypatch.setenv("PAGEFAULT_CHROMA_URL", url.replace("//", "//me:hush@") + "/")
        with Runtime(home, embedder="none") as rt:
            _, detail = chroma_check(rt)
    assert seen[0]["X-Chroma-Token"] == "t0ken"
    assert detail.startswith(f"The Chroma server at {url} refused the token. Check PAGEFAULT_")


def test_a_password_is_sent_and_stays_out_of_the_programs_log(home, caplog):
    caplog.set_level(logging.INFO)
    with impostor(401) as (url, seen):
        with_password = url.replace("//", "//me:hush%2F@")
        with Runtime(home, embedder="none", chroma_url=with_password) as rt:
            chroma_check(rt)
    assert seen[0]["Authorization"] == f"Basic {b64encode(b'me:hush/').decode()}"
    assert url in caplog.text and "hush" not in caplog.text


@pytest.mark.parametrize(
    "url",
    [
        "localhost:8000",
        "ftp://localhost",
        "http://",
        "http://[::1]:x",
        "http://me:1/hush@localhost",
    ],
)
def test_an_address_that_cannot_work_is_refused(home, url):
    with pytest.raises(PagefaultError, match="as in http://localhost:8000"):
        Runtime(home, embedder="none", chroma_url=url)


def test_a_collection_is_searched_as_widely_as_a_folder(large, outside):
    [name] = outside.counts()
    index = httpx2.get(f"{outside.url}/{name}").json()["configuration_json"]["hnsw"]
    assert (index["space"], index["ef_search"]) == ("ip", 400)


def test_a_thousand_long_vectors_reach_the_server(home, chroma_server, outside):
    with Runtime(home, embedder=Hashing(dimensions=3072), chroma_url=chroma_server.address) as rt:
        # An approximate index may hide a single odd vector among so many that are alike.
        new_agent(rt).recall.add(from_user(f"{'line' if n % 20 else DOG} {n}") for n in range(1000))
        rt.reindex()
        assert [*outside.counts().values()] == [1000]
        assert hound(rt).startswith(DOG)


def test_requests_shrink_to_what_a_proxy_takes_and_stay_so(opened, chroma_server, outside):
    refused = []

    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            if len(body) > 30_000:
                refused.append(len(body))
                return self.send_error(413)
            url, kind = chroma_server.address + self.path, {"content-type": "application/json"}
            answer = httpx2.request(self.command, url, content=body, headers=kind)
            self.send_response(answer.status_code)
            self.end_headers()
            return self.wfile.write(answer.content)

        do_GET = do_PUT = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        for name in ("ada", "bo"):
            with opened(url=f"http://127.0.0.1:{proxy.server_port}") as rt:
                fill(new_agent(rt, name), DOG)
                rt.reindex()
            assert len(refused) == 2
        proxy.shutdown()
    assert [*outside.counts().values()] == [ROWS, ROWS]
