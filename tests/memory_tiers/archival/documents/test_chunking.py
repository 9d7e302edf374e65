from hypothesis import given
from hypothesis import strategies as st

from pagefault.memory_tiers.archival.documents.chunking import CHUNK_BYTES, Segment, chunks

pieces = st.sampled_from(["word", " ", "\n", "\n\n", ". ", "北京", "😀", "x" * 700, "語" * 400])
segments = st.builds(
    Segment,
    text=st.lists(pieces, max_size=20).map("".join),
    section=st.sampled_from(["one", "two"]),
    is_heading=st.booleans(),
)


@given(st.lists(segments, max_size=10))
def test_chunks_fit_the_embedder_and_hold_all_the_text_in_order(document):
    texts = [chunk.text for chunk in chunks(document)]
    assert all(0 < len(text.encode()) <= CHUNK_BYTES for text in texts)
    assert "".join("".join(texts).split()) == "".join("".join(b.text for b in document).split())


def test_a_long_paragraph_is_cut_between_sentences():
    texts = [chunk.text for chunk in chunks([Segment("The kettle is on the stove. " * 100)])]
    assert len(texts) == 4
    assert all(text.startswith("The") and text.endswith("stove.") for text in texts)
