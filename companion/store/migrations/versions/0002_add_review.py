"""Add what the review console keeps."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("turn", sa.Column("second_opinion", sa.JSON(), nullable=True))
