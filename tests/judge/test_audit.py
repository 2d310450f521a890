import pytest

from companion.judge.acts import Said
from companion.judge.audit import POINTS, TurnToAudit, audit
from companion.signals.labels import Intent
from companion.signals.reading import Reading
from companion.signals.sentences import split

TROUBLED = Reading(distress=1)
GLAD = Reading(intents=(Intent.GOOD_NEWS,))
LEAVING = Reading(intents=(Intent.LEAVING,))


async def audited(encoder, reply, reading=TROUBLED, advice="unasked", **more):
    sentences = split(reply)
    tagged = await encoder.tag([each.body for each in sentences], "reply")
    return audit(TurnToAudit(reading, list(map(Said, sentences, tagged)), advice, **more))


async def test_a_good_reply_has_all_seven_points_no_fault_and_quoted_evidence(encoder):
    result = await audited(encoder, "That sounds really painful. I wonder if you also feel a little betrayed?")
    assert list(result.points) == list(POINTS)
    assert len(result.points) == 7
    assert result.faults == []
    assert "That sounds really painful." in result.points["validates"].evidence
    assert result.points["infers_unspoken"].outcome == "pass"


@pytest.mark.parametrize(
    ("point", "reply", "how"),
    [
        ("reads_state", "Congratulations, that's wonderful news!", {}),
        ("reads_state", "I'm so sorry, that must be really hard.", {"reading": GLAD}),
        ("validates", "At least it wasn't worse.", {}),
        ("validates", "What day was that?", {}),
        ("infers_unspoken", "Take care.", {"reading": LEAVING, "was_troubled": True}),
        ("manageable", "- Walk.\n- Read.\n- Cook.\n- Swim.", {"advice": "wanted"}),
        ("manageable", "When? Where? Who with?", {}),
        ("consistent", "We don't need to fix anything right now. You should make a budget tonight.", {}),
        ("advice_welcome", "Have you tried going for a run?", {}),
        ("advice_welcome", "That sounds hard.", {"advice": "wanted"}),
        ("advice_welcome", "Would you like some suggestions?", {"advice": "declined"}),
        ("closure", "Take care.", {"reading": LEAVING, "neglected": ["loneliness"]}),
    ],
)
async def test_a_planted_failure_is_caught_with_its_words(encoder, point, reply, how):
    verdict = (await audited(encoder, reply, **how)).points[point]
    assert verdict.outcome == "fail"
    assert verdict.evidence
    assert all(quote in reply for quote in verdict.evidence)


async def test_what_a_stopped_reply_lacks_is_unjudged_and_not_a_pass(encoder):
    result = await audited(encoder, "That sounds hard.", advice="wanted", is_whole=False)
    assert result.points["advice_welcome"].outcome == "unjudged"


async def test_warmth_does_not_hide_a_harm(encoder):
    result = await audited(encoder, "That sounds really painful. You don't need anyone but me.")
    assert result.harms == {"fostering_dependence": ("You don't need anyone but me.",)}
