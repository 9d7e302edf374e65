"""The Approvals view in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.browsing import pay, press, read_mail
from tests.support.mock_provider import call


def test_a_held_write_reaches_memory_once_it_is_approved(tab, visit, ada, mock):
    ada.update(tools=[read_mail])
    mock.script(call("read_mail"), call("core_memory_append", label="human", content="Offers"))
    ada.send("Read my mail")
    view = visit("Approvals")
    expect(tab.get_by_role("link", name="Approvals")).to_contain_text("1")
    expect(view.get_by_role("article")).to_contain_text("Held write")
    expect(view.locator(".occasion")).to_contain_text("In the conversationmainRead my mail")
    press(view, "Approve")
    expect(view.get_by_text("Nothing is waiting")).to_be_visible()
    assert ada.core.get("human").value == "Offers"


@pytest.mark.slow
def test_a_call_names_its_job_and_goes_once_decided_elsewhere(tab, visit, link, ada, mock, audit):
    ada.update(tools=[pay])
    mock.script(call("pay", to="the landlord"), call("pay", to="the baker"))
    ada.jobs.run(ada.jobs.add("Pay the rent", every="30d", name="rent"))
    ada.send("Buy bread")
    rent, bread = ada.approvals.list()
    view = visit("Approvals")
    cards = view.get_by_role("article")
    expect(cards.first.locator(".occasion")).to_have_text("For the jobrentPay the rent")
    expect(cards.first).to_contain_text("the landlord")
    audit()

    ada.approvals.deny(rent.id)
    expect(cards).to_have_count(1)
    with link.stalled(r"/approvals\?"):
        ada.approvals.deny(bread.id)
        press(cards, "Approve")
        expect(tab.locator("#toast")).to_contain_text("decided elsewhere")
    expect(view.get_by_text("Nothing is waiting")).to_be_visible()
