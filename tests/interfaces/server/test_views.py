"""The routes behind the inspector's Search, Core memory, Jobs, Spending and Erase."""

import pytest

from pagefault.foundation.engines import sqlite
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.core.reverting import combined
from pagefault.memory_tiers.core.revisions import revisions_below
from pagefault.server.findings import Findings
from tests.support.mock_provider import call

ADA = "/v1/agents/ada"


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "/pause", None),
        ("POST", "/resume", None),
        ("POST", "/runs", None),
        ("PATCH", "", {"timezone": "Asia/Tokyo"}),
        ("DELETE", "", None),
    ],
)
def test_a_job_is_acted_on_only_as_it_was_seen(server, ada, method, path, body):
    def act(seen):
        where = f"{ADA}/jobs/check{path}?if_version={seen['version']}"
        return server.http.request(method, where, json=body).status_code

    ada.jobs.add("Seen", every="2h", name="check")
    [seen] = server.http.get(f"{ADA}/jobs/latest").json()
    job = ada.jobs.add("Not seen", every="2h", name="check", replace=True)
    assert act(seen) == 409
    assert (ada.jobs.list(), ada.jobs.history(job)) == ([job], [])
    assert act(server.http.get(f"{ADA}/jobs").json()[0]) == 200


def test_a_job_keeps_the_zone_that_it_was_moved_to(ada):
    ada.jobs.add("Brief me", cron="0 8 * * *", name="brief")
    ada.jobs.set_timezone("brief", "Asia/Tokyo")
    ada.update(timezone="Europe/Lisbon")
    job = ada.jobs.get("brief")
    assert (job.timezone, job.next_run.hour) == ("Asia/Tokyo", 8)


def test_pages_of_history_agree_with_the_whole(server, ada):
    for number in range(5):
        ada.core.append("human", f"Line {number}")
    for version in (2, 7, 4):
        ada.core.undo("human", version)
    path = f"/inspector/blocks/{ada.core.get('human').id}/history"
    pages = [server.http.get(f"{path}?limit=3&before={n}").json() for n in (10, 7, 4)]
    whole = server.http.get(f"{ADA}/core-memory/blocks/human/history").json()
    assert [each for page in pages for each in page] == whole[::-1]


def test_a_limited_token_reaches_no_other_agents_history_or_search(server, rt, ada):
    block, limited = rt.create_agent("bob").core.get("human").id, server.client_for("ada")
    edit = {"value": "", "begun_at": 1}
    assert limited.get(f"/inspector/blocks/{block}/history").status_code == 404
    assert limited.post(f"/inspector/blocks/{block}/merge", json=edit).status_code == 404
    assert limited.get("/inspector/agents/bob/search/messages").status_code == 404


def test_edits_that_overlap_are_both_kept():
    assert combined("a\nPorto", "a\nLisbon", "a\nFaro") == "a\nFaro\nLisbon"
    assert set(combined("", "Mine", "Theirs").split("\n")) == {"Mine", "Theirs"}


def test_a_preview_marks_a_match_in_a_calls_arguments(ada, mock):
    mock.script(call("archival_memory_search", query="code 4711 or 4711"))
    ada.send("Look it up")
    item = ada.forget("4711", preview=True).items[0]
    assert [item.text[start:end] for start, end in item.marks] == ["4711", "4711"]


def test_many_lines_of_spending_are_grouped(server, ada):
    for name in "abc":
        ada.jobs.run(ada.jobs.add("Check", every="2h", name=name))
    apart, together = (server.http.get(f"{ADA}/usage?lines={n}").json()["totals"] for n in (3, 2))
    assert [line["job"] for line in apart] == ["a", "b", "c"]
    assert [(line["job"], line["calls"]) for line in together] == [(None, 3)]


@pytest.fixture
def sqlite_steps(monkeypatch):
    """Counts the instructions that SQLite runs for a function. Ask for it before the store."""
    steps, configure = [], sqlite._configure

    def counted(connection, record):
        configure(connection, record)
        connection.set_progress_handler(lambda: steps.append(1), 1)

    def count(work):
        work()
        steps.clear()
        work()
        return len(steps)

    monkeypatch.setattr(sqlite, "_configure", counted)
    return count


def summarize(agent, text):
    memory = agent.memory()
    row = ItemRow(kind="summary", text=text, origin="runtime", said_at=memory.clock.now())
    row.conversation_id = memory.conversations.find("main")
    with memory.db.write():
        return memory.record(row)


def test_an_old_summary_is_found_through_the_message_that_it_covers(ada):
    ada.recall.add([{"role": "user", "content": "I saw herons"}])
    old = summarize(ada, "The user saw a heron.")
    for _ in range(101):
        summarize(ada, "The user bought oats.")
    [found] = Findings(ada.memory()).search("summaries", "herons", None, None, 5, 0)
    assert (found.ref, [found.text[a:b] for a, b in found.marks]) == (old, ["heron"])


def test_an_expired_note_is_found_and_marked(ada, clock):
    ada.archival.insert("The code is 4711", expires_at="in 1 day")
    clock.advance(days=2)
    assert ada.archival.search("code") == []
    [found] = Findings(ada.memory()).search("archival", "code", None, None, 5, 0)
    assert found.status == "expired"


@pytest.mark.slow
def test_the_work_for_a_page_does_not_grow_with_the_store(sqlite_steps, rt, ada):
    def grow(count):
        said = {"role": "user", "content": "Oats", "created_at": "2025-01-01"}
        ada.recall.add([said] * count * 10)
        with ada.memory().db.write():
            for number in range(count):
                ada.jobs.add("Check", every="2h")
                ada.core.set("human", f"Edit {number}")
                ada.archival.insert("Oats")

    def search(tier, after=None, before=None):
        return lambda: Findings(ada.memory()).search(tier, "", after, before, 5, 0)

    pages = {
        "summaries": search("summaries"),
        "messages": search("messages"),
        "a day long past": search("messages", "2020-03-05", "2020-03-06"),
        "archival": search("archival"),
        "jobs": lambda: ada.jobs.latest(limit=5),
        "revisions": lambda: revisions_below(rt.components.db, ada.core.get("human").id, 10**6, 5),
    }
    ada.recall.add([{"role": "user", "content": "A heron", "created_at": "2020-03-05"}])
    summarize(ada, "The user saw a heron.")
    grow(10)
    small = {name: sqlite_steps(page) for name, page in pages.items()}
    grow(100)
    for name, page in pages.items():
        assert 0 < sqlite_steps(page) < 1.2 * small[name], name
