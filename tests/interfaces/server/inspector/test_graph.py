"""The Graph view in Chromium."""

import re
from itertools import combinations

import pytest
from playwright.sync_api import expect

from tests.support.browsing import MARKUP, press, visitor


@pytest.fixture
def known(ada):
    ada.facts.add("User", "is friends with", "Maya Reis")
    ada.facts.add("Maya Reis", "works at", "Harbour Lab", since="2021-03-01")
    ada.archival.upload("lab.md", b"# Harbour Lab\n\nIt was founded by Maya Reis in Porto.")


def node(view, name):
    return view.get_by_role("link", name=re.compile(f"^{name}, "))


def centre(view):
    return view.locator(".centre text")


def test_it_is_walked_by_mouse_and_back_retraces_the_steps(visit, tab, known):
    view = visit("Graph")
    node(view, "Maya Reis").click()
    press(view, "What links lab.md")
    expect(tab.get_by_role("dialog")).to_contain_text("founded by Maya Reis")
    tab.keyboard.press("Escape")
    node(view, "lab.md").click()
    press(view, "What links Porto")
    expect(tab.get_by_role("dialog")).to_contain_text("in Porto")
    tab.go_back()
    expect(centre(view)).to_have_text("Maya Reis")


@pytest.mark.slow
def test_it_is_searched_and_walked_by_keyboard(visit, tab, ada, known):
    ada.update(timezone="Asia/Tokyo")
    view = visit("Graph")
    view.get_by_label("Find a node").fill("harbour")
    tab.keyboard.press("Enter")
    expect(centre(view)).to_have_text("Harbour Lab")
    for key in ("ArrowDown", "Tab", "Enter"):
        tab.keyboard.press(key)
    expect(tab.get_by_role("dialog")).to_contain_text("since Mar 1, 2021")
    for key in ("Escape", "ArrowDown", "Enter"):
        tab.keyboard.press(key)
    expect(centre(view)).to_have_text("lab.md")


@pytest.mark.slow
def test_it_is_walked_by_touch_and_follows_the_store(new_tab, server, ada, known):
    phone = new_tab(viewport={"width": 360, "height": 700}, has_touch=True, is_mobile=True)
    view = visitor(phone, server)("Graph")
    node(view, "Maya Reis").tap()
    expect(node(view, "lab.md")).to_be_visible()
    ada.archival.remove_document("lab.md")
    expect(node(view, "lab.md")).to_have_count(0)


@pytest.mark.slow
def test_a_slow_step_does_not_land_after_a_later_one(visit, tab, link, known):
    view = visit("Graph")
    with link.stalled("entity=Maya", answers=True):
        node(view, "Maya Reis").click()
        tab.go_back()
        expect(node(view, "Maya Reis")).to_be_visible()
    expect(centre(view)).to_have_text("User")


@pytest.mark.slow
def test_a_hub_comes_in_pages_whose_labels_stay_apart_and_anyone_can_use_it(visit, audit, ada):
    for n in range(24):
        ada.facts.add("Hub", "knows", f"{n} {MARKUP if n % 2 else 'W' * 150}")
        ada.archival.upload(f"{n}.md", b"We met at the Hub today.")
    view = visit("Graph")
    expect(view.locator(".twig")).to_have_count(20)
    boxes = [each.bounding_box() for each in view.locator(".twig .name, .centre").all()]
    for a, b in combinations(boxes, 2):
        left, right = sorted((a, b), key=lambda box: box["x"])
        assert abs(a["y"] - b["y"]) >= 16 or left["x"] + left["width"] <= right["x"]
    audit()
    for _ in range(2):
        view.get_by_role("link", name="More links").click()
    expect(view.locator(".twig")).to_have_count(8)
