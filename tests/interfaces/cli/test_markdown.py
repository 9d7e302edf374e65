from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from pagefault.cli.output import safe
from pagefault.cli.repl.markdown import GrowingMarkdown, rendered

CONSOLE = Console(width=40)
LINES = [
    *("", "", "Some *words*", "# Title", "---", "- item", "  more", "1. first", "10. tenth"),
    *("> quoted", "```", "    indented", "| a | b |", "|---|---|", "<div>", "[x]: y"),
]


def shown(*sources):
    return [line.plain for source in sources for line in rendered(CONSOLE, source) if line]


@given(st.lists(st.sampled_from(LINES), max_size=12).map("\n".join), st.integers(1, 9))
def test_a_reply_reads_the_same_however_it_is_cut_into_pieces(text, size):
    growing, printed = GrowingMarkdown(), []
    for start in range(0, len(text), size):
        growing.add(text[start : start + size])
        printed.append(growing.take_finished())
        assert len(growing.tail(CONSOLE, 3)) <= 3
    assert shown(*printed, growing.take_all()) == shown(text)


def test_nothing_that_the_model_wrote_is_hidden():
    assert shown("<!-- note -->\n![cat](http://a/b) Vec<T>\n\n[x]: y") == [
        "<!-- note -->",
        "!cat (http://a/b) Vec<T>",
        "[x]: y",
    ]


def test_an_entity_cannot_spell_a_control_character():
    assert all(line.isprintable() for line in shown("a &#27;[2J &#13; &#x202e; &#x9b; b"))


@given(st.text(st.characters(max_codepoint=0xFF)))
def test_safe_text_has_no_controls_but_tab_and_newline(text):
    assert not [c for c in safe(text) if c not in "\t\n" and (c < " " or "\x7f" <= c <= "\x9f")]
