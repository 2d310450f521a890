"""What the processes on one PostgreSQL know of each other. On SQLite these tables stay empty."""

from datetime import datetime

from sqlmodel import Field, SQLModel

from companion.store.tables import new_id, now, part_of


class Claim(SQLModel, table=True):
    """A process means to answer this message. It counts only while that process is present."""

    id: str = Field(primary_key=True)
    process: int = Field(index=True)
    person_id: str = part_of("person.id")
    conversation_id: str = part_of("conversation.id")
    message_id: str
    # A conversation's line goes by place, then arrival. Claims on one message share a place.
    place: int
    arrival: int
    # `stop` or `abandon`, if another process has asked for that.
    wish: str | None = None


class LimitUse(SQLModel, table=True):
    """One use that counts against a rate limit. The key is a hash, since it may stand for a name or an address."""

    id: str = Field(default_factory=new_id, primary_key=True)
    key: str = Field(index=True)
    expires_at: datetime = Field(index=True)


class Memo(SQLModel, table=True):
    """An id that the next request needs, whichever process gets it."""

    person_id: str = part_of("person.id", primary_key=True)
    name: str = Field(primary_key=True)
    value: str


class Errand(SQLModel, table=True):
    """A studio request for the process that has the developer's sandbox. It is deleted once its answer is read."""

    id: str = Field(default_factory=new_id, primary_key=True)
    process: int = Field(index=True)
    person_id: str = part_of("person.id")
    request: str
    is_taken: bool = False
    answer: str | None = None
    created_at: datetime = Field(default_factory=now)


class SharedFile(SQLModel, table=True):
    """A file that every data folder should have. With no content, it has been deleted."""

    folder: str = Field(primary_key=True)
    path: str = Field(primary_key=True)
    digest: str | None
    content: bytes | None
