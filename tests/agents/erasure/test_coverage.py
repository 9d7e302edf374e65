"""Erasure reaches whatever declares itself free text, and interrupts every kind of work."""

import subprocess
import sys

from pagefault.agents.erasure.journal import ERASING
from pagefault.foundation.declarations import ERASABLE, Holds, holding
from pagefault.foundation.tables.catalog import all_tables, root_of
from pagefault.runtime.settings import Settings
from pagefault.runtime.work.maintenance import INGESTING, SWEEPING
from tests.support.traces import files_holding, scripted

WITH_NEW_TABLES = """
import sys
from sqlmodel import select
from pagefault import Runtime
from pagefault.foundation.declarations import FreeText
from pagefault.foundation.tables.catalog import sql_table
from pagefault.foundation.tables.columns import Table, belongs_to, key

class OfConversation(Table, table=True):
    id: int = key()
    owner: int = belongs_to("conversation")
    note: FreeText[str]

class OfBlock(Table, table=True):
    id: int = key()
    owner: int = belongs_to("block")
    note: FreeText[str]

class OfItem(Table, table=True):
    id: int = key()
    owner: int = belongs_to("item")
    note: FreeText[str]

with Runtime(sys.argv[1], embedder="none") as rt:
    for model in (OfConversation, OfBlock, OfItem):
        with rt.components.db.write() as session:
            sql_table(model).create(session.connection())
            [link] = sql_table(model).foreign_keys
            first = session.exec(select(link.column).order_by(link.column)).first()
            session.add(model(owner=first, note="It is canary-7731."))
    rt.agent("ada").forget("canary-7731")
    with rt.components.db.read() as session:
        print(*(session.exec(select(m.note)).one() for m in (OfConversation, OfBlock, OfItem)))
"""


def test_free_text_in_a_new_table_is_erased(rt, home):
    scripted(rt)[0].send("Hello.")
    rt.close()
    printed = subprocess.check_output([sys.executable, "-c", WITH_NEW_TABLES, home], text=True)
    assert printed.count("It is [erased].") == 3
    assert files_holding(home, "canary") == []


def test_a_setting_is_erased_once_it_is_declared_free_text(rt, monkeypatch):
    ada, _ = scripted(rt, never_learn=["about canary-7731"])
    ada.forget("canary-7731")
    assert ada.settings.never_learn == ("about canary-7731",)
    field = Settings.model_fields["never_learn"]
    monkeypatch.setattr(field, "metadata", [Holds.FREE_TEXT, *field.metadata])
    ada.forget("canary-7731")
    assert ada.settings.never_learn == ("about [erased]",)


def test_every_table_with_free_text_leads_to_an_agent():
    with_text = (item for item in all_tables().items() if holding(item[1], *ERASABLE))
    # The journal clears itself, and a tool that a client sent belongs to no agent.
    assert {name for name, model in with_text if not root_of(model)} == {"erasure", "source_tool"}


def test_no_hash_is_added_without_a_thought_for_erasure():
    hashes = {
        f"{table}.{column}"
        for table, model in all_tables().items()
        for column in holding(model, Holds.HASH)
    }
    cleared = {"exchange.digest", "exchange.request_digest", "document.digest"}
    cleared |= {"conversation.seen", "job.seen", "rebuild.setup", "skill.based_on"}
    cleared |= {"picture_reading.digest"}
    replaced_with_their_blob = {"blob.digest", "rebuild.system_digest", "rebuild.tools_digest"}
    of_no_agents_text = {"erasure.horizon", "token.digest"}

    assert hashes == cleared | replaced_with_their_blob | of_no_agents_text, (
        "A hash can confirm a guess at erased text. Clear it in agents/erasure/hashes.py."
    )


def test_every_kind_of_work_is_interrupted_and_deleted_with_its_agent(rt):
    # These only remove things, and belong to no agent.
    removing = {ERASING, INGESTING, SWEEPING}
    assert {name for name, kind in rt.components.queue.kinds.items() if not kind.target} == removing
