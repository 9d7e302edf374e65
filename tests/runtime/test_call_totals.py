"""The running totals that a store-wide cap reads are the sum of the ledger."""

import sqlite3
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import astuple
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pagefault import Runtime, Usage
from pagefault.foundation import migrations
from pagefault.runtime.spending.ledger import ANSWERED, UNCONFIRMED, Charge
from pagefault.runtime.spending.prices import Cap
from pagefault.testing import ScriptedModel
from pagefault.transfer.to_postgresql import move

ZONES = ["UTC", "Asia/Kathmandu", "America/St_Johns", "Australia/Lord_Howe", "Pacific/Kiritimati"]
# A month ends here, and Lord Howe's clocks go back half an hour four days later.
EVE = datetime(2026, 3, 31, tzinfo=UTC)
MIDNIGHTS = [
    Cap(None, "daily_tokens", 0, zone).period(EVE + timedelta(days))[1]
    for zone in ZONES
    for days in (-1, 0, 4)
]
moments = st.builds(
    lambda midnight, off: midnight + timedelta(microseconds=off),
    st.sampled_from(MIDNIGHTS),
    st.sampled_from([-1, 0]) | st.integers(-(10**11), 10**11),
)
usages = st.builds(
    Usage, st.sampled_from([0, 1, 8_000, 8_001, 2 * 10**9]), *[st.integers(0, 999)] * 3
)
calls = st.tuples(
    st.sampled_from([("a/x", None, None), ("a/x", None, "1h"), ("b/y", "http://b", None)]),
    moments,
    st.lists(usages, min_size=1, max_size=3),
)


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, home, clock):
    url = request.getfixturevalue("postgres_url") if request.param == "postgresql" else None
    with Runtime(home, embedder="none", database_url=url, clock=clock) as rt:
        yield rt


def run(rt, sql):
    with rt.components.db.write() as session:
        session.connection().exec_driver_sql(sql)


def as_priced(sums):
    return Counter(
        (c.model, c.server, c.cache_ttl, c.when.date(), c.count, astuple(c.usage)) for c in sums
    )


def assert_totals_match(ledger, now):
    for zone in ZONES:
        for name in ("daily_tokens", "monthly_tokens"):
            period = Cap(None, name, 0, zone).period(now)
            summed = (each for _, each in ledger.totals(None, *period))
            assert as_priced(ledger.store_totals(*period)) == as_priced(summed)


@settings(max_examples=12, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(calls, min_size=3, max_size=12))
def test_the_totals_are_the_sum_of_the_ledger_in_every_zone(store, made):
    ledger = store.components.ledger
    for (model, server, ttl), when, (most, *settled) in made:
        charge = Charge(None, "reply", cache_ttl=ttl)
        id = ledger.record(charge, model, most, UNCONFIRMED, server, when)
        for usage in settled:
            ledger.settle(id, usage, ANSWERED)
    assert_totals_match(ledger, when)
    run(store, f"DELETE FROM model_call WHERE id < {id - 3}")
    assert_totals_match(ledger, when)


def test_a_cap_on_the_store_does_not_read_the_ledger(store):
    ada = store.create_agent("ada", model=ScriptedModel())
    store.components.ledger.record(Charge(ada.row_id, "reply"), "a/x", Usage(7, 2))
    store.spending.set_caps(monthly_tokens=10**6, timezone="Asia/Kathmandu")
    ada.delete()  # Which rewrites a SQLite store.
    store.components.ledger.record(Charge(None, "reply"), "a/x", Usage(1))
    run(store, "ALTER TABLE model_call RENAME TO elsewhere")
    assert store.spending.caps()[0].used == 10


def test_a_call_does_not_wait_for_another_that_has_yet_to_commit(home, postgres_url):
    with Runtime(home, embedder="none", database_url=postgres_url) as rt:
        ledger = rt.components.ledger

        def record():
            return ledger.record(Charge(None, "reply"), "a/x", Usage(5), UNCONFIRMED, when=EVE)

        first = record()
        with ThreadPoolExecutor(1) as pool, rt.components.db.write_in():
            record()
            pool.submit(record).result(20)
            pool.submit(ledger.settle, first, Usage(1), ANSWERED).result(20)
        (total,) = ledger.store_totals(EVE, EVE + timedelta(1))
        assert (total.count, total.tokens) == (3, 11)


@pytest.mark.slow
def test_an_older_store_gets_its_totals_and_takes_them_to_postgresql(home, postgres_url):
    home.mkdir(exist_ok=True)
    engine = sa.create_engine(f"sqlite:///{home / 'pagefault.db'}", poolclass=sa.NullPool)
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(migrations._FOLDER))
        command.upgrade(config, "0003")
    with closing(sqlite3.connect(home / "pagefault.db")) as old, old:
        old.executemany(
            "INSERT INTO model_call (purpose, model, input_tokens, output_tokens, cached_tokens,"
            " cache_write_tokens, created_at) VALUES ('reply', 'a/x', 7, 2, 0, 0, ?)",
            [[f"2026-03-31 {hour:02}:14:59.999999"] for hour in range(24)],
        )
    with Runtime(home, embedder="none", database_url="") as rt:
        assert_totals_match(rt.components.ledger, EVE)
    move(home, postgres_url)
    with Runtime(home / "other", embedder="none", database_url=postgres_url) as rt:
        rt.components.ledger.record(Charge(None, "reply"), "a/x", Usage(1), when=EVE)
        assert_totals_match(rt.components.ledger, EVE)
        assert rt.components.ledger.store_totals(EVE, EVE + timedelta(1))[0].tokens == 24 * 9 + 1
