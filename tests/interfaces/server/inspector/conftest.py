"""The inspector in Chromium, against a real server whose model follows a script."""

import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import auditing
from tests.support.browsing import BROWSER_ZONE, Link, visitor

_PATIENCE_MILLISECONDS = 30_000
_NAMES = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="package")
def browser():
    """Not for the whole run: Playwright's event loop would keep other tests from having theirs."""
    if not (program := next(filter(None, map(shutil.which, _NAMES)), None)):
        pytest.skip("needs Chromium on PATH")
    expect.set_options(timeout=_PATIENCE_MILLISECONDS)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as it:
        yield it


@pytest.fixture
def new_tab(browser, server):
    """Opens a tab with cookies and storage of its own. The test fails if a script there throws,
    breaks the page's policy or asks for another origin."""
    faults, ours = [], (server.url, f"blob:{server.url}")

    def watch_console(message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            faults.append(message.text)

    def new_tab(**options):
        options = {"locale": "en-US", "timezone_id": BROWSER_ZONE} | options
        context = contexts.enter_context(browser.new_context(**options))
        context.set_default_timeout(_PATIENCE_MILLISECONDS)
        tab = context.new_page()
        tab.on("console", watch_console)
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("request", lambda sent: sent.url.startswith(ours) or faults.append(sent.url))
        return tab

    with ExitStack() as contexts:
        yield new_tab
    assert faults == []


@pytest.fixture
def tab(new_tab):
    return new_tab()


@pytest.fixture
def visit(tab, server):
    return visitor(tab, server)


@pytest.fixture
def visit_elsewhere(new_tab, server):
    """As `visit`, in a second browser."""
    return visitor(new_tab(), server)


@pytest.fixture
def link(tab):
    return Link(tab)


@pytest.fixture
def audit(tab):
    """Checks what the tab shows now: see `auditing.audit`."""
    if not auditing.AXE.exists():
        pytest.skip("needs axe-core, which .ci/programs installs")
    return lambda: auditing.audit(tab)


@pytest.fixture
def ada(ada):
    """Background work in the server would take steps from the script."""
    ada.update(consolidate=False, describe_pictures=False)
    return ada
