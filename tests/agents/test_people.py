"""Each further person gets an agent of their own, made from the first one."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

from pagefault import ConflictError, LimitError, PagefaultError, Runtime
from pagefault.testing import ScriptedModel, call


def values(agent):
    return {block.label: block.value for block in agent.core.blocks()}


def test_a_further_agent_has_the_definition_and_nothing_else(rt, tmp_path):
    def payroll() -> str:
        return "91,000"

    blocks = {"persona": "I am Ada.", "human": "Alice", "diary": "Sad today"}
    model = ScriptedModel(default="Hi.")
    ada = rt.create_agent("ada", model=model, blocks=blocks, tools=[payroll], instructions="Rhyme.")
    ada.update(trusted_sources=["payroll"])
    ada.core.attach(rt.blocks.create("policy", "No refunds.").id, read_only=True)
    ada.core.attach(rt.blocks.create("team", "Alice is away.").id)
    ada.archival.attach("kb", read_only=True)
    ada.archival.attach("minutes", read_only=False)
    ada.archival.insert("Alice's door code is 4471.")
    ada.grant(read_folders=[tmp_path])
    ada.jobs.add("Check Alice's mail.", every="1h")

    bob = ada.for_person("bob")

    assert bob.send("Hello").text == "Hi." and "Rhyme." in model.requests[-1].system
    assert values(bob) == {"persona": "I am Ada.", "human": "", "policy": "No refunds."}
    assert bob.core.get("policy").read_only and list(bob.archival.shared()) == ["kb"]
    assert not (bob.tools or bob.grants.read_folders or bob.jobs.list())
    assert not (bob.archival.search("door code") or bob.settings.trusted_sources)
    assert bob.for_person("bob").id == ada.people()["bob"].id == bob.id


def test_a_locked_block_that_is_memory_stays_behind(ada):
    ada.core.set("human", "Alice", read_only=True)
    ada.core.set("health", "")
    ada.core.append("health", "Has asthma", author="assistant")
    ada.core.set("health", read_only=True)
    assert "Alice" not in str(bob := values(ada.for_person("bob"))) and "health" not in bob


def test_the_persona_comes_without_what_the_model_wrote_in_it(ada, mock):
    ada.core.set("persona", "I am Ada.\nI am brief.")
    secret = "I go gently on Alice's divorce from Tom."
    mock.script(
        call("core_memory_replace", label="persona", old_content="I am brief.", new_content=secret)
    )
    ada.send(f"Remember: {secret}")
    assert secret in values(ada)["persona"]
    assert values(ada.for_person("bob"))["persona"] == "I am Ada.\nI am brief."

    ada.core.append("persona", "I speak French.")
    ada.core.replace("persona", "gently", "softly")
    lines = values(ada.for_person("carol"))["persona"].splitlines()
    assert sorted(lines) == ["I am Ada.", "I am brief.", "I speak French."]


def test_a_new_persona_is_followed_unless_the_person_was_given_another(ada):
    bob, carol = ada.for_person("bob"), ada.for_person("carol")
    bob.core.append("persona", "I call him Bobby.", author="assistant")
    carol.core.set("persona", "I am a butler.")
    for persona in ("I am a pirate.", "I am a poet."):
        ada.core.set("persona", persona)
        assert values(ada.for_person("bob"))["persona"] == f"{persona}\nI call him Bobby."
    assert values(ada.for_person("carol"))["persona"] == "I am a butler."


def test_settings_follow_the_first_agent_unless_they_were_set_apart(ada):
    bob, carol = ada.for_person("bob"), ada.for_person("carol")
    carol.update(instructions="Speak Welsh.")
    ada.update(instructions="Rhyme.", model=ScriptedModel(default="New model."))
    assert (bob.settings.instructions, carol.settings.instructions) == ("Rhyme.", "Speak Welsh.")
    assert bob.send("Hi").text == carol.send("Hi").text == "New model."


def test_erasing_from_the_instructions_reaches_the_further_agents_and_names_them(ada):
    ada.update(instructions="Escalate to Quillon.")
    bob = ada.for_person("bob")
    assert any("further people" in place for place in ada.forget("Quillon").out_of_reach)
    assert bob.settings.instructions == ada.settings.instructions == "Escalate to [erased]."


def test_shares_follow_the_first_agent(rt, ada):
    bob = ada.for_person("bob")
    ada.archival.attach("kb", read_only=True)
    ada.core.attach(rt.blocks.create("policy", "No refunds.").id, read_only=True)
    ada.core.set("prices", "Tea: 2", read_only=True)
    assert list(bob.archival.shared()) == ["kb"] and {"policy", "prices"} < values(bob).keys()

    ada.archival.attach("kb", read_only=False)
    ada.core.detach("policy")
    ada.core.set("prices", read_only=False)
    assert not bob.archival.shared() and values(bob).keys() == {"persona", "human"}


def test_all_spend_from_the_first_agents_caps_even_once_deleted(rt, ada):
    ada.update(daily_tokens=8_000)
    for number in range(20):
        further = ada.for_person(f"person {number}")
        if further.send("Hello").stop_reason == "budget":
            break
        further.delete()
    [cap] = rt.spending.caps("ada")
    assert 0 < number < 19 and 0 < cap.used <= 8_000
    assert rt.spending.caps(further.name) == [cap] and ada.send("Hello").stop_reason == "budget"


def test_their_number_is_bounded_and_a_race_makes_one_agent_each(ada):
    ada.update(max_people=2)
    with ThreadPoolExecutor(6) as pool:
        assert len({agent.id for agent in pool.map(ada.for_person, ["bob", "carol"] * 3)}) == 2
    with pytest.raises(LimitError, match="max_people"):
        ada.for_person("dan")


def test_no_id_leads_to_another_persons_agent(rt, ada):
    taken = rt.create_agent("person:ada:bob", model=ScriptedModel())
    ids = ["bob", "Bob", "bob ", "a/b", "a:b", "\x1b[2J\n", ada.id, "é" * 500, "é" * 499]
    agents = [ada.for_person(id) for id in ids]
    assert len({taken.id, ada.id, *(agent.id for agent in agents)}) == len(ids) + 2
    assert all(agent.name.isprintable() and "/" not in agent.name for agent in agents)
    assert [ada.for_person(id).id for id in ids] == [agent.id for agent in agents]
    for bad in ("", " ", "x" * 501, "\ud800", None):
        with pytest.raises(PagefaultError, match="person's id"):
            ada.for_person(bad)


def test_renaming_keeps_the_link_and_one_person_has_one_agent(ada):
    bob = ada.for_person("bob")
    ada.update(name="desk", person="alice")
    bob.update(name="robert", person="rob")
    assert (ada.for_person("rob").id, ada.for_person("alice").id) == (bob.id, ada.id)
    for agent, person in ((ada, "rob"), (bob, "alice")):
        with pytest.raises(ConflictError):
            agent.update(person=person)


def test_deleting_the_first_agent_leaves_the_others_whole_and_capped(ada):
    ada.update(daily_tokens=50_000)
    ada.core.set("policy", "No refunds.", read_only=True)
    bob = ada.for_person("bob")
    ada.delete()
    assert bob.send("Hi").text == "OK." and values(bob)["policy"] == "No refunds."
    assert bob.settings.daily_tokens == 50_000


def test_an_export_keeps_the_links_between_the_agents_that_it_holds(rt, ada, tmp_path):
    ada.for_person("bob").core.set("human", "Keeps bees")
    for name, agents in (("all", None), ("first", ["ada"]), ("further", ["person:ada:bob"])):
        rt.export(tmp_path / f"{name}.af", agents=agents, markdown=False)
    assert "bob" not in (tmp_path / "first.af").read_text()

    with Runtime(tmp_path / "other", embedder="none") as other:
        first, _ = other.import_file(tmp_path / "all.af").agents
        assert values(first.for_person("bob"))["human"] == "Keeps bees"
        [alone] = other.import_file(tmp_path / "further.af").agents
        alone.update(model=ScriptedModel())
        assert alone.for_person("bob").id == alone.id != alone.for_person("eve").id


def test_only_the_command_line_suggests_names(rt, cli, tmp_path):
    agent = rt.create_agent("alice@example.com", model=ScriptedModel())
    rt.create_agent("other", model=ScriptedModel())
    agent.start_conversation("carol@example.com")
    (chat := tmp_path / "chat.jsonl").write_text('{"role": "user", "content": "Hi"}\n')
    for slip in (
        lambda: rt.agent("alice@example.org"),
        lambda: rt.spending.usage("alice@example.org"),
        lambda: agent.context("carol@example.org"),
        lambda: rt.import_file(chat),
    ):
        with pytest.raises(PagefaultError) as caught:
            slip()
        assert b"example.com" not in pickle.dumps(caught.value)
    assert "Did you mean 'alice@example.com'?" in cli("agents", "show", "alice@example.org").error
