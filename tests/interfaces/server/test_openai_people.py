"""One model name, and several people behind it."""

from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from tests.support.serving import openai_client

SALARY = "My salary is 91,000."
ASKED = "What is my salary?"


@pytest.fixture
def client(server, ada):
    with openai_client(server.url) as client:
        yield client


def chat(client, text, model="ada", **fields):
    messages = [{"role": "user", "content": text}]
    answer = client.chat.completions.create(model=model, messages=messages, **fields)
    return list(answer) if fields.get("stream") else answer


def respond(client, text, **fields):
    answer = client.responses.create(model="ada", input=text, **fields)
    return list(answer) if fields.get("stream") else answer


def user_texts(agent):
    return [message.text for message in agent.recall.messages(role="user")]


@pytest.mark.parametrize(
    ("send", "naming"),
    [
        (chat, lambda id: {"user": id}),
        (chat, lambda id: {"safety_identifier": id, "stream": True}),
        (respond, lambda id: {"safety_identifier": id}),
        (respond, lambda id: {"user": id, "stream": True}),
        (chat, lambda id: {"extra_headers": {"X-OpenWebUI-User-Id": id}}),
        (chat, lambda id: {"extra_body": {"user": {"id": id, "role": "user"}}}),
    ],
)
def test_a_second_person_gets_an_agent_of_their_own(client, ada, mock, send, naming):
    send(client, SALARY, **naming("alice"))
    ada.core.set("human", "Earns 91,000")
    send(client, ASKED, **naming("bob"))
    assert "91,000" not in mock.requests[-1].text
    send(client, ASKED, **naming("alice"))
    assert "91,000" in mock.requests[-1].text
    assert user_texts(ada) == [SALARY, ASKED] and user_texts(ada.for_person("bob")) == [ASKED]


def test_of_first_requests_that_race_one_gets_the_agent(client, ada):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda user: chat(client, user, user=user), "abcabc"))
    agents = ada.people() | {ada.settings.person: ada}
    assert {user: user_texts(agent) for user, agent in agents.items()} == {u: [u, u] for u in "abc"}


def test_a_shared_agent_serves_all_who_have_none_of_their_own(client, ada):
    bob = ada.for_person("bob")
    ada.update(shared=True)
    for user in ("alice", "bob", "carol"):
        chat(client, user, user=user)
    assert (user_texts(ada), user_texts(bob)) == (["alice", "carol"], ["bob"])


def test_a_request_that_is_refused_or_names_nobody_claims_and_makes_nothing(client, ada):
    chat(client, "Hi", prompt_cache_key="session 1")
    for own in (None, "alice"):
        ada.update(person=own)
        with pytest.raises(openai.NotFoundError):
            respond(client, "Hi", user="bob", previous_response_id="resp_none")
        assert ada.settings.person == own and not ada.people()
    assert user_texts(ada) == ["Hi"]


def test_a_response_is_continued_only_in_the_agent_that_gave_it(server, ada):
    with openai_client(server.url, server.tokens.create("desk", ["ada"])) as client:
        hers, his = (respond(client, user, user=user) for user in ("alice", "bob"))
        with pytest.raises(openai.NotFoundError):
            respond(client, "Go on", user="bob", previous_response_id=hers.id)
        more = respond(client, "more", user="bob", previous_response_id=his.id)
        respond(client, "unnamed", previous_response_id=more.id)
        assert client.responses.retrieve(his.id).model == "ada"
    assert (user_texts(ada), user_texts(ada.for_person("bob"))) == (
        ["alice"],
        ["bob", "more", "unnamed"],
    )


def test_lists_and_limited_tokens_show_no_further_person(server, client, ada):
    for user in ("alice", "bob"):
        chat(client, "Hi", user=user)
    assert [model.id for model in client.models.list()] == ["ada"]
    assert "person:ada:bob" in server.http.get("/inspector/agents").text
    with server.client_for("ada") as limited:
        assert limited.get("/v1/agents/person:ada:bob/recall?query=Hi").status_code == 404
        for path in ("/v1/agents/", "/v1/agents/ada/usage", "/openai/v1/models"):
            assert "bob" not in limited.get(path).raise_for_status().text


def test_a_token_for_a_further_agent_speaks_for_nobody_else(server, client, ada):
    hers = respond(client, SALARY, user="alice")
    bob = ada.for_person("bob")
    with openai_client(server.url, server.tokens.create("bob", [bob.name])) as his:
        assert [model.id for model in his.models.list()] == [bob.name]
        chat(his, "Hi", bob.name, user="bob")
        with pytest.raises(openai.PermissionDeniedError):
            chat(his, ASKED, bob.name, user="alice")
        with pytest.raises(openai.NotFoundError):
            his.responses.retrieve(hers.id)
    assert (user_texts(ada), user_texts(bob)) == ([SALARY], ["Hi"])


def test_only_the_owner_reaches_a_persons_memory_without_a_name(server, client, ada):
    with openai_client(server.url, server.tokens.create("desk", ["ada"])) as desk:
        chat(desk, "Hi")
        chat(desk, SALARY, user="alice")
        with pytest.raises(openai.BadRequestError, match="names nobody"):
            chat(desk, ASKED)
        chat(client, "The owner")
        ada.update(shared=True)
        chat(desk, "Family")
    assert user_texts(ada) == ["Hi", SALARY, "The owner", "Family"]


def test_nobody_gets_memory_that_may_be_several_peoples(server, ada):
    ada.update(person="(unknown)")
    with openai_client(server.url, server.tokens.create("desk", ["ada"])) as desk:
        chat(desk, "As before")
        chat(desk, ASKED, user="bob")
        for naming in ({}, {"user": "(unknown)"}):
            with pytest.raises(openai.BadRequestError):
                chat(desk, ASKED, **naming)
    assert (user_texts(ada), user_texts(ada.for_person("bob"))) == (["As before"], [ASKED])
