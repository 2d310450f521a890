"""Operators' better replies, as lessons. They come with a real person's words, so they need that person's consent."""

from sqlmodel import Session

from companion.lab.train.tuning_job import Lesson, Line
from companion.llm.messages import as_text
from companion.review import ratings, views
from companion.review.excerpt import FORGOTTEN, excerpt_of
from companion.store.review_tables import ReviewItem
from companion.store.tables import Conversation, Person


def better_replies(session: Session, system_prompt: str) -> list[Lesson]:
    """Needs a writing transaction, because each turn that is taken is logged as an export."""
    lessons, submitted = [], ratings.submitted(session)
    for rated in ratings.rated_turns(session):
        conversation = session.get_one(Conversation, rated.conversation_id)
        person = session.get_one(Person, conversation.person_id)
        replies = [each.better_reply.strip() for each in submitted[rated.turn.id] if each.better_reply.strip()]
        if not replies or not person.training_agreed_at or person.minor or conversation.off_record:
            continue
        excerpt = excerpt_of(session, rated.turn)
        # The reply may rest on a memory that the lesson would not show, and would then teach making one up.
        if excerpt.memories or any(each.text == FORGOTTEN for each in excerpt.context):
            continue
        views.log_view(session, session.get_one(ReviewItem, rated.turn.id), None, "export", with_verdicts=False)
        before = [Line(role="system", content=system_prompt)]
        before += [Line(role=each.role, content=as_text(each.text)) for each in excerpt.context]
        before += [Line(role="user", content=as_text(excerpt.message))]
        lessons += [[*before, Line(role="assistant", content=as_text(each), is_learnt=True)] for each in replies]
    return lessons
