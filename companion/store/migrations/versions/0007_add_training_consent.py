"""Add the time at which a person agreed to training."""

import sqlalchemy as sa
from alembic import op
from sqlmodel.sql.sqltypes import UTCDateTime

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("person", sa.Column("training_agreed_at", UTCDateTime(), nullable=True))
