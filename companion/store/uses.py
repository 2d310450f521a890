"""Sliding-window limits that hold across the processes on one PostgreSQL."""

import hashlib
import math
from datetime import timedelta

from sqlmodel import Session, col, delete, select

from companion.store import peers
from companion.store.shared_tables import LimitUse
from companion.store.tables import now


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:32]


def take(session: Session, key: str, most: int, seconds: float) -> int:
    """Count a use and return 0, or count none and return the seconds until one is allowed."""
    peers.lock(session, f"limit {key}")
    moment = now()
    counted = select(LimitUse.expires_at).where(LimitUse.key == _digest(key), LimitUse.expires_at > moment)
    if frees_at := session.exec(counted.order_by(col(LimitUse.expires_at).desc()).offset(most - 1).limit(1)).first():
        return math.ceil((frees_at - moment).total_seconds())
    session.add(LimitUse(key=_digest(key), expires_at=moment + timedelta(seconds=seconds)))
    return 0


def give_back(session: Session, key: str) -> None:
    peers.lock(session, f"limit {key}")
    newest = select(LimitUse.id).where(LimitUse.key == _digest(key)).order_by(col(LimitUse.expires_at).desc()).limit(1)
    session.exec(delete(LimitUse).where(col(LimitUse.id).in_(newest)))


def drop_expired(session: Session) -> None:
    session.exec(delete(LimitUse).where(col(LimitUse.expires_at) <= now()))
