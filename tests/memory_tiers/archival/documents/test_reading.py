import pytest

from pagefault import NotFoundError, Runtime
from pagefault.testing import ScriptedModel, call
from tests.support.documents import paragraphs, write


def test_the_model_lists_its_documents_and_reads_one_page_by_page(rt, tmp_path):
    model = ScriptedModel(
        call("page_in", ref="documents"), call("page_in", ref="d1", page=2), "Read."
    )
    reader = rt.create_agent("reader", model=model, context_tokens=4096)
    reader.archival.ingest(write(tmp_path / "log.md", paragraphs(60)))

    reader.send("What is in my log?")

    listing, page = (request.messages[-1].text for request in model.requests[1:])
    assert "d1 · log.md" in listing
    assert "page 2 of" in page
    assert reader.page("d1", 2).text in page


def test_the_pages_of_a_document_far_larger_than_the_window_join_to_all_of_it(ada, tmp_path):
    for word in ("old", "new"):
        ada.archival.ingest(write(tmp_path / "log.md", paragraphs(100, word)))
        pages = [ada.page("d1", number).text for number in range(1, ada.page("d1").pages + 1)]
        assert len(pages) > 10
        assert "".join(pages).split() == ["[log.md]", *paragraphs(100, word).split()]


def test_a_hit_opens_with_its_document_and_neighbours(ada, tmp_path):
    ada.archival.ingest(write(tmp_path / "log.md", paragraphs(9)))
    shown = ada.page(ada.archival.search("entry4")[0].ref).shown
    assert all(text in shown for text in ("Part of d1", "entry3", "entry5"))


def test_another_agent_s_document_does_not_open(rt, ada, tmp_path):
    ada.archival.ingest(write(tmp_path / "diary.txt", "Private."))
    ben = rt.create_agent("ben", model=ScriptedModel())
    assert ben.page("documents").text == "There are no documents."
    for ref in ("d1", *(f"d1.{scope}" for scope in range(6))):
        with pytest.raises(NotFoundError):
            ben.page(ref)


def test_deleting_an_agent_that_has_documents_frees_its_name(rt, ada, tmp_path):
    ada.archival.ingest(write(tmp_path / "diary.txt", "Private."))
    ada.delete()
    assert rt.create_agent("ada", model=ScriptedModel()).archival.documents() == []


def test_a_failing_embedder_is_reported_and_loses_nothing(home, tmp_path, caplog):
    class Down:
        name = "down"

        def embed(self, texts):
            raise TimeoutError("no answer")

    with Runtime(home, embedder=Down()) as rt:
        archival = rt.create_agent("ada", model=ScriptedModel()).archival
        archival.ingest(write(tmp_path / "rent.txt", "The rent is 900."))
        assert "no answer" in caplog.text
        assert archival.search("rent")[0].text == "The rent is 900."
