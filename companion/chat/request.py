"""A message as it arrives, and the same message once its reply is planned."""

from dataclasses import dataclass

from companion.analysis.analyser import MessageAnalysis
from companion.analysis.labels import Wish
from companion.chat.context import ConversationContext
from companion.chat.planner import Plan
from companion.chat.prompt import Prompt
from companion.chat.together import Together
from companion.llm.guidance import Guidance
from companion.memory.continuity import FollowUp
from companion.personas.library import Persona
from companion.store.tables import Message, Person


@dataclass(frozen=True, slots=True)
class ChatRequest:
    """A message that someone has sent, with what their client says about it."""

    person: Person
    client_id: str
    text: str
    conversation: str | None = None
    # An id, or from developers' tools a draft that is used as it is. None keeps the conversation's.
    persona: str | Persona | None = None
    off_record: bool = False
    # What the page and the browser say, for when the person has not.
    language: str = "en"
    region: str | None = None
    time_zone: str | None = None
    seed: int | None = None
    # Made with a button of the client's. It is never kept as a lasting wish.
    wish: Wish | None = None
    # The id of the conversation's last message, if this one is to take its place.
    replaces: str | None = None
    # A front end asks for another reply to a message that was answered.
    is_regenerated: bool = False
    # Names the socket that it came on. With none, as over HTTP, it always gets a reply of its own.
    connection: str | None = None


@dataclass(frozen=True, slots=True)
class PlannedTurn:
    """All that is known of a turn before memory is searched and the model is asked."""

    request: ChatRequest
    # The last of the messages that are answered together. The analysis is of them all.
    message: Message
    together: Together
    analysis: MessageAnalysis
    context: ConversationContext
    plan: Plan
    # Something from an earlier conversation that this reply asks about.
    follow_up: FollowUp | None
    persona: Persona
    prompt: Prompt
    is_minor: bool
    guidance: Guidance
