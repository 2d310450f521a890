"""Add the receipts of messages from other front ends."""

import sqlalchemy as sa
from alembic import op
from sqlmodel.sql.sqltypes import AutoString

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    columns = ("person_id", "digest", "client_id")
    op.create_table(
        "receipt",
        *(sa.Column(name, AutoString(), nullable=False) for name in columns),
        sa.ForeignKeyConstraint(["person_id"], ["person.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint(*columns),
    )
