"""The feed of what an agent has learned, and its undo."""

import pytest

from pagefault import ConflictError, NotFoundError
from pagefault.testing import ScriptedModel, call


@pytest.fixture
def model():
    return ScriptedModel(default="Noted.")


@pytest.fixture
def agent(rt, model, clock):
    clock.set("2030-12-01T12:00Z")
    return rt.create_agent("ada", model=model, timezone="UTC")


@pytest.fixture
def teach(agent, tmp_path):
    def teach(instructions):
        (folder := tmp_path / "brew").mkdir(exist_ok=True)
        text = f"---\nname: brew\ndescription: Makes tea\n---\n{instructions}"
        (folder / "SKILL.md").write_text(text)
        agent.skills.add(folder)

    return teach


def fail_twice(agent, **where):
    return [agent.lessons.record("Upload", "Use FTP", success=False, **where) for _ in range(2)][1]


def test_one_feed_has_every_kind_newest_first_with_author_and_source(agent, model, clock, teach):
    model.add(call("core_memory_append", label="human", content="Likes tea"), "Noted.")
    steps = (
        lambda: agent.send("I like tea"),
        lambda: agent.facts.add("Sam", "lives in", "Oslo"),
        lambda: fail_twice(agent),
        lambda: teach("Boil water."),
    )
    for step in steps:
        step()
        clock.advance(minutes=1)
    skill, lesson, fact, edit = agent.learned.list()
    assert [c.kind for c in (skill, lesson, fact, edit)] == ["skill", "lesson", "fact", "core"]
    assert [c.author for c in (lesson, fact, edit)] == ["runtime", "user", "assistant"]
    assert "+Likes tea" in edit.diff and "+Boil water." in skill.diff
    assert "I like tea" in agent.page(edit.sources[0]).text
    assert agent.learned.list(kind="fact")[0].id == fact.id


def test_pages_miss_and_repeat_nothing_though_times_tie_and_more_is_learned(agent, clock):
    for n in range(7):
        fact = agent.facts.add("Sam", "likes", f"thing {n}")
        agent.facts.correct(fact.ref, f"other {n}")
        agent.core.append("human", f"Line {n}")
        clock.advance(hours=(n % 3) - 1)
    whole, paged = [change.id for change in agent.learned.list(limit=99)], []
    while page := agent.learned.list(limit=4, before=paged[-1].cursor if paged else None):
        paged += page
        agent.core.append("persona", f"News {len(paged)}")
    assert len(whole) == 21 and [change.id for change in paged] == whole


def test_undoing_an_edit_keeps_a_later_one_or_says_why_it_cannot(agent):
    for value in ("Likes tea", "Likes tea\nAllergic to penicillin"):
        agent.core.set("human", value)
    allergy, tea = agent.learned.list()
    agent.learned.undo(tea.id, if_version=tea.version)
    assert agent.core.get("human").value == "Allergic to penicillin"
    assert [change.undone for change in agent.learned.list()] == [False, True]

    agent.core.set("human", "Allergic to penicillin and nuts")
    assert "edited since" in agent.learned.get(allergy.id).obstacle
    for change, cause in ((allergy, "edited since"), (tea, "taken back")):
        with pytest.raises(ConflictError, match=cause):
            agent.learned.undo(change.id)


def test_a_fact_is_undone_only_as_seen_and_after_what_replaced_it(agent):
    for city, since in (("Berlin", "2020-01-01"), ("Oslo", "2024-01-01")):
        agent.facts.add("Sam", "lives in", city, since=since)
    oslo, berlin = agent.learned.list()
    assert oslo.diff.endswith("-Sam lives in Berlin\n+Sam lives in Oslo")
    with pytest.raises(ConflictError, match="later fact"):
        agent.learned.undo(berlin.id)
    agent.facts.add("Sam", "lives in", "Oslo")
    with pytest.raises(ConflictError, match="changed since"):
        agent.learned.undo(oslo.id, if_version=oslo.version)

    agent.learned.undo(oslo.id)
    assert [fact.value for fact in agent.facts.all()] == ["Berlin"]
    assert agent.learned.get(oslo.id).undone
    agent.learned.undo(agent.learned.list()[0].id)
    assert [fact.value for fact in agent.facts.all()] == ["Oslo"]


def test_only_the_newest_version_of_a_skill_is_undone(agent, teach):
    teach("Boil water.")
    [first] = agent.learned.list()
    teach("Warm the pot.")
    with pytest.raises(ConflictError, match="Version 2"):
        agent.learned.undo(first.id, if_version=first.version)
    agent.learned.undo(agent.learned.list()[0].id)
    assert agent.skills.get("brew").instructions == "Boil water."


def test_a_lesson_is_undone_unless_it_has_changed_or_is_read_only(rt, agent):
    fail_twice(agent)
    [stale] = agent.learned.list()
    fail_twice(agent)
    with pytest.raises(NotFoundError, match="no longer there"):
        agent.learned.undo(stale.id)
    agent.learned.undo(agent.learned.list()[0].id)
    assert agent.lessons.all() == []

    (bob := rt.create_agent("bob")).archival.attach("team")
    fail_twice(bob, archive="team")
    assert agent.learned.list() == []
    agent.archival.attach("team")
    with pytest.raises(ConflictError, match="read-only"):
        agent.learned.undo(agent.learned.list()[0].id)


def test_what_was_erased_is_not_in_the_feed(agent, model):
    model.add(call("core_memory_append", label="human", content="PIN 482913"), "Noted.")
    agent.send("My PIN is 482913")
    agent.forget(ref="m1")
    assert agent.learned.list() == []
