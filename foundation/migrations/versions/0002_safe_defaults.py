"""What bounded erasure, agents for further people and search by passage keep."""

from alembic import op

from pagefault.foundation.migrations.first.columns import INT, JSON, TIME, optional
from pagefault.foundation.migrations.second import erasure, jobs, passages, people

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("consolidation", optional("tidied_at", TIME))
    op.add_column("revision", optional("undoes", INT))
    people.upgrade()
    passages.upgrade()
    jobs.upgrade()
    erasure.upgrade()
    op.add_column("job", optional("outside_sources", JSON))
