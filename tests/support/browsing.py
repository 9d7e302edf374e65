"""The system's Chromium, pointed at a server of the test's own."""

import shutil

import pytest

_PATIENCE_MILLISECONDS = 60_000
_NAMES = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="module")
def browser():
    """Not for the whole run: Playwright's event loop would keep other tests from having theirs."""
    if not (program := next(filter(None, map(shutil.which, _NAMES)), None)):
        pytest.skip("needs Chromium on PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=_PATIENCE_MILLISECONDS)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as it:
        yield it


@pytest.fixture
def tab(browser, server):
    """Fails its test if a script throws, breaks the page's policy or asks for another origin."""
    faults = []

    def watch_console(message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            faults.append(message.text)

    with browser.new_context(locale="en-US") as context:
        context.set_default_timeout(_PATIENCE_MILLISECONDS)
        tab = context.new_page()
        tab.on("console", watch_console)
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("request", lambda sent: sent.url.startswith(server.url) or faults.append(sent.url))
        yield tab
    assert faults == []
