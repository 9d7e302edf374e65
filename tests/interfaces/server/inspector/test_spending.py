"""The Spending view in Chromium."""

import pytest
from playwright.sync_api import expect

from pagefault.runtime.model import Usage
from pagefault.runtime.spending.ledger import UNCONFIRMED, Charge


def test_spending_is_charted_by_day(visit, rt, ada, clock):
    ada.send("One")
    clock.advance(days=2)
    ada.send("Two")
    view = visit("Spending")
    view.get_by_role("radio", name="7 days").check()
    expect(view.locator(".column")).to_have_count(7)
    assert [day.locator("i").count() for day in view.locator(".column").all()][-3:] == [1, 0, 1]
    expect(view.get_by_role("table")).to_contain_text(f"{rt.spending.usage()[0].input_tokens:,}")


def record(rt, agent, model, usage, *outcome):
    rt.components.ledger.record(Charge(agent.row_id, "turn"), model, usage, *outcome)


@pytest.mark.slow
def test_what_is_unpriced_or_unconfirmed_is_never_shown_as_free(visit, rt, ada, audit):
    rt.spending.set_caps(daily_tokens=50_000)
    record(rt, ada, "compatible/mystery", Usage(1_000, 10))
    record(rt, ada, "compatible/cut", Usage(4_000, 321), UNCONFIRMED)
    view = visit("Spending")
    view.get_by_role("radio", name="Dollars").check()
    expect(view.locator(".figure").first).to_contain_text("Unknown")
    expect(view).to_contain_text("may add up to 4,321 tokens")
    expect(view.locator("label", has_text="whole store")).to_contain_text("5,331 of 50,000")
    expect(view).not_to_contain_text("$0")

    rt.spending.set_price("compatible/m", input=2, output=2)
    record(rt, ada, "compatible/m", Usage(1_000_000, 0))
    expect(view.locator(".figure").first).to_contain_text("$2.00 or more")
    expect(view.locator("label", has_text="whole store")).to_contain_text("reached")
    audit()


def test_a_limited_token_sees_its_agents_caps_and_not_the_stores(visit, server, rt, ada):
    rt.spending.set_caps(daily_tokens=50_000)
    rt.spending.set_caps("ada", monthly_tokens=7_000)
    view = visit("Spending", token=server.tokens.create("phone", ["ada"]))
    expect(view).to_contain_text("0 of 7,000")
    expect(view).not_to_contain_text("50,000")
