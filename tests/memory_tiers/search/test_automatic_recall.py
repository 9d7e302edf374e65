import pytest

from pagefault import Runtime
from pagefault.memory_tiers.search.chroma import copies
from pagefault.testing import ScriptedModel
from tests.support.searching import Hashing, from_user, new_agent, status, texts


def filler(count):
    return [from_user(f"line {n}", at="2021-01-01") for n in range(count)]


def recalled(agent, text, in_view):
    found = agent.memory().retriever.recalled(text, [item.ref for item in in_view], 5, False)
    return texts(finding.hit for finding in found.findings)


def test_what_the_first_compaction_evicts_is_recalled_by_meaning_with_no_worker(home):
    model = ScriptedModel(default="OK.")
    with Runtime(home, embedder=Hashing()) as rt:
        agent = rt.create_agent("ada", model=model, context_tokens=16_000)
        agent.send("a dog")
        for n in range(60):
            agent.send(" ".join(f"w{n}x{i}" for i in range(60)))
        agent.send("hound")
        assert "a dog" in model.requests[-1].messages[-1].text


def test_turns_alone_work_off_a_huge_backlog(home):
    with Runtime(home, embedder=Hashing()) as rt:
        agent = new_agent(rt)
        agent.recall.add([from_user(" ".join(f"w{i}" for i in range(200)))] * 200)
        for _ in range(4):
            agent.send("kites")
        assert status(rt).waiting <= 2


def test_mentions_in_view_do_not_hide_an_older_one(agent):
    old = "Order A-1734 was paid in cash"
    agent.recall.add([from_user(old, at="2020-01-01"), *filler(20)])
    in_view = agent.recall.add([from_user("Still waiting for A-1734")] * 150)
    assert recalled(agent, "A-1734", in_view) == [old]


def test_a_message_in_view_does_not_hide_common_words_that_are_rare_together(agent):
    others = [from_user(text, at="2021-01-01") for text in ("blue sky", "front door") * 120]
    agent.recall.add([from_user("a blue door", at="2020-01-01"), *filler(20), *others])
    in_view = agent.recall.add([from_user("blue door")])
    assert recalled(agent, "blue door", in_view)[0] == "a blue door"


@pytest.mark.parametrize("chroma_from", [300, 2000])
def test_near_duplicates_in_view_do_not_hide_what_is_near_in_meaning(
    home, monkeypatch, chroma_from
):
    monkeypatch.setattr(copies, "FIRST_ROWS", chroma_from)
    with Runtime(home, embedder=Hashing()) as rt:
        agent = new_agent(rt)
        agent.recall.add([from_user("dog barks", at="2020-01-01"), *filler(700)])
        in_view = agent.recall.add([from_user(f"dog dog dog {n}") for n in range(130)])
        rt.reindex()
        assert "dog barks" in recalled(agent, "hound", in_view)


@pytest.mark.parametrize("form", ["{question}\n{pasted}", "{pasted}{question}"])
@pytest.mark.parametrize("sentences", [2, 100])
def test_a_question_is_not_drowned_out_by_a_long_message(agent, form, sentences):
    agent.recall.add([from_user("I am allergic to peanuts", at="2020-01-01"), *filler(20)])
    pasted = (" ".join(f"topic{n}" for n in range(30)) + ". ") * sentences
    text = form.format(question="Am I allergic to peanuts?", pasted=pasted)
    assert recalled(agent, text, []) == ["I am allergic to peanuts"]


def test_expired_notes_do_not_hide_one_that_still_holds(agent):
    agent.archival.insert("The garage needs a code")
    for n in range(30):
        agent.archival.insert(f"Garage code {n}", created_at="2019-01-01", expires_at="2020-01-01")
    assert recalled(agent, "garage code", []) == ["The garage needs a code"]
