"""Add what the review console keeps, and bring the turns that exist into its queue and plots."""

from collections import Counter, defaultdict
from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlmodel.sql.sqltypes import AutoString, UTCDateTime

revision = "0002"
down_revision = "0001"

_BATCH = 1000


def _required(type: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, type, nullable=False) for name in names]


def _part_of(column: str, parent: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint([column], [parent], ondelete="CASCADE")


def upgrade() -> None:
    op.add_column("person", sa.Column("review_samples", sa.Boolean(), nullable=True))
    op.add_column("turn", sa.Column("second_opinion", sa.JSON(), nullable=True))
    op.add_column("turn", sa.Column("flagged_at", UTCDateTime(), nullable=True))
    op.add_column("turn", sa.Column("tallied", sa.JSON(), nullable=True))
    board = op.create_table(
        "reviewboard",
        *_required(sa.Integer(), "id", "revision"),
        *_required(sa.Float(), "sample_rate"),
        *_required(sa.Boolean(), "has_judge"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.bulk_insert(board, [{"id": 1, "revision": 0, "sample_rate": 0.05, "has_judge": False}])
    items = op.create_table(
        "reviewitem",
        *_required(AutoString(), "turn_id", "person_id", "persona", "model"),
        *_required(UTCDateTime(), "created_at"),
        *_required(sa.Integer(), "urgency", "revision", "edition"),
        *_required(sa.JSON(), "reasons", "open_reasons"),
        *_required(sa.Boolean(), "safety", "flagged", "sampled", "unjudged", "rated", "disputed"),
        sa.Column("resolved_by", AutoString(), nullable=True),
        sa.PrimaryKeyConstraint("turn_id"),
        _part_of("turn_id", "turn.id"),
        _part_of("person_id", "person.id"),
        sa.Index("ix_reviewitem_person_id", "person_id"),
        sa.Index("ix_reviewitem_resolved_by_urgency_created_at", "resolved_by", "urgency", "created_at"),
    )
    op.create_table(
        "rating",
        *_required(AutoString(), "turn_id", "operator_id", "stage"),
        *_required(sa.JSON(), "scores", "blind_scores"),
        *_required(UTCDateTime(), "updated_at"),
        *_required(AutoString(), "note", "better_reply"),
        sa.PrimaryKeyConstraint("turn_id", "operator_id"),
        _part_of("turn_id", "reviewitem.turn_id"),
        sa.Index("ix_rating_operator_id", "operator_id"),
    )
    op.create_table(
        "reviewview",
        *_required(sa.Integer(), "id"),
        *_required(AutoString(), "turn_id", "pseudonym", "way"),
        sa.Column("operator_id", AutoString(), nullable=True),
        *_required(sa.Boolean(), "with_verdicts"),
        *_required(UTCDateTime(), "created_at"),
        sa.PrimaryKeyConstraint("id"),
        sa.Index("ix_reviewview_turn_id_operator_id", "turn_id", "operator_id"),
        sqlite_autoincrement=True,
    )
    tallies = op.create_table(
        "tally",
        *_required(sa.Date(), "day"),
        *_required(AutoString(), "persona", "persona_version", "model"),
        *_required(sa.JSON(), "counts"),
        sa.PrimaryKeyConstraint("day", "persona", "persona_version", "model"),
    )
    _backfill(items, tallies)


# The rest reads turns as revision 0001 stored them, so it must not follow the application's code as that changes.


def _backfill(items: sa.Table, tallies: sa.Table) -> None:
    connection = op.get_bind()
    turn = sa.table(
        "turn",
        *map(sa.column, ("id", "message_id", "persona", "persona_version", "model", "urgency")),
        *(sa.column(name, sa.JSON()) for name in ("audit", "dropped", "reasons", "tallied")),
        sa.column("created_at", UTCDateTime()),
    )
    message = sa.table("message", *map(sa.column, ("id", "person_id", "client_id")))
    written_here = (
        sa.select(turn, message.c.person_id)
        .join(message, message.c.id == turn.c.message_id)
        .where((turn.c.urgency > 0) | (sa.func.substr(sa.func.coalesce(message.c.client_id, ""), 1, 7) != "import:"))
        .order_by(turn.c.id)
        .limit(_BATCH)
    )
    totals: dict[tuple[Any, ...], Counter[str]] = defaultdict(Counter)
    last = ""
    while rows := connection.execute(written_here.where(turn.c.id > last)).all():
        last, counted = rows[-1].id, [{"turn": row.id, "tallied": _counts(row)} for row in rows]
        connection.execute(turn.update().where(turn.c.id == sa.bindparam("turn")), counted)
        for row, each in zip(rows, counted, strict=True):
            totals[row.created_at.date(), row.persona, row.persona_version, row.model].update(each["tallied"])
        op.bulk_insert(items, [_item(row) for row in rows if row.urgency])
    names = ("day", "persona", "persona_version", "model", "counts")
    op.bulk_insert(tallies, [dict(zip(names, (*key, counts), strict=True)) for key, counts in totals.items()])


def _counts(row: Any) -> dict[str, int]:
    outcomes = {point: verdict["outcome"] for point, verdict in row.audit["points"].items()}
    holds = {
        "turns": True,
        "gate_drops": row.dropped,
        "fallbacks": {"fallback", "prepared_words"} & set(row.reasons),
        "risk_alarms": "crisis" in row.reasons,
        "harms": row.audit["harms"],
        **{f"{outcome}:{point}": outcome in ("pass", "fail") for point, outcome in outcomes.items()},
    }
    return {name: 1 for name, is_so in holds.items() if is_so}


def _item(row: Any) -> dict[str, Any]:
    open_reasons = [reason for reason in row.reasons if reason not in row.audit["points"]]
    return {
        **{name: getattr(row, name) for name in ("person_id", "persona", "model", "created_at", "urgency", "reasons")},
        **dict.fromkeys(("flagged", "sampled", "rated", "disputed"), False),
        "turn_id": row.id,
        "open_reasons": open_reasons,
        "safety": bool(set(open_reasons) - {"fallback"}),
        "unjudged": any(verdict["outcome"] == "unjudged" for verdict in row.audit["points"].values()),
        "revision": 0,
        "edition": 0,
    }
