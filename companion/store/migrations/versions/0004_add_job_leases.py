"""Add what many processes on PostgreSQL need: job leases, split tallies, full-text search and a name in Chroma."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import TSVECTOR
from sqlmodel.sql.sqltypes import AutoString, UTCDateTime

revision = "0004"
down_revision = "0003"

_SERIALS = {"job": "id", "message": "number", "reviewview": "id"}
_COUNTERS = {"posting": "message_number", "summary": "until", "reviewboard": "revision", "reviewitem": "revision"}


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        _match_sqlite()
    op.add_column("job", sa.Column("leased_by", AutoString(), nullable=True))
    op.add_column("job", sa.Column("leased_until", UTCDateTime(), nullable=True))
    op.create_index("ix_job_kind_due_at", "job", ["kind", "due_at"])
    op.create_index("ix_job_kind_leased_until", "job", ["kind", "leased_until"])
    op.add_column("tally", sa.Column("shard", sa.Integer(), nullable=False, server_default="0"))
    with op.batch_alter_table("tally") as tally:
        tally.drop_constraint("pk_tally", type_="primary")
        tally.create_primary_key("pk_tally", ["day", "persona", "persona_version", "model", "shard"])
    op.create_table(
        "wordvector",
        sa.Column("message_number", sa.Integer().with_variant(sa.BigInteger(), "postgresql"), nullable=False),
        sa.Column("terms", sa.Text().with_variant(TSVECTOR(), "postgresql"), nullable=False),
        sa.Column("length", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("message_number"),
        sa.ForeignKeyConstraint(["message_number"], ["message.number"], ondelete="CASCADE"),
        sa.Index("ix_wordvector_terms", "terms", postgresql_using="gin", postgresql_with={"fastupdate": "off"}),
    )
    op.create_table(
        "vectorhome",
        sa.Column("place", AutoString(), nullable=False),
        sa.Column("collection", AutoString(), nullable=False),
        sa.PrimaryKeyConstraint("place"),
    )


def _match_sqlite() -> None:
    """There every integer has 64 bits, and text sorts by its bytes."""
    for table, column in (_SERIALS | _COUNTERS).items():
        op.alter_column(table, column, type_=sa.BigInteger())
    for table, column in _SERIALS.items():
        op.execute(f"ALTER SEQUENCE {table}_{column}_seq AS bigint")
    op.alter_column("message", "client_id", type_=sa.String(collation="C"))
