from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pagefault import PagefaultError
from pagefault.foundation import dates

TODAY = date(2026, 12, 30)
NOW = datetime(2026, 12, 30, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("phrase", "behind", "ahead"),
    [
        ("in March", "2026-03-01", "2027-03-01"),
        ("from January", "2026-01-01", "2027-01-01"),
        ("on Monday", "2026-12-28", "2027-01-04"),
        ("on Wednesday", "2026-12-23", "2027-01-06"),
        ("next month", "2027-01-01", "2027-01-01"),
        ("just before Christmas", "2026-12-20", "2027-12-20"),
        ("29 February", "2024-02-29", "2028-02-29"),
        ("we met at Easter, I think", "2026-04-05", "2027-03-28"),
    ],
)
def test_a_phrase_leans_to_the_past_or_the_future_as_asked(phrase, behind, ahead):
    starts = [str(dates.days_of(phrase, TODAY, ahead=lean)[0]) for lean in (False, True)]
    assert starts == [behind, ahead]


@given(st.dates(date(1950, 1, 1), date(2099, 1, 1)))
def test_a_day_is_the_same_in_every_spelling(day):
    spellings = (
        f"{day}",
        f"{day.day} {day:%B %Y}",
        f"{day:%a, %b} {day.day}, {day.year}",
        f"{day.year}年{day.month}月{day.day}日",
    )
    start = datetime(day.year, day.month, day.day, tzinfo=UTC)
    for spelling in spellings:
        assert dates.period(spelling, UTC, NOW) == (start, start + timedelta(1))
        assert dates.days_of(f"What did I do on {spelling}?", TODAY) == (day, day + timedelta(1))


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("05.03.2024", "5 March or 3 May"),
        ("3/4/24", "3 April or 4 March"),
        ("23-05-08", "begin or end with its year"),
        ("8 May 2023 9:00 IST", "several time zones"),
        ("30 February 2023", "no such day"),
    ],
)
def test_an_unclear_value_is_refused_with_the_cause(ada, value, cause):
    with pytest.raises(PagefaultError, match=cause):
        ada.recall.search("race", after=value)


WORDS = (
    "in before since between and to of the last next this every other ago at end mid- first "
    "week weekend month year days hours May Feb Monday summer Christmas tomorrow evening pm "
    "0 3 29 31 99 999 5th 2023 0001 9999 24:00 7:61 2023-02-30 9999-12-31 1.2.2024 ² İ , . - "
    "vor seit hace il y a через 前 月 3月 年 上 周 点 から"
)


@settings(max_examples=300, derandomize=True)
@given(st.lists(st.sampled_from(WORDS.split()), max_size=6).map(" ".join))
def test_any_words_are_a_date_or_a_clear_refusal(text):
    if days := dates.days_of(text, TODAY):
        assert days[0] < days[1]
    for read in (dates.moment, dates.upcoming):
        try:
            assert read(text, UTC, NOW).tzinfo
        except PagefaultError as refusal:
            assert "Write it like" in str(refusal)
