"""Add disabled accounts, password resets and the notes on invitations."""

import sqlalchemy as sa
from alembic import op
from sqlmodel.sql.sqltypes import AutoString, UTCDateTime

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("person", sa.Column("disabled_at", UTCDateTime(), nullable=True))
    op.add_column("invitation", sa.Column("note", AutoString(), nullable=False, server_default=""))
    op.create_table(
        "passwordreset",
        sa.Column("person_id", AutoString(), nullable=False),
        sa.Column("digest", AutoString(), nullable=False),
        sa.Column("expires_at", UTCDateTime(), nullable=False),
        sa.ForeignKeyConstraint(["person_id"], ["person.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("person_id"),
        sa.UniqueConstraint("digest"),
    )
