"""The agents that further people were given, each from a first one."""

from typing import Any

from sqlalchemy import UniqueConstraint
from sqlmodel import col, select
from sqlmodel.sql.expression import SelectOfScalar

from pagefault.foundation.declarations import (
    Name,
)
from pagefault.foundation.tables.columns import Table, belongs_to


class PersonRow(Table, table=True):
    __tablename__ = "person"
    __exported__ = True
    __table_args__ = (UniqueConstraint("first_id", "name"),)

    agent_id: int = belongs_to("agent", primary_key=True)
    first_id: int = belongs_to("agent", index=False)
    name: Name[str]
    """The agent's setting `person`, here so that it is indexed and unique."""


def further_agents(first_id: Any) -> SelectOfScalar[int]:
    """The ids of the agents that were made from this one."""
    theirs = select(PersonRow.agent_id).where(PersonRow.first_id == first_id)
    return theirs.order_by(col(PersonRow.agent_id))
