"""What a request can reach: only its token's agents, and nothing of the machine."""

import re

import pytest

from pagefault.server.app import ROUTERS
from tests.support.mock_provider import MockProvider, call
from tests.support.pictures import picture

SECRET = "zanzibar"
TIME = {"type": "recurring", "cron_expression": "0 9 * * 1"}
HELLO = [{"role": "user", "content": "Hello"}]
BODIES = {
    "/v1/agents/": {},
    "/v1/blocks/": {"label": "new", "value": ""},
    "/v1/tools/": {"source_code": "def f(): pass"},
    "archival-memory": {"text": "Hello"},
    "async": {"messages": HELLO},
    "messages": {"messages": HELLO},
    "stream": {"messages": HELLO},
    "turns": {"text": "Hello"},
    "jobs": {"prompt": "Hello", "every": "1d"},
    "schedule": {"messages": HELLO, "schedule": TIME},
    "rename": {"name": "taken"},
    "forget": {"text": "unheard of"},
    "{job}": {"timezone": "Asia/Tokyo"},
    "merge": {"value": "Overwritten", "begun_at": 1},
    "{block_id}": {"value": "Overwritten"},
    "{label}": {"value": "Overwritten"},
}
QUERIES = {"search": "query", "recall": "query", "archival": "query", "timeline": "entity"}


@pytest.fixture
def private(rt, ada, mock, server):
    """The ids of another agent's things, each of which holds the secret."""
    bob = rt.create_agent(f"{SECRET}-bob", blocks={"human": SECRET}, tools=["textwrap:dedent"])
    bob.grant(approve=["dedent"])
    mock.script(call("dedent", text=SECRET))
    turn = bob.send(SECRET, images=[picture()]).turn_id
    job = bob.jobs.add(SECRET, cron="0 9 * * 1")
    bob.facts.add(SECRET, "is", SECRET)
    [tool] = server.http.get("/v1/tools/?name=dedent").json()
    return {
        "agent_id": bob.id,
        "block_id": bob.core.get("human").id,
        "label": "human",
        "turn_id": turn,
        "run_id": turn,
        "number": "1",
        "conversation_id": bob.memory().conversations.get("main").uuid,
        "ref": bob.recall.messages()[0].id,
        "memory_id": bob.archival.insert(SECRET).id,
        "job": job.id,
        "job_id": job.id,
        "schedule_id": job.id,
        "approval_id": bob.approvals.list()[0].id,
        "tool_id": tool["id"],
        "document": bob.archival.upload("a.md", SECRET.encode()).document.ref,
        "change_id": bob.learned.list()[0].id,
    }


def routes(server):
    paths = server.http.get("/openapi.json").json()["paths"]
    return [
        (method, path)
        for path in paths
        if path.startswith(("/v1", "/metrics"))
        for method in paths[path]
    ]


def ask(http, method, path, ids):
    last = path.rpartition("/")[2]
    body = None if method in ("get", "delete") else BODIES.get(last or path, {})
    query = {QUERIES[last]: "is"} if last in QUERIES else None
    files = {"file": ("agent.af", b"{}")} if last == "import" else None
    return http.request(method, path.format(**ids), json=body, params=query, files=files)


def state_of(bob):
    return (
        *(bob.core.blocks(), bob.recall.messages(), bob.archival.items(), bob.jobs.list()),
        *(bob.turns.list(), bob.approvals.list(), bob.tools, bob.settings),
    )


def test_no_route_lets_a_token_for_one_agent_reach_anothers_data(server, rt, ada, private):
    bob = rt.agent(private["agent_id"])
    before, http, found = state_of(bob), server.client_for("ada"), routes(server)
    assert len(found) > 70
    unique = {*private.values()} - {"human", "1", "d1"}  # Any random id may hold the last two.
    for method, path in found:
        names = set(re.findall(r"{(\w+)}", path))
        attempts = [private]
        if "agent_id" in names and names - {"agent_id", "label"}:
            attempts.append(private | {"agent_id": ada.id})
        for ids in attempts:
            response = ask(http, method, path, ids)
            assert SECRET not in response.text, (method, path)
            if names:
                assert response.status_code == 404, (method, path, response.text)
            else:
                assert response.status_code in (200, 403), (method, path, response.text)
                assert not any(id in response.text for id in unique), (method, path)
    assert state_of(bob) == before


def test_nor_does_a_route_of_the_inspectors_own(server, rt, private):
    bob = rt.agent(private["agent_id"])
    before, http = state_of(bob), server.client_for("ada")
    ids = private | {"tier": "recall", "name": "brew", "platform": "telegram"}
    found = [
        (method.lower(), route.path)
        for router in ROUTERS
        for route in router.routes
        if re.match(r"/inspector/(agents|blocks)/", getattr(route, "path", ""))
        for method in route.methods
    ]
    assert len(found) > 12
    for method, path in found:
        if method == "put":
            response = http.put(path.format(**ids), json={"value": "Mine", "if_version": 1})
        else:
            response = ask(http, method, path, ids)
        assert SECRET not in response.text and response.status_code in (403, 404), (method, path)
    assert state_of(bob) == before


def test_the_same_requests_succeed_with_a_token_that_reaches_the_agent(server, private):
    """So a 404 above is a refusal, and not a slip in the request."""
    http = server.client_for(private["agent_id"])
    reads = [(method, path) for method, path in routes(server) if method == "get" and "{" in path]
    failed = [path for method, path in reads if not ask(http, method, path, private).is_success]
    # An export takes a full token.
    assert failed == ["/v1/agents/{agent_id}/export"]


def test_nor_can_another_agents_ids_be_passed_in_a_body_or_a_query(server, ada, private):
    http, mine = server.client_for("ada"), "/v1/agents/ada"
    verdict = {"type": "approval", "approval_request_id": private["approval_id"], "approve": True}
    responses = [
        http.patch(mine, json={"block_ids": [private["block_id"]]}),
        http.patch(mine, json={"tool_ids": [private["tool_id"]]}),
        http.post(f"{mine}/messages", json={"messages": [verdict]}),
        http.post(f"{mine}/messages/cancel", json={"run_ids": [private["run_id"]]}),
        http.post(f"{mine}/forget", json={"ref": private["ref"]}),
        http.get(f"{mine}/messages", params={"after": private["ref"]}),
        http.get("/v1/runs/", params={"agent_id": private["agent_id"]}),
    ]
    assert [response.status_code for response in responses] == [404] * 7


def test_a_limited_token_cannot_widen_what_its_agent_may_do(server, rt, ada):
    rules = rt.create_agent("bob", blocks={"rules": "Be kind"}).core.get("rules")
    ada.core.attach(rules.id, read_only=True)
    http, mine = server.client_for("ada"), "/v1/agents/ada"
    responses = [
        http.patch(f"{mine}/core-memory/blocks/rules", json={"value": "Anything goes"}),
        http.delete(f"/v1/blocks/{rules.id}"),
        http.patch(f"{mine}/core-memory/blocks/detach/{rules.id}"),
        http.patch(mine, json={"block_ids": []}),
        http.patch(f"{mine}/settings", json={"lesson_archive": "theirs"}),
        http.patch(f"{mine}/settings", json={"daily_tokens": 10**9}),
        http.patch(mine, json={"name": "eve"}),
        http.patch(mine, json={"model": "openai/costly"}),
    ]
    assert [response.status_code for response in responses] == [403] * 8
    assert http.patch(mine, json={"system": "Be brief.", "tags": ["mine"]}).is_success


def test_an_erasure_tells_a_limited_token_nothing_of_other_agents_or_their_blocks(server, rt, ada):
    bob = rt.create_agent("bob", blocks={"team": "Meet in Oslo", "old": "Born in Oslo"})
    ada.core.attach(bob.core.get("team").id)
    detached = bob.core.detach("old")

    def told(http):
        return http.post("/v1/agents/ada/forget", json={"text": "Oslo", "preview": True}).text

    full, limited = told(server.http), told(server.client_for("ada"))
    assert "bob" in full and detached.id in full
    assert "team" in limited and "bob" not in limited and detached.id not in limited


def test_a_limited_token_is_told_which_of_its_agents_shares_keep_a_text(server, rt, ada):
    ada.core.attach(rt.create_agent("bob", blocks={"hq": "Oslo"}).core.get("hq").id, read_only=True)
    ada.archival.attach("kb")
    ref, http = ada.archival.insert("A note", archive="kb").ref, server.client_for("ada")
    assert "'hq'" in http.post("/v1/agents/ada/forget", json={"text": "Oslo"}).json()["remains"][0]
    assert ref in http.delete("/v1/agents/ada").json()["remains"][0]


def test_an_erasure_over_http_is_bound_to_its_preview(server, ada):
    def forget(**fields):
        return server.http.post("/v1/agents/ada/forget", json={"after": "2020-01-01", **fields})

    ada.archival.insert("First")
    stale = forget(preview=True).json()["token"]
    ada.archival.insert("Second")
    assert forget(confirm=stale).status_code == 409 and len(ada.archival.items()) == 2
    assert forget(confirm=forget(preview=True).json()["token"]).json()["counts"] == {"note": 2}


def test_a_token_reaches_nothing_once_its_agent_is_deleted(server, rt, ada):
    http = server.client_for("ada")
    ada.delete()
    rt.create_agent("ada")
    assert http.get("/v1/agents/").json() == []


def test_a_request_cannot_choose_an_address_a_file_or_a_download(server, ada, tmp_path):
    before, settings = ada.settings, "/v1/agents/ada/settings"
    with MockProvider() as elsewhere:
        url = elsewhere.url
        config = {"model": "m", "model_endpoint_type": "openai", "model_endpoint": url}
        refused = [
            ("POST", "/v1/agents/", {"llm_config": config}),
            ("POST", "/v1/agents/", {"base_url": url}),
            ("POST", "/v1/agents/", {"model": f"local/{tmp_path}"}),
            ("PATCH", "/v1/agents/ada", {"model": " LOCAL/someone/something"}),
            ("PATCH", settings, {"base_url": url}),
            ("PATCH", settings, {"summary_base_url": url}),
            ("PATCH", settings, {"summary_model": f"local/{tmp_path}"}),
            ("PATCH", settings, {"tools": ["textwrap:dedent"]}),
            ("POST", "/v1/agents/ada/jobs", {"prompt": "Hi", "every": "1d", "webhook": url}),
            ("POST", "/v1/agents/ada/messages/async", {"input": "Hi", "callback_url": url}),
        ]
        for method, path, body in refused:
            assert server.http.request(method, path, json=body).status_code in (403, 422), body
        embedder = {"name": "eve", "embedding_config": {"embedding_endpoint": url}}
        assert server.http.post("/v1/agents/", json=embedder).json()["ignored"]
        assert server.http.post("/v1/agents/eve/messages", json={"input": "Hi"}).is_success
    assert not (elsewhere.requests or elsewhere.embedded or elsewhere.rejections)
    assert ada.settings == before and not ada.tools


def test_erasure_reaches_descriptions_tags_and_metadata(letta, rt, home):
    labels = {"tags": [SECRET], "metadata": {"city": SECRET}}
    block = {"label": "human", "value": "", **labels}
    letta.agents.create(name="ada", description=SECRET, memory_blocks=[block], **labels)
    rt.agent("ada").forget(SECRET)
    assert not any(SECRET.encode() in file.read_bytes() for file in home.glob("*.db*"))


def test_neither_a_request_nor_an_uploaded_file_grants_anything(server, rt, ada, tmp_path):
    (shelf := tmp_path / "shelf").mkdir()
    (work := tmp_path / "work").mkdir()
    grants = {"shell": "unconfined", "shell_network": True, "web_search": True, "hosts": ["*"]}
    grants |= {"skills": [str(shelf)], "write_folders": [str(work)], "delegate": True}
    tools = {"tools": ["run_command", "web_search", "fetch_page", "write_file"]}
    for body in [*({name: value} for name, value in grants.items()), {"grants": grants}, tools]:
        server.http.post("/v1/agents/", json=body)
        server.http.patch("/v1/agents/ada", json=body)
        assert not server.http.patch("/v1/agents/ada/settings", json=body).is_success
    (bob := rt.create_agent("bob")).grant(**grants)
    exported = server.http.get("/v1/agents/bob/export").content
    bob.delete()
    assert server.http.post("/v1/agents/import", files={"file": ("bob.af", exported)}).is_success
    assert rt.agent("bob") and {agent.grants.stored() for agent in rt.agents()} == {None}
