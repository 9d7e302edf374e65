import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pagefault import ConflictError, LimitError, NotFoundError, PagefaultError, Runtime


def test_a_new_agent_has_a_persona_and_a_human_block(ada):
    assert [block.label for block in ada.core.blocks()] == ["persona", "human"]


def test_blocks_survive_a_restart(ada, home):
    ada.core.set("rules", "Ask first.", limit=80, description="Standing rules", read_only=True)

    with Runtime(home, embedder="none") as again:
        block = again.agent("ada").core.get("rules")

    assert (block.value, block.limit, block.read_only) == ("Ask first.", 80, True)


def test_a_value_over_the_limit_is_refused_and_changes_nothing(ada):
    ada.core.set("human", "Sam", limit=10)

    with pytest.raises(LimitError, match="limit of 10"):
        ada.core.append("human", "Lives in Lisbon")
    with pytest.raises(LimitError):
        ada.core.set("human", limit=2)

    assert (ada.core.get("human").value, ada.core.get("human").limit) == ("Sam", 10)


def test_a_block_that_can_never_fit_the_window_is_refused_by_name(ada):
    with pytest.raises(LimitError, match="core section"):
        ada.core.set("novel", "Once upon a time. " * 1000)

    assert "novel" not in [block.label for block in ada.core.blocks()]


def test_history_has_each_author_and_diff(ada):
    ada.core.set("human", "Lives in Porto")
    ada.core.replace("human", "Porto", "Lisbon", author="assistant")

    *_, first, second = ada.core.history("human")

    assert (first.author, second.author) == ("user", "assistant")
    assert second.diff.splitlines()[1:] == ["-Lives in Porto", "+Lives in Lisbon"]


def test_a_stale_rewrite_fails_its_version_check(ada):
    read = ada.core.get("human")
    ada.core.append("human", "Allergic to nuts")

    with pytest.raises(ConflictError):
        ada.core.set("human", "Tidied", if_version=read.version)

    assert ada.core.get("human").value == "Allergic to nuts"


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.booleans(), max_size=12))
def test_undo_walks_back_through_edits_like_a_stack(ada, undos):
    stack = [ada.core.set("stack", "start").value]
    for number, undo in enumerate(undos):
        if not undo:
            stack.append(ada.core.set("stack", f"edit {number}").value)
        elif len(stack) > 1:
            stack.pop()
            ada.core.undo("stack")
        else:
            with pytest.raises(PagefaultError, match="no edit to undo"):
                ada.core.undo("stack")
        assert ada.core.get("stack").value == stack[-1]
    ada.core.detach("stack")


def test_undo_with_no_label_takes_back_the_latest_edit(ada, clock):
    ada.core.set("persona", "Terse")
    clock.advance(seconds=1)
    ada.core.set("human", "Sam")

    assert [ada.core.undo().label, ada.core.undo().label] == ["human", "persona"]


@pytest.mark.parametrize(
    ("values", "left"),
    [
        (["Porto", "Lisbon", "Lisbon\nAllergic"], "Porto\nAllergic"),
        (["", "Tea", "Tea\nAllergic"], "Allergic"),
        (["A\nB\nC", "A\nC", "Z\nA\nC\nD"], "Z\nA\nB\nC\nD"),
        (["In Porto. Tall.", "In Faro. Tall.", "In Faro. Tall. Vegan."], "In Porto. Tall. Vegan."),
        (["Tea", "", "Allergic"], "Tea\nAllergic"),
    ],
)
def test_undo_takes_back_the_version_that_it_names_and_keeps_later_edits(ada, values, left):
    for value in values:
        ada.core.set("facts", value)
    assert ada.core.undo("facts", 2).value == left
    history = ada.core.history("facts")
    assert [(r.undoes, r.can_undo) for r in history[1:]] == [(None, False), (None, True), (2, True)]
    with pytest.raises(ConflictError, match="taken back already"):
        ada.core.undo("facts", 2)


def test_an_undo_can_be_undone_and_a_plain_one_passes_over_what_is_gone(ada):
    for line in "ABC":
        ada.core.append("human", line)
    assert ada.core.undo("human", 3).value == "A\nC"
    assert ada.core.undo("human", 5).value == "A\nB\nC"
    ada.core.undo("human", 3)
    assert [ada.core.undo("human").value for _ in range(2)] == ["A", ""]


@pytest.mark.parametrize(
    ("version", "why"), [(2, "edited since"), (1, "no edit of version 1"), (9, "no edit")]
)
def test_an_undo_that_cannot_be_made_changes_nothing(ada, version, why):
    for value in ("Porto", "Lisbon", "Faro"):
        ada.core.set("city", value)
    with pytest.raises(PagefaultError, match=why):
        ada.core.undo("city", version)
    assert (ada.core.get("city").value, ada.core.get("city").version) == ("Faro", 3)


def test_a_shared_block_is_one_block_and_may_be_read_only_for_some(rt, ada):
    rules = rt.blocks.create("rules", "Be brief")
    ben = rt.create_agent("ben", model=ada.settings.model, base_url=ada.settings.base_url)
    ada.core.attach(rules.id)
    ben.core.attach(rules.id, read_only=True)

    ada.core.append("rules", "Be kind", author="assistant")
    with pytest.raises(PagefaultError, match="read-only"):
        ben.core.append("rules", "Be rude", author="assistant")
    ada.delete()

    assert ben.core.get("rules").value == "Be brief\nBe kind"
    assert [block.label for block in rt.blocks.list()] == ["rules", "persona", "human"]


def test_an_unknown_label_lists_the_known_ones(ada):
    with pytest.raises(NotFoundError, match="persona, human"):
        ada.core.get("user")
