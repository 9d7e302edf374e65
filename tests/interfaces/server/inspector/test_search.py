"""The Search view in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browsing import MARKUP, press
from tests.support.pictures import picture


def test_search_covers_recall_and_archival_memory_by_keyboard(tab, visit, ada):
    ada.recall.add([{"role": "user", "content": "I saw a heron"}])
    for note in ("The heron nests by the weir", "Buy oats"):
        ada.archival.insert(note)
    view = visit("Search")
    expect(view).to_contain_text("Buy oats")
    tab.keyboard.type("heron\n")
    expect(view.locator(".hit p")).to_have_text(["I saw a heron", "The heron nests by the weir"])
    expect(view.locator("mark")).to_have_text(["heron", "heron"])


def region(view, name):
    return view.get_by_role("region", name=name)


def look_for(view, query):
    view.get_by_label("Query").fill(query)
    press(view, "Search")


def test_summaries_and_superseded_facts_are_found_and_follow_the_store(visit, ada, mock, clock):
    mock.script("OK.", "The user has moved to Porto.")
    ada.send("I moved to Porto")
    ada.working.compact()
    ada.facts.add("user", "lives in", "Porto")
    view = visit("Search")
    look_for(view, "Porto")
    expect(region(view, "Summaries").locator("mark")).to_have_text("Porto")
    fact = region(view, "Archival").locator(".hit", has_text="Porto")
    expect(fact).to_contain_text("Current")

    clock.advance(days=30)
    ada.facts.add("user", "lives in", "Lisbon")
    expect(fact).to_contain_text("Superseded")


@pytest.mark.slow
def test_one_day_is_found_in_the_agents_zone_and_back_keeps_the_search(tab, visit, ada):
    ada.update(timezone="Asia/Tokyo")
    times = {"eve": "04T23:59:59", "dawn": "05T00:00", "dusk": "05T23:59:59", "next": "06T00:00"}
    ada.recall.add(
        {"role": "user", "content": f"Heron {word}", "created_at": f"2020-03-{time}+09:00"}
        for word, time in times.items()
    )
    view = visit("Search")
    view.get_by_label("From").fill("2020-03-05")
    view.get_by_label("To", exact=True).fill("2020-03-04")
    press(view, "Search")
    expect(view.get_by_role("alert")).to_contain_text("Swap the dates")
    view.get_by_label("To", exact=True).fill("2020-03-05")
    press(view, "Search")
    expect(view.locator(".hit p")).to_have_text(["Heron dusk", "Heron dawn"])
    look_for(view, "dawn")
    view.locator(".hit", has=tab.locator("mark")).get_by_role("link", name="Show in Chat").click()
    expect(view.locator(".message[aria-current]")).to_contain_text("Heron dawn")
    expect(view).to_contain_text("Heron eve")

    tab.go_back()
    expect(view.get_by_label("Query")).to_have_value("dawn")
    expect(view.get_by_label("To", exact=True)).to_have_value("2020-03-05")
    expect(view.locator("mark")).to_have_text("dawn")


@pytest.mark.slow
def test_a_passage_says_what_led_to_it_and_opens_in_its_document(visit, ada, audit):
    steps = [f"## Step {n}\nTurn screw {n}." for n in range(30)]
    steps[20] = "## Cover\nThe guarantee runs ten years."
    ada.archival.upload("manual.md", "\n".join(["# Aqua 300", *steps]).encode())
    ada.archival.upload(
        "z.md", b"# Repairs\nThe leaking kitchen tap was repaired, it is an Aqua 300."
    )
    ada.archival.insert(f"The kitchen tap {MARKUP}")
    view = visit("Search")
    look_for(view, "What guarantee has the leaking kitchen tap that was repaired?")
    hit = view.locator(".hit", has_text="ten years")
    expect(hit).to_contain_text(re.compile("Reached from.*z.md.*by “Aqua 300”"))
    expect(view).to_contain_text("<script>")
    audit()
    hit.get_by_role("link", name="Show in its document").click()
    expect(view.locator(".passage[aria-current]")).to_contain_text("ten years")
    expect(view.locator(".passage[aria-current]")).to_be_in_viewport()


@pytest.mark.slow
def test_a_picture_opens_from_its_hit(tab, visit, ada):
    ada.update(describe_pictures=False)
    ada.send("My receipt", images=[picture()])
    press(visit("Search"), "Picture 1 of m1")
    expect(tab.get_by_role("dialog").get_by_role("img")).to_have_js_property("naturalWidth", 60)


@pytest.mark.slow
def test_a_slow_answer_is_overtaken_and_an_idle_page_does_not_search(tab, visit, link, ada):
    notes = [ada.archival.insert(f"Oats {n}") for n in range(11)]
    ada.archival.insert("A heron")
    view, searches = visit("Search"), []
    found = region(view, "Archival").locator(".hit p")
    expect(found).to_have_count(10)
    with link.stalled("query=heron", answers=True):
        with tab.expect_request(re.compile("archival.query=heron")):
            look_for(view, "heron")
        look_for(view, "oats")
    expect(region(view, "Archival").locator("mark")).to_have_text(["Oats"] * 10)
    press(region(view, "Archival"), "Next")
    expect(found).to_have_count(1)

    tab.on("request", lambda sent: "query=" in sent.url and searches.append(sent.url))
    for _ in range(4):
        tab.wait_for_event("response", lambda answer: "standing" in answer.url)
    assert searches == []
    for note in notes:
        ada.archival.delete(note.ref)
    expect(region(view, "Archival")).to_contain_text("Nothing found")


@pytest.mark.slow
def test_a_hit_with_many_outside_sources_shows_two_and_opens_the_rest(visit, tab, rt, ada):
    note = ada.archival.insert("The boiler is in the cellar.")
    with rt.components.db.write():
        ada.memory().find(note.ref).outside_sources = [f"file-{n}.md" for n in range(20)]
    view = visit("Search")
    expect(view.get_by_text("from file-")).to_have_count(2)
    view.get_by_role("button", name="and 18 more").click()
    expect(tab.get_by_role("dialog").get_by_text("from file-")).to_have_count(20)
