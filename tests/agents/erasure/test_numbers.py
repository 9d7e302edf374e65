"""A number is erased however its digits are grouped."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pagefault.agents.erasure.matching import TextMatcher
from tests.support.traces import scripted


@pytest.mark.parametrize(
    ("asked", "going", "staying"),
    [
        ("4111 1111 1111 1111", ["4111111111111111", "4111-1111-1111-1111"], ["4111 1111 1112"]),
        ("482913", ["482 913", "48-29-13", "482,913", "482\u202f913"], ["48, 29, 13", "1482 9130"]),
        ("+1 (415) 555-0123", ["14155550123", "+1.415.555.0123"], ["415 555 0124"]),
        ("GB29NWBK60161331926819", ["gb29 nwbk 6016 1331 9268 19"], ["GB29 NWBK"]),
        ("earns 85,000 a year", ["earns 85000 a year", "earns 85.000 a year"], ["85000"]),
        ("1250", ["1,250", "12 50"], ["12.50", "11,250", "12500"]),
        ("12.50", ["12.50"], ["1250"]),
        ("10.0.1.12", ["10.0.1.12"], ["10.0.11.2"]),
    ],
)
def test_a_number_matches_however_its_digits_are_grouped(rt, asked, going, staying):
    ada, _ = scripted(rt)
    ada.archival.insert("; ".join([*going, *staying]))
    ada.forget(asked)
    assert ada.archival.items()[0].text.split("; ") == ["[erased]"] * len(going) + staying


@given(st.text("0123456789", min_size=6, max_size=20), st.data())
def test_any_two_groupings_of_a_long_number_match(digits, data):
    def grouped(gaps):
        return digits[0] + "".join(data.draw(st.sampled_from(gaps)) + d for d in digits[1:])

    written = grouped(["", "", " ", "-", ".", "\n", "\\n", "%20", " - "])
    assert TextMatcher(grouped(["", "", " ", "-"])).erase(f"It is {written}!") == "It is [erased]!"
