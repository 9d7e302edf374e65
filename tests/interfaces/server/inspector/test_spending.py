"""The Spending view in Chromium."""

from playwright.sync_api import expect


def test_spending_is_charted_by_day(visit, rt, ada, clock):
    ada.send("One")
    clock.advance(days=2)
    ada.send("Two")
    view = visit("Spending")
    view.get_by_role("radio", name="7 days").check()
    expect(view.locator(".column")).to_have_count(7)
    assert [day.locator("i").count() for day in view.locator(".column").all()][-3:] == [1, 0, 1]
    expect(view.get_by_role("table")).to_contain_text(f"{rt.spending.usage()[0].input_tokens:,}")
