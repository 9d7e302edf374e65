"""What bounded erasure, agents for further people and search by passage keep."""

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    pass
