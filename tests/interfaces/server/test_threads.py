"""The routes from which a chat is drawn."""

import threading

import pytest
from sqlalchemy import event

from pagefault import Runtime
from pagefault.foundation.tables.work import TurnRow
from tests.support.mock_provider import HttpError, call
from tests.support.pictures import picture
from tests.support.searching import Hashing, new_agent
from tests.support.serving import openai_client, serving
from tests.support.waiting import eventually

ADA = "/v1/agents/ada"


@pytest.fixture
def http(server, ada):
    ada.update(consolidate=False)
    return server.http


@pytest.fixture
def get(http):
    return lambda path, **query: http.get(ADA + path, params=query).raise_for_status().json()


def fill(agent, count, **where):
    return agent.recall.add([{"role": "user", "content": f"n{n}"} for n in range(count)], **where)


def shape(thread):
    texts = " ".join(message["text"] for message in thread["messages"])
    return thread["has_earlier"], texts, thread["has_later"]


def test_a_thread_is_paged_from_either_side_and_around_a_message(get, ada):
    refs = [item.ref for item in fill(ada, 7, conversation="work")]
    fill(ada, 1)
    where = {"conversation": "work", "limit": 3}

    assert shape(get("/thread", **where)) == (True, "n4 n5 n6", False)
    assert shape(get("/thread", **where, before=refs[3])) == (False, "n0 n1 n2", True)
    assert shape(get("/thread", **where, after=refs[3])) == (True, "n4 n5 n6", False)
    around = get("/thread", limit=3, at=refs[3])
    assert (around["conversation"]["name"], *shape(around)) == ("work", True, "n2 n3 n4", True)
    ada.forget(ref=refs[3])
    assert shape(get("/thread", **where, after=refs[3])) == (True, "n4 n5 n6", False)


def test_a_page_that_begins_in_the_middle_of_a_turn_has_that_turn(get, ada, mock):
    ada.update(max_steps=3)
    mock.script(*(call("conversation_search", query=word) for word in "abc"))
    turn = ada.send("Look").turn_id
    assert [(t["id"], t["stop_reason"]) for t in get("/thread", limit=2)["turns"]] == [
        (turn, "max_steps")
    ]


def test_peoples_conversations_are_listed_first(get, ada, mock):
    ada.grant(delegate=True)
    mock.script(call("delegate", task="Count"))
    ada.send("Go", conversation="old")
    for name in ("job/daily", "new", "agent:bo"):
        ada.start_conversation(name)

    listed = [c for n in (0, 2, 4) for c in get("/conversations/page", limit=2, offset=n)]

    assert [c["name"] for c in listed[:5]] == ["main", "new", "old", "agent:bo", "job/daily"]
    assert [c["kind"] for c in listed] == ["chat"] * 3 + ["agent", "job", "task"]
    assert [c["name"] for c in get("/conversations/page", search="EW")] == ["new"]


def test_the_conversation_last_written_in_is_listed_first(get, ada):
    for name, year in (("old", 2022), ("new", 2023), ("old", 2024), ("imported", 2020)):
        said = {"role": "user", "content": "Hi", "created_at": f"{year}-01-01T00:00:00Z"}
        ada.recall.add([said], conversation=name)

    assert [c["name"] for c in get("/conversations/page")] == ["main", "old", "new", "imported"]


def test_approvals_are_paged_within_a_conversation_or_a_tool(get, ada, mock, tmp_path):
    ada.grant(skills=[tmp_path])
    for name in ("a", "b", "c"):
        mock.script(call("save_skill", name=name, description="D.", instructions="I."), "Asked.")
        ada.send("Learn", conversation="main" if name == "a" else "side")

    def asked(**query):
        return [each["arguments"]["name"] for each in get("/approvals", **query)]

    assert asked(conversation="side", limit=1) == ["b"]
    assert asked(tool="save_skill", offset=1) == ["b", "c"]
    assert asked(tool="pay") == []


def test_a_message_sent_by_id_follows_a_renaming_and_revives_nothing(http, ada):
    id = http.post(f"{ADA}/conversations", json={"name": "work"}).json()["id"]
    http.post(f"{ADA}/conversations/{id}/rename", json={"name": "play"})
    message = {"text": "Hello", "conversation_id": id}
    assert http.post(f"{ADA}/turns", json=message).json()["conversation"] == "play"

    assert http.post(f"{ADA}/conversations/{id}/delete", json={}).is_success
    ada.start_conversation("play")

    assert http.post(f"{ADA}/turns", json=message).status_code == 404
    assert not ada.turns.list()


def test_a_front_ends_branch_outlives_the_chat_that_it_came_from(server, ada):
    def chat(*texts):
        roles = ("user", "assistant")
        messages = [{"role": roles[n % 2], "content": text} for n, text in enumerate(texts)]
        return client.chat.completions.create(model="ada", messages=messages).choices[0].message

    with openai_client(server.url) as client:
        chat("q1")
        first = ada.conversations()[-1]
        ada.working.compact(conversation=first)
        chat("q1", "OK.", "q2")
        chat("q1", "OK.", "q2", "OK.", "q3")
        chat("q1", "OK.", "q2", "OK.", "other")
        assert ada.working.summary(conversation=ada.conversations()[-1])

        ada.delete_conversation(first)

        assert ada.send("Go on", conversation=ada.conversations()[-1]).text == "OK."
        assert chat("q1", "OK.", "q2", "OK.", "other", "OK.", "more").content == "OK."


def test_images_are_served_as_they_were_sent(http, get, ada):
    turn = ada.send("", images=[picture(), photo := picture(30, 20, "red")]).turn_id
    message = get("/thread")["messages"][0]
    assert message["images"][1] == {"width": 30, "height": 20}
    for path in (f"/items/{message['ref']}", f"/turns/{turn}"):
        image = http.get(f"{ADA}{path}/images/2")
        assert (image.content, image.headers["content-type"]) == (photo, "image/png")
        assert http.get(f"{ADA}{path}/images/3").status_code == 404


def test_why_an_item_was_recalled_is_kept_and_gives_away_nothing_erased(get, ada):
    ref = ada.archival.insert("The herons nest by the weir").ref
    turn = ada.send("Where is the Heron nesting?").turn_id
    ada.archival.insert("A heron nesting platform is for sale")

    [why] = get(f"/turns/{turn}/recalled")
    assert (why["ref"], why["words"], why["similarity"]) == (ref, ["Heron", "nesting"], None)

    ada.forget("herons")
    assert get(f"/turns/{turn}/recalled")[0]["words"] == []
    ada.forget(ref=ref)
    assert get(f"/turns/{turn}/recalled")[0]["text"] is None


def test_an_item_that_shares_no_word_is_explained_by_its_similarity(home):
    with Runtime(home, embedder=Hashing()) as rt:
        ada = new_agent(rt, consolidate=False)
        for note in ("dog", *(f"filler{n}" for n in range(30))):
            ada.archival.insert(note)
        turn = ada.send("hound").turn_id
        with serving(rt) as server:
            why = server.http.get(f"{ADA}/turns/{turn}/recalled").json()[0]
    assert (why["text"], why["words"]) == ("dog", []) and why["similarity"] > 0.9


def test_the_request_that_failed_is_a_step(http, get, mock):
    mock.script(call("conversation_search", query="tea"), HttpError(400, "No."))
    turn = http.post(f"{ADA}/turns", json={"text": "Tea?"}).json()["id"]
    http.get(f"{ADA}/turns/{turn}/reply")

    assert [step["outcome"] for step in get(f"/turns/{turn}/steps")] == ["answered", "failed"]
    sent = get(f"/turns/{turn}/context", step=2)["messages"]
    assert sent[-1]["text"] == mock.requests[-1].last.text


def test_a_failed_turn_that_is_given_up_keeps_its_cause(http, get, mock):
    mock.script(HttpError(401, "No such key."))
    turn = http.post(f"{ADA}/turns", json={"text": "Hello"}).json()["id"]
    cause = eventually(lambda: get(f"/turns/{turn}")["error"])
    eventually(lambda: get("/thread")["wait"]["on"] == "retry")
    http.post(f"{ADA}/turns/{turn}/cancel")
    [ended] = get("/thread")["turns"]
    assert (ended["status"], ended["stop_reason"], ended["error"]) == ("done", "cancelled", cause)


def test_an_edit_is_placed_before_or_after_a_request(get, ada, clock):
    def edits(turn):
        return [tuple(block.values()) for block in get(f"/turns/{turn}/core-edits")["blocks"]]

    ada.core.set("human", "Porto")
    first = ada.send("One").turn_id
    assert edits(first) == []
    clock.advance(minutes=1)
    ada.core.set("human", "Lisbon")
    second = ada.send("Two").turn_id

    assert edits(first) == [("human", "Lisbon", "after")]
    assert edits(second) == [("human", "Lisbon", "before")]


def test_the_stores_work_for_a_page_does_not_grow_with_the_conversation(rt, get, ada):
    """Counted in SQLite's instructions, which no busy machine changes."""
    if rt.components.db.path is None:
        pytest.skip("counts SQLite's instructions")
    at, done = fill(ada, 30)[15].ref, []
    turn = ada.send("Hello").turn_id
    paths = ("/thread", "/turns", "/context/map", f"/turns/{turn}/steps")

    def work():
        done.clear()
        for path in paths:
            get(path, conversation="main", limit=5)
        get("/thread", at=at, limit=5)
        return len(done)

    def grow(count):
        with rt.components.db.write():
            for n in range(count):
                ada.start_conversation(f"{count} {n}")
                row = rt.components.inbox.find(ada.row_id, turn).model_dump(exclude={"id", "uuid"})
                rt.components.db.insert(TurnRow(**row | {"input_ref": None}))
        fill(ada, count)

    def note():
        # Those of the routes, and not of the worker, which looks for work as time passes.
        if threading.current_thread().name.startswith("AnyIO"):
            done.append(1)

    def count(connection, _):
        connection.set_progress_handler(note, 10)

    event.listen(pool := rt.components.db.engine._pool, "connect", count)
    pool.dispose()
    grow(10)
    work()
    small = work()
    grow(300)
    assert 0 < work() < small * 1.2

    # Ordering by the latest message takes a look-up for each conversation, however long it is.
    def listing():
        done.clear()
        get("/conversations/page", limit=5)
        return len(done)

    few = listing()
    fill(ada, 1_000)
    assert 0 < listing() < few * 1.2
