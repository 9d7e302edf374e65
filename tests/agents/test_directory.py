import pytest

from pagefault import ConflictError, LimitError, NotFoundError, PagefaultError, Runtime
from pagefault.testing import ScriptedModel


def test_an_agent_goes_on_after_a_restart(ada, mock, home):
    ada.send("My name is Sam")

    with Runtime(home, embedder="none") as again:
        assert again.agent(ada.id).settings == ada.settings
        again.agent("ada").send("Who am I?")

    assert mock.requests[1].extends(mock.requests[0])


def test_names_are_free_text_and_unique(rt):
    name = "Zoë's agent/../%s"
    rt.create_agent(name, model=ScriptedModel())

    with pytest.raises(ConflictError):
        rt.create_agent(name, model=ScriptedModel())
    assert [agent.name for agent in rt.agents()] == [name]


def test_none_for_blocks_or_tools_means_none(rt):
    assert rt.create_agent("ada", model=ScriptedModel(), blocks=None, tools=None).tools == []


def test_an_unknown_agent_gets_the_nearest_name(rt, ada):
    with pytest.raises(NotFoundError, match="Create it first"):
        rt.agent("adda")


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"timezone": "Mars/Base"}, "Europe/Berlin"),
        ({"model": "gpt"}, "KIND/ID"),
        ({"context_token": 9000}, "context_tokens"),
        ({"max_seconds": float("inf")}, "finite"),
        ({"max_steps": 0}, "max_steps cannot be 0"),
        ({"compact_to": 1}, "less than compact_at"),
        ({"blocks": {"human": {"text": "Sam"}}}, "value, limit"),
    ],
)
def test_a_bad_setting_is_explained_and_creates_nothing(rt, bad, cause):
    with pytest.raises(PagefaultError, match=cause):
        rt.create_agent("ada", **{"model": ScriptedModel(), **bad})

    assert rt.agents() == rt.blocks.list() == []


def test_a_window_too_small_for_the_tools_is_refused(rt):
    with pytest.raises(LimitError, match="raise context_tokens"):
        rt.create_agent("ada", model=ScriptedModel(), context_tokens=1_000)


def test_a_server_address_is_not_carried_over_to_another_vendor(ada):
    ada.update(model="anthropic/claude-sonnet-5-6")

    assert ada.settings.base_url is None


def test_a_deleted_agent_leaves_nothing_for_its_successor(rt, ada):
    ada.send("My secret is otters")
    ada.archival.insert("Otters")
    ada.delete()

    with pytest.raises(NotFoundError):
        ada.send("Hello?")
    successor = rt.create_agent("ada", model=ScriptedModel())
    assert successor.recall.messages() == successor.archival.search("otters") == []


def test_two_runtimes_in_one_process_share_nothing(rt, ada, tmp_path):
    with Runtime(tmp_path / "other", embedder="none") as other:
        twin = other.create_agent("ada", model=ScriptedModel("Twin"))
        ada.send("Hello")

        assert twin.send("Hi").text == "Twin"
        assert "Hello" not in twin.context().prompt
    with pytest.raises(PagefaultError, match="closed"):
        other.agents()


def test_a_model_is_known_by_one_spelling_and_keeps_its_server(ada, mock):
    ada.update(model=" Compatible/ other")
    assert (ada.settings.model, ada.settings.base_url) == ("compatible/other", mock.url)
