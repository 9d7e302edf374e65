import pytest

from pagefault import ToolReturned
from tests.support.chatting import of_type, prose
from tests.support.mock_provider import call


@pytest.fixture
def use(ada, mock):
    def results(*calls):
        mock.script(*calls)
        return [result.text for result in of_type(ToolReturned, ada.stream("Go"))]

    return results


def replace(old, new):
    return call("core_memory_replace", label="human", old_content=old, new_content=new)


def test_the_model_edits_core_memory_under_its_own_name(ada, use):
    append = call("core_memory_append", label="human", content="Lives in Porto")

    use(append, append, replace("Porto", "Lisbon"))

    assert ada.core.get("human").value == "Lives in Lisbon"
    assert [(r.author, r.source) for r in ada.core.history("human")[1:]] == [
        ("assistant", "m1")
    ] * 2


def test_the_model_cannot_edit_a_read_only_block_or_invent_one(ada, use):
    ada.core.set("human", "Sam", read_only=True)

    results = use(replace("Sam", "Eve"), call("core_memory_append", label="user", content="x"))

    assert "read-only" in results[0]
    assert "persona, human" in results[1]
    assert ada.core.get("human").value == "Sam"


def test_a_full_block_shows_the_way_out_and_then_saves_to_archival(ada, use):
    ada.core.set("human", "Sam's dog is Rex\n".ljust(195, "."), limit=200)
    misquoted = replace("Sam’s dog is Rex", "Dog: Rex")

    full, missed, given_up = use(
        call("core_memory_append", label="human", content="Allergic to nuts and to sesame"),
        misquoted,
        misquoted,
    )

    assert "5 characters are free" in full and "#1 Sam's dog is Rex" in full
    assert "nearest is line #1" in missed
    assert "answer the user" in given_up
    assert ada.archival.search("sesame")[0].text == "Allergic to nuts and to sesame"
    assert ada.recall.messages()[-1].text == "OK."


def test_a_line_can_be_replaced_by_its_number_and_an_ambiguous_quote_cannot(ada, use):
    ada.core.set("human", "Likes tea\nLikes rain")

    ambiguous, _ = use(replace("Likes", "Hates"), replace("#2", ""))

    assert "2 times" in ambiguous
    assert ada.core.get("human").value == "Likes tea"


def test_a_note_is_found_by_tag_and_knows_where_it_came_from(ada, use):
    _, found = use(
        call("archival_memory_insert", content="Gate code 4471", tags="home"),
        call("archival_memory_search", query="gate", tags=["home"]),
    )

    note = ada.archival.get("a1")
    assert "Gate code 4471" in found
    assert (note.origin, note.derived_from) == ("assistant", ("m1",))


def test_a_message_opens_with_its_neighbours(ada, use):
    ada.recall.add({"role": "user", "content": text} for text in ("Where?", "Lisbon", "Nice"))

    (page,) = use(call("page_in", ref="m2"))

    assert page.index("Lisbon") < page.index("Where?") < page.index("Nice")


def test_paging_out_frees_the_window_and_unpins(ada, use, mock):
    ada.archival.insert(f"Manual. {prose(200)}")
    use(call("page_in", ref="a1", pin=True))
    assert "Manual." in mock.requests[-1].text

    use(call("page_out", refs=["a1"]))

    assert "Manual." not in mock.requests[-1].text
    assert ada.working.pins() == []
    assert not mock.rejections


def test_wrong_refs_get_errors_that_say_what_to_do(use):
    invented, no_page, live = use(
        call("page_in", ref="dog"), call("page_in", ref="m1", page=9), call("page_out", refs=["m1"])
    )

    assert "Search first" in invented
    assert "pages are 1 to 1" in no_page
    assert "current request" in live


@pytest.fixture
def manual(ada, tmp_path):
    """Five passages, of which the best has its point in the middle."""
    filler = "The boiler is serviced once a year by the firm that put it in. " * 5
    for number in range(5):
        point = "The boiler reset code is 4471. " if number == 2 else ""
        (tmp_path / f"{number}.txt").write_text(f"{filler}{point}{filler}")
    ada.archival.ingest(sorted(tmp_path.glob("*.txt")))


def test_a_small_window_shows_the_best_hit_whole_and_points_to_the_rest(manual, use, mock):
    use(call("archival_memory_search", query="boiler reset code"))

    assert "4471" in mock.requests[-1].last.text
    assert mock.requests[-1].last.text.endswith("on page 2.")


def test_automatic_recall_shows_the_best_passage_whole(manual, ada, mock):
    ada.update(context_tokens=8192)

    ada.send("How is the boiler serviced, and what is the boiler reset code?")

    assert "4471" in mock.requests[-1].last.text


def test_without_memory_tools_the_model_is_offered_none_and_told_of_none(ada, mock):
    ada.update(memory_tools=False, reminders=False)
    ada.archival.insert("The spare key is under the blue pot")

    ada.send("Where is the spare key?")

    (request,) = mock.requests
    assert request.tools == []
    assert "page_in" not in request.system
    assert "blue pot" in request.last.text
