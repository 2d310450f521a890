"""What puts a turn in the review queue."""

from sqlmodel import Session

from companion.store.tables import Message, Turn


def take_in(session: Session, turn: Turn, message: Message) -> None:
    """Called once for each new turn, in the transaction that stores it."""


def note_verdicts(session: Session, turn: Turn) -> None:
    """Called when a stored turn's audit, second opinion, reasons or urgency has changed."""
