import pytest

from tests.support.consolidating import fact

BLOCK = "Name: Sam\nLives in Berlin with a cat"
CORRECTED = {"line": 2, "text": "Lives in Oslo with a cat"}


@pytest.fixture
def move(agent, tell):
    agent.core.set("human", BLOCK)
    tell("I live in Berlin.", fact("User", "lives in", "Berlin"))
    return lambda: tell("I moved to Oslo.", fact("User", "lives in", "Oslo"))


def test_a_stale_line_is_corrected_in_a_revision_and_kept_in_the_archive(agent, model, move):
    model.answer(edits=[CORRECTED])
    assert move().tidied == ["human"]

    revision = agent.core.history("human")[-1]
    assert (revision.value, revision.source) == ("Name: Sam\nLives in Oslo with a cat", "m3")
    assert agent.archival.search("cat")[0].text.endswith("Lives in Berlin with a cat")
    assert agent.core.undo().value == BLOCK
    assert agent.consolidate().tidied == []


def test_consolidation_overwrites_edit(agent, model, move):
    model.answer(lambda: agent.core.append("human", "allergic to nuts"), edits=[CORRECTED])
    model.answer(edits=[CORRECTED])
    move()
    assert agent.core.get("human").value == "Name: Sam\nLives in Oslo with a cat\nallergic to nuts"
    assert len(model.asked("edits")) == 2
    assert len(agent.archival.search("", tags=["core"])) == 1


def test_edits_of_other_lines_and_invented_words_are_refused(agent, model, move):
    model.answer(edits=[{"line": 1, "text": ""}, {"line": 2, "text": "Lives in Oslo with a tiger"}])
    assert move().tidied == []
    assert agent.core.get("human").value == BLOCK


def test_a_read_only_block_is_left_alone(agent, model, move):
    agent.core.set("human", read_only=True)
    move()
    assert model.asked("edits") == []


def test_a_crowded_block_loses_at_most_half_and_all_of_it_to_the_archive(agent, model):
    lines = [f"Likes flavour {number}" for number in range(10)]
    agent.core.set("human", "\n".join(lines), limit=165)
    model.answer(edits=[{"line": number, "text": ""} for number in range(1, 11)])
    agent.consolidate()

    kept = agent.core.get("human").value.split("\n")
    moved = [item.text.rpartition(": ")[2] for item in agent.archival.items()]
    assert (len(kept), moved + kept) == (5, lines)


def test_a_crowded_block_that_cannot_be_tidied_is_asked_about_once(agent, model):
    agent.core.set("human", "Every word matters.", limit=20)
    agent.consolidate(), agent.consolidate()
    assert len(model.asked("edits")) == 1


def test_neither_old_history_nor_a_change_in_another_life_touches_a_line(agent, model, tell):
    agent.core.set("human", BLOCK)
    for year, city in [(2018, "Berlin"), (2019, "Oslo")]:
        agent.facts.add("I", "lives in", city, since=f"{year}-01-01")
    tell("Ben lives in Berlin.", fact("Ben", "lives in", "Berlin"))
    assert tell("Ben moved to Rome.", fact("Ben", "lives in", "Rome")).superseded
    assert model.asked("edits") == []


def test_an_unusable_answer_leaves_the_block_as_it_is(agent, model, move):
    model.queued["edits"].append("I would rather not.")
    assert move().added
    assert agent.core.get("human").value == BLOCK
