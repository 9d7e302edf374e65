"""The Approvals view in Chromium."""

from playwright.sync_api import expect

from tests.support.browsing import press, read_mail
from tests.support.mock_provider import call


def test_a_held_write_reaches_memory_once_it_is_approved(tab, visit, ada, mock):
    ada.update(tools=[read_mail])
    mock.script(call("read_mail"), call("core_memory_append", label="human", content="Offers"))
    ada.send("Read my mail")
    view = visit("Approvals")
    expect(tab.get_by_role("link", name="Approvals")).to_contain_text("1")
    expect(view.get_by_role("article")).to_contain_text("Held write")
    press(view, "Approve")
    expect(view.get_by_text("Nothing is waiting")).to_be_visible()
    assert ada.core.get("human").value == "Offers"
