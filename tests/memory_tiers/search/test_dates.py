from datetime import date

import pytest

from pagefault.memory_tiers.search.query import find_periods


@pytest.mark.parametrize(
    ("query", "periods"),
    [
        ("last\N{NO-BREAK SPACE}March", ["03-01 04-01"]),
        ("9  March\n2026", ["03-09 03-10"]),
        ("errors at 2026-03-09T14:00:05Z", ["03-09 03-10"]),
        ("orders, last 3 days", ["12-23 12-27"]),
        ("from 3 March 2026 to 9 June 2026", ["03-03 06-10"]),
        ("between 3 March 2026 and 9 June 2026", ["03-03 06-10"]),
        ("news from Sam on 3 March 2026 and 9 June 2026", ["03-03 03-04", "06-09 06-10"]),
    ],
)
def test_the_days_of_a_query_are_read_as_people_type_them(query, periods):
    found, _ = find_periods(query, date(2026, 12, 26))
    assert [f"{first:%m-%d} {end:%m-%d}" for first, end in found] == periods


def latest(query):
    found, _ = find_periods(query, date(2026, 12, 30))
    return found and " ".join(map(str, found[-1]))


SAME_DAYS = {
    "2026-12-29 2026-12-30": "Was habe ich gestern gekocht?|Qu'ai-je fait hier ?|¿Qué hice ayer?"
    "|O que fiz ontem?|Cosa ho fatto ieri?|Wat deed ik gisteren?|Что я делал вчера?"
    "|我昨天做了什么|昨日何を食べた",
    "2026-12-21 2026-12-28": "letzte Woche|la semaine derniere|la semana pasada|na semana passada"
    "|la settimana scorsa|vorige week|на прошлой неделе|上周|先週",
    "2026-12-27 2026-12-28": "vor drei Tagen|il y a trois jours|hace tres días|há 3 dias"
    "|tre giorni fa|drie dagen geleden|три дня назад|三天前|3日前|last Sunday|上周日",
    "2023-05-08 2023-05-09": "am 8. Mai 2023|le 8 mai 2023|el 8 de mayo de 2023|8 de maio de 2023"
    "|l'8 maggio 2023|op 8 mei 2023|8 мая 2023 года|２０２３年５月８日|the 8th of May, 2023",
    "1900-01-01 2026-03-01": "Before March|vor März|avant mars|antes de marzo|antes de março"
    "|prima di marzo|voor maart|до марта|三月以前|3月より前",
    "2026-06-01 9000-01-01": "since the summer|seit dem Sommer|depuis l'été|desde el verano"
    "|desde o verão|dall'estate|sinds de zomer|с лета|夏天以来|夏から",
    "2026-05-01 2026-08-01": "between May and July|zwischen Mai und Juli|de mai à juillet"
    "|entre mayo y julio|entre maio e julho|tra maggio e luglio|tussen mei en juli"
    "|с мая по июль|从五月到七月|5月から7月まで",
    "2022-11-01 2023-03-01": "between November and February 2023",
    "2023-07-27 2023-08-04": "the week before August 3, 2023",
    "2023-08-25 2023-09-01": "the last week of August 2023",
}


@pytest.mark.parametrize("days", SAME_DAYS)
def test_the_same_days_are_read_in_each_language(days):
    queries = SAME_DAYS[days].split("|")
    assert {query: latest(query) for query in queries} == dict.fromkeys(queries, days)


def test_ordinary_words_and_numbers_are_not_dates():
    texts = (
        "a budget of 2000|up from 1999 dollars|between 1950 and 2050 euros|in 2048 bits|"
        "May I sit?|this may help|step 5 may fail|we march on|I sat in the sun|"
        "a second opinion|I'm 25. May I ask?|it will mar the finish|"
        "die Katze ist an der Tür|Ich bin hier|Guten Morgen|version 1.2.2024|"
        "Python 3.11.4|it costs $2023 or 12.05|in 2000 words|INV-2024-03-05|"
        "in estate planning|a bug in Spring Boot|life on Mars|every Monday|"
        "a foto de Marco|no Rio de Janeiro|en el mar|ça a été dur|a good day|一周三次|名前は？"
    )
    assert [text for text in texts.split("|") if latest(text)] == []


@pytest.mark.parametrize(
    ("query", "day", "other_days"),
    [
        ("Was habe ich gestern gekocht?", "12-29", ["04-20", "12-20"]),
        ("What did I cook before March?", "02-10", ["04-20", "12-20"]),
        ("What did I cook since the summer?", "10-02", ["02-10", "04-20"]),
        ("What did I cook between May and July?", "06-15", ["02-10", "12-20"]),
    ],
)
def test_a_search_puts_first_the_days_that_it_names(clock, ada, query, day, other_days):
    clock.set("2026-12-30T12:00Z")
    said = dict.fromkeys(other_days, "Gekocht, I cooked, I cook") | {day: "Gekocht, I cooked soup"}
    ada.recall.add(
        {"role": "user", "content": f"{said[each]} {n}", "created_at": f"2026-{each}"}
        for n, each in enumerate(said)
    )
    assert f"{ada.recall.search(query)[0].created_at:%m-%d}" == day
