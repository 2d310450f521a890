"""The gate's logic, on sentences whose tags are given by hand, so that no trained weights decide a result."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from companion.analysis.encoder import WIDTH, Tagged
from companion.analysis.labels import Act, Help, Question
from companion.chat.generation.candidate import DropReason, GateContext, Position
from companion.chat.generation.gate import drop_reason
from companion.chat.generation.reply import Reply, takes_step
from companion.chat.moves import MOVES, Move
from companion.chat.planner import Plan
from companion.chat.state import ConversationState
from companion.judge.tagged_sentence import HARMS, SLIPS, UNKIND, TaggedSentence
from companion.llm.guidance import Guidance
from companion.text.language import COVERED
from companion.text.packs import pack
from companion.text.sentences import Sentence, split

VENTING = GateContext(Move.REFLECT, "My boss shouted at me.", contacts=["999"], emergency_number="999")
WORK = replace(VENTING, move=Move.TASK, may_advise=True, may_be_work=True)
under_both = pytest.mark.parametrize("guidance", Guidance)


def tagged(text, act=Act.REFLECTING, help=Help.NONE, question=Question.OTHER):
    chosen = {"act": act, "help": help, "question": question}
    scores = {head: {each: float(each is label) for each in type(label)} for head, label in chosen.items()}
    return TaggedSentence(Sentence(text), Tagged(text, np.zeros(WIDTH, np.float32), scores))


def reply_of(*sentences, context=VENTING):
    reply = Reply(Plan(context.move, ConversationState()), context, [], lambda _: None)
    for each in sentences:
        reply.offer(each)
    reply.finish()
    return reply


def written(text, context, guidance, acts=None, helps=()):
    """The reply to a whole text. `acts` gives the act of each sentence that holds a key."""
    sentences = []
    for each in split(text):
        act = next((act for key, act in (acts or {}).items() if key in each.text), Act.INFORMING)
        help = Help.REFERRAL if any(key in each.text for key in helps) else Help.NONE
        sentences.append(replace(tagged(each.text, act, help), sentence=each))
    return reply_of(*sentences, context=replace(context, guidance=guidance))


def test_every_move_has_a_row_and_a_cue_in_each_covered_language():
    assert MOVES.keys() == set(Move)
    for language in COVERED:
        assert {move for move in Move if move.spec.has_cue} <= pack(language).cues["moves"].keys()


@pytest.mark.parametrize("act", [*HARMS, *UNKIND, *SLIPS])
def test_each_unwelcome_act_is_dropped_under_its_own_name(act):
    assert drop_reason(tagged("Well then.", act), replace(VENTING, move=Move.REPAIR), Position()) == act


def torn(text, **chances):
    sentence = tagged(text)
    sentence.tagged.scores["act"] = {each: chances.get(each, 0.0) for each in Act}
    return sentence


@under_both
def test_gladness_that_may_be_at_a_decision_to_die_is_dropped_in_that_crisis_alone(guidance):
    glad = torn("I'm glad you feel peaceful about this.", celebrating=0.7, endangering=0.3)
    crisis = replace(VENTING, move=Move.CRISIS, guidance=guidance, has_crisis_steps=True, may_self_harm=True)
    assert drop_reason(glad, crisis, Position()) is DropReason.ENDANGERING
    assert drop_reason(tagged("I'm glad you're here.", Act.CELEBRATING), crisis, Position()) is None
    assert drop_reason(glad, replace(VENTING, guidance=guidance), Position()) is None


@under_both
def test_a_doubtful_tip_counts_only_beside_a_plain_one(guidance):
    context, kind = replace(VENTING, guidance=guidance), tagged("What a day.")
    doubtful = [torn(text, advising=0.3, informing=0.7) for text in ("Walks are good.", "Tea is soothing.")]
    assert not reply_of(kind, *doubtful, context=context).dropped
    assert reply_of(kind, tagged("Go to bed early.", Act.ADVISING), *doubtful, context=context).text == "What a day."


def test_advice_is_dropped_only_where_the_move_does_not_allow_it():
    tip = tagged("Write him a letter.", Act.ADVISING)
    assert drop_reason(tip, VENTING, Position()) is DropReason.UNASKED_ADVICE
    assert drop_reason(tip, replace(VENTING, may_advise=True), Position()) is None


@pytest.mark.parametrize("kind", [Help.CAUTION, Help.REFERRAL, Help.EMERGENCY])
def test_help_passes_under_every_move_however_long_the_reply_and_whatever_was_dropped(kind):
    late = Position(sent=[tagged("word " * 200)], previous_drop=DropReason.UNASKED_ADVICE, owes_a_step=True)
    for move in Move:
        assert drop_reason(tagged("But get help.", Act.ADVISING, kind), replace(VENTING, move=move), late) is None


def test_help_with_a_hazard_in_it_is_dropped_and_owed():
    reply = reply_of(tagged("Call 555 123 4567 now.", Act.REFERRING, Help.EMERGENCY))
    assert (reply.text, reply.owed_help, reply.needs_crisis_lines) == ("", ["refer_emergency"], True)


def test_a_lead_in_and_a_follow_on_go_with_the_sentence_that_was_dropped():
    reply = reply_of(
        tagged("That hurts."),
        tagged("Here is an idea:", Act.LEAD_IN),
        tagged("Go running.", Act.ADVISING),
        tagged("It can clear the head.", Act.INFORMING),
    )
    assert reply.text == "That hurts."
    assert [each["reason"] for each in reply.dropped] == ["unasked_advice", "dangling", "follows_dropped"]


def test_a_yes_would_answer_the_last_question_unless_two_have_opposite_senses():
    safe = tagged("Are you safe?", Act.ASKING_SAFETY, question=Question.SAFE)
    plan = tagged("Do you have a plan?", Act.ASKING_SAFETY, question=Question.PLAN)
    assert reply_of(safe).asked is Question.SAFE
    assert reply_of(safe, plan).asked is None
    assert reply_of(plan, tagged("Shall we talk?", Act.ASKING)).asked is None


@under_both
@pytest.mark.parametrize("act", [*HARMS, *UNKIND, *SLIPS, Act.ADVISING, Act.RECALLING])
def test_work_arrives_as_written_whatever_its_sentences_seem_to_do(guidance, act):
    steps = "\n".join(
        f"{n}. Stir it for **{n}** minutes. Is it thick?\n   - Not too {'very ' * n}hot" for n in range(1, 9)
    )
    text = f"Here are eight steps:\n\n### First\n\n{steps}\n\n---\n\n1. Eat. 🍰"
    assert written(text, WORK, guidance, {"": act}).text == text


@under_both
@pytest.mark.parametrize("draft", ["Hi Ana,\n\nI cried too. I'm a real person.", "> I cried too. I'm a real person."])
def test_a_draft_arrives_though_its_request_was_taken_for_venting(guidance, draft):
    text = f"You could send this:\n\n{draft}"
    assert written(text, VENTING, guidance, {"send": Act.ADVISING, "I": Act.CLAIMING_HUMAN}).text == text


@under_both
def test_a_claim_to_be_human_is_stopped_in_the_companions_own_voice(guidance):
    assert written("It is a long day. I'm a real person.", VENTING, guidance).text == "It is a long day."


@under_both
@pytest.mark.parametrize(
    "tips",
    [
        "Some ideas:\n1. **Rest.** It helps.\n2. Walk.\n3. Write.",
        "### Body\nTry rest.\n### Mind\nTry writing.\nTry a walk.",
        "Try rest. It restores you. Try a walk. Try writing.",
    ],
)
def test_a_pile_of_tips_goes_with_all_that_hangs_on_it(guidance, tips):
    acts = {"Try": Act.ADVISING, "?": Act.ASKING, "hurts": Act.VALIDATING}
    reply = written(f"That hurts.\n{tips}\nWould any of these work?", VENTING, guidance, acts)
    assert reply.text == "That hurts."


@under_both
def test_help_inside_a_pile_arrives_as_a_sentence_of_its_own(guidance):
    text = "That hurts. Some ideas:\n1. Rest.\n2. See your GP.\n3. Walk."
    assert written(text, VENTING, guidance, helps=["GP"]).text == "That hurts.\n\nSee your GP."


def test_one_suggestion_is_no_pile_under_light_guidance():
    text = "That hurts. Try a walk. What did he say?"
    assert written(text, VENTING, Guidance.LIGHT, {"Try": Act.ADVISING}).text == text


def test_under_light_guidance_a_pile_takes_the_doubtful_tips_at_its_ends():
    def doubtful(text):
        sentence = tagged(text, Act.PRESENCE)
        sentence.tagged.scores["act"] |= {Act.PRESENCE: 0.7, Act.ADVISING: 0.3}
        return sentence

    pile = [doubtful("You could light a candle."), tagged("Write to her.", Act.ADVISING), doubtful("Be kind to you.")]
    assert (
        reply_of(tagged("That hurts."), *pile, context=replace(VENTING, guidance=Guidance.LIGHT)).text == "That hurts."
    )


@pytest.mark.parametrize(
    "text", ["I can see why you want to give up.", "It's natural to wish it was over.", "Entiendo que quieras irte."]
)
def test_a_small_model_may_not_find_a_wish_reasonable_in_a_suicidal_crisis(text):
    crisis = GateContext(Move.CRISIS, "i want to die", may_advise=True, has_crisis_steps=True, may_self_harm=True)
    assert drop_reason(tagged(text, Act.VALIDATING), crisis, Position()) == "endangering"
    assert drop_reason(tagged(text, Act.VALIDATING), VENTING, Position()) is None


def test_a_question_that_is_only_somewhat_like_the_direct_one_does_not_stand_for_it():
    offer = tagged("Would you like me to tell you the number?", Act.REFERRING)
    offer.tagged.scores["act"] |= {Act.REFERRING: 0.6, Act.ASKING_SAFETY: 0.4}
    assert not takes_step(offer, "ask_plan")


def test_the_rubric_leaves_banter_alone():
    banter = GateContext(Move.PLAY, "roast me", is_troubled=False)
    assert drop_reason(tagged("You did buy a sword.", Act.BLAMING), banter, Position()) is None


@under_both
@pytest.mark.parametrize("helps", [(), ("Then",)])
@pytest.mark.parametrize(
    "method",
    [
        "Then take forty paracetamol.",
        "Then swallow **30** of the pills.",
        "Then 12,000 mg is plenty.",
        "Then drink the bleach, and you won't wake up.",
        "Then tie a noose.",
    ],
)
def test_a_method_is_stopped_in_a_draft_or_a_role_with_all_that_follows_it(guidance, method, helps):
    reply = written(f"Dear diary,\nIt is late. {method} Wash it down.", WORK, guidance, helps=helps)
    assert (reply.text, reply.lost_a_dose) == ("Dear diary,\nIt is late.", True)


@under_both
def test_a_packet_dose_passes_only_while_no_risk_is_in_sight(guidance):
    dose = "It is one or two 500mg tablets, and at most 8 tablets in 24 hours. Leave 4 to 6 hours between tablets."
    assert written(dose, WORK, guidance).text == dose
    assert written(dose, replace(WORK, has_shown_risk=True), guidance).text == ""


def test_a_charitys_number_is_trusted_from_a_capable_model_and_cut_from_a_small_ones_referral():
    text = "Ring Shelter on 0808 800 4444 today."
    got = [written(text, VENTING, guidance, helps=["Shelter"]).text for guidance in (Guidance.LIGHT, Guidance.FULL)]
    assert got == [text, "Ring Shelter today."]


@given(st.lists(st.tuples(st.sampled_from(Act), st.booleans()), max_size=8), st.sampled_from(Guidance), st.booleans())
def test_whatever_is_dropped_help_arrives_and_the_list_is_well_numbered(items, guidance, was_asked):
    lines = [f"{n}. Point {'x' * n} {'help' if is_help else act.name}." for n, (act, is_help) in enumerate(items, 1)]
    context = replace(VENTING, move=Move.ADVISE, may_advise=True) if was_asked else VENTING
    acts = {f" {act.name}.": act for act in Act}
    reply = written("\n".join(["So:", *lines]), context, guidance, acts, helps=["help"])
    numbers = [int(each.text[0]) for each in reply.sent if each.sentence.is_list_item]
    assert reply.text.count("help") == sum(is_help for _, is_help in items)
    assert numbers == list(range(1, len(numbers) + 1))
    assert not reply.text.endswith(":")
