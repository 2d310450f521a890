"""Add what several processes need in order to share one database."""

import sqlalchemy as sa
from alembic import op
from sqlmodel.sql.sqltypes import AutoString, UTCDateTime

revision = "0005"
down_revision = "0004"


def _texts(*names: str, nullable: bool = False) -> list[sa.Column[str]]:
    return [sa.Column(name, AutoString(), nullable=nullable) for name in names]


def _part_of(table: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint([f"{table}_id"], [f"{table}.id"], ondelete="CASCADE")


def upgrade() -> None:
    op.create_table(
        "claim",
        *_texts("id", "person_id", "conversation_id", "message_id"),
        *(sa.Column(name, sa.Integer(), nullable=False) for name in ("process", "place", "arrival")),
        *_texts("wish", nullable=True),
        _part_of("person"),
        _part_of("conversation"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "limituse",
        *_texts("id", "key"),
        sa.Column("expires_at", UTCDateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "memo", *_texts("person_id", "name", "value"), _part_of("person"), sa.PrimaryKeyConstraint("person_id", "name")
    )
    op.create_table(
        "errand",
        *_texts("id", "person_id", "request"),
        sa.Column("process", sa.Integer(), nullable=False),
        sa.Column("is_taken", sa.Boolean(), nullable=False),
        *_texts("answer", nullable=True),
        sa.Column("created_at", UTCDateTime(), nullable=False),
        _part_of("person"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "sharedfile",
        *_texts("folder", "path"),
        *_texts("digest", nullable=True),
        sa.Column("content", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("folder", "path"),
    )
    indexed = {
        "claim": ("process", "person_id", "conversation_id"),
        "limituse": ("key", "expires_at"),
        "errand": ("process", "person_id"),
    }
    for table, columns in indexed.items():
        for column in columns:
            op.create_index(f"ix_{table}_{column}", table, [column])
