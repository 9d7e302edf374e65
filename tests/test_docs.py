"""Runs the Python examples of the manual. Those of one page share a namespace and a store."""

import re
from pathlib import Path

import pytest

from pagefault import Runtime

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NEEDS_FRAMEWORKS = ROOT / "docs" / "integrations.md"
"""tests/frameworks runs this one."""
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def named(page):
    return page.name


def runs_here(page):
    return page != NEEDS_FRAMEWORKS and EXAMPLE.search(page.read_text())


@pytest.mark.parametrize("page", list(filter(runs_here, PAGES)), ids=named)
def test_the_examples_run(page, mock, monkeypatch, tmp_path):
    monkeypatch.setenv("PAGEFAULT_MODEL", "compatible/m")
    monkeypatch.setenv("PAGEFAULT_EMBEDDER", "none")
    monkeypatch.setenv("OPENAI_BASE_URL", mock.url)
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(), {"__name__": "__main__"}

    try:
        for example in EXAMPLE.finditer(text):
            padding = "\n" * text.count("\n", 0, example.start(1))
            exec(compile(padding + example[1], page, "exec"), namespace)
    finally:
        for value in namespace.values():
            if isinstance(value, Runtime):
                value.close()

    assert not mock.rejections


@pytest.mark.parametrize("page", PAGES, ids=named)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())

    assert [target for target in targets if not (page.parent / target).exists()] == []
