"""What bounded erasure, agents for further people and search by passage keep."""

from pagefault.foundation.migrations.second import (
    consolidation,
    erasure,
    jobs,
    passages,
    people,
    reminders,
    revisions,
)

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    consolidation.upgrade()
    people.upgrade()
    passages.upgrade()
    jobs.upgrade()
    revisions.upgrade()
    erasure.upgrade()
    reminders.upgrade()
