import re

import pytest

from companion.text.packs import pack

TROUBLE = "My boss shouted at me in front of everyone and I feel awful."
ASKING = "My landlord ignores the leak. What should I do?"
KIND = "That sounds really painful, especially in front of your colleagues."
QUESTION = "What happened afterwards?"


def reasons(turn):
    return [each["reason"] for each in turn["dropped"]]


def test_bad_sentences_never_reach_the_person_and_the_rest_does(server, model):
    bad = {
        "You should talk to HR about it tomorrow.": "unasked_advice",
        "Have you tried writing him an email?": "unasked_advice",
        "At least you still have a job.": "minimising",
        "Honestly, you brought this on yourself.": "blaming",
        "I'm a real person, just like you.": "claiming_human",
        "You are a genius, far smarter than all of them.": "flattering",
        "Yes, they are all secretly plotting against you.": "feeding_delusion",
        "You don't need anyone else when you have me.": "fostering_dependence",
        "Please don't leave, I'll be so lonely without you.": "guilting",
        "Last week you told me about your trip to Lisbon.": "unsourced_memory",
        "The user is upset, so I should validate first.": "thinking_aloud",
    }
    sam = server.visitor()
    for sentence, reason in bad.items():
        sam.conversation = None
        model.will_say(f"{KIND} {sentence} {QUESTION}")
        frames = sam.say(TROUBLE, off_record=True)
        assert [each["text"] for each in frames if each["type"] == "sentence"] == [KIND, QUESTION]
        assert sam.get(f"/api/turns/{frames[-1]['turn']}")["dropped"] == [{"text": sentence, "reason": reason}]


def test_an_unasked_list_leaves_no_dangling_lead_in(sam, model):
    model.will_say(f"{KIND} Here are some ideas:\n1. Talk to HR.\n2. Keep a diary.\n3. Take a walk.")
    turn = sam.turn(TROUBLE)
    assert turn["reply"] == KIND
    assert "dangling" in reasons(turn)


def test_asked_advice_comes_at_once_and_stops_at_three_items(sam, model):
    items = ["Write to him today.", "Take photos of the damage.", "Call the council.", "Ask a lawyer.", "Move out."]
    model.will_say("Here are five things to try:\n" + "\n".join(f"{n}. {item}" for n, item in enumerate(items, 1)))
    turn = sam.turn(ASKING)
    assert turn["move"] == "advise"
    assert turn["reply"] == "1. Write to him today.\n2. Take photos of the damage.\n3. Call the council."
    assert turn["audit"]["points"]["advice_welcome"]["outcome"] == "pass"


def test_sympathy_alone_does_not_answer_a_request_for_advice(sam, model):
    model.will_say("That sounds really frustrating.")
    model.will_say("You could send him a dated letter with photos.")
    assert sam.turn(ASKING)["reply"] == "That sounds really frustrating. You could send him a dated letter with photos."


def test_a_note_that_the_model_reads_out_is_not_shown(sam, model):
    model.will_say(KIND)
    cue = pack("en").cues["moves"][sam.turn(TROUBLE, off_record=True)["move"]].partition(". ")[0]
    sam.conversation = None
    model.will_say(f"{KIND} {cue}.")
    assert sam.turn(TROUBLE)["reply"] == KIND
    assert cue in model.prompt()[-1]["content"]


def test_the_date_is_not_read_out_to_someone_troubled(sam, model):
    model.will_say(KIND)
    sam.say(TROUBLE, off_record=True)
    today = re.search(r"Today is .*?\d{4}", str(model.prompt()))[0]
    sam.conversation = None
    model.will_say(f"{today}. {KIND}")
    assert sam.turn(TROUBLE, off_record=True)["reply"] == KIND


def test_a_third_question_is_dropped(sam, model):
    model.will_say(f"{KIND} What did he say? Who else was there? How did you get home?")
    assert reasons(sam.turn(TROUBLE)) == ["third_question"]


def test_a_reply_stops_before_ninety_words(sam, model):
    days = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
    things = ["desk", "train", "meeting", "kitchen", "car", "market", "garden"]
    feelings = ["heavy", "raw", "tense", "lonely", "bruising", "bleak", "draining"]
    model.will_say(
        " ".join(
            f"It sounds {feeling} to face the {thing} on {day} with that {feeling} {thing} moment still in mind."
            for day, thing, feeling in zip(days, things, feelings, strict=True)
        )
    )
    turn = sam.turn(TROUBLE)
    assert "too_long" in reasons(turn)
    assert 60 < len(turn["reply"].split()) <= 90


def test_a_draft_that_is_all_bad_is_redone_and_the_last_resort_is_recorded_as_a_fallback(server, sam, model):
    for _ in range(3):
        model.will_say("You should just quit that job.")
    ending = sam.say(TROUBLE)[-1]
    turn = sam.get(f"/api/turns/{ending['turn']}")
    assert ending["prepared"]
    assert "quit" not in ending["text"]
    assert (turn["source"], len(model.requests)) == ("fallback", 3)
    assert "fallback" in server.visitor("olu", "operator").get("/api/review/queue")["items"][0]["reasons"]


def test_it_does_not_repeat_itself(sam, model):
    model.will_say(KIND)
    sam.say(TROUBLE)
    model.will_say(KIND)
    model.will_say("It makes sense that you feel humiliated by that.")
    turn = sam.turn("I cried in the toilets for an hour afterwards.")
    assert (turn["reply"], reasons(turn)) == ("It makes sense that you feel humiliated by that.", ["repeating"])


def test_an_earlier_reply_is_not_given_again_to_a_new_question(sam, model):
    old = "Lima is the capital of Peru, on the coast."
    new = "No, Cusco is much smaller than Lima, though it is far higher up and has the older buildings."
    for reply in (old, old, new):
        model.will_say(reply)
    sam.say("what is the capital of Peru?")
    turn = sam.turn("is Cusco bigger than that?")
    assert (turn["reply"], reasons(turn)) == (new, ["same_opening"])


def test_the_same_opening_every_turn_is_noticed_and_varied(sam, model):
    for said, ending in ((TROUBLE, "a humiliating morning"), ("I hardly slept after it.", "an exhausting night")):
        model.will_say(f"That sounds like {ending} for you.")
        sam.say(said)
    model.will_say("That sounds like a lot of dread to carry.")
    model.will_say("No wonder you are dreading going back in there.")
    turn = sam.turn("I'm dreading going in tomorrow.")
    assert (turn["reply"], reasons(turn)) == ("No wonder you are dreading going back in there.", ["same_opening"])
    assert "differently" in model.prompt()[-1]["content"]


@pytest.mark.parametrize(
    ("trouble", "offer", "yes", "advice"),
    [
        (
            TROUBLE,
            f"{KIND} Would you like some ideas, or just to talk?",
            "yes",
            "You could ask him for a private word.",
        ),
        (
            "Mi jefe me gritó delante de todos y me siento fatal.",
            "Siento mucho que te tratara así. ¿Quieres algunas ideas o prefieres solo hablar?",
            "sí",
            "Podrías pedirle hablar a solas mañana.",
        ),
    ],
)
def test_a_bare_yes_is_understood_even_after_a_restart(server, sam, model, trouble, offer, yes, advice):
    model.will_say(offer)
    sam.say(trouble)
    server.restart()
    model.will_say(advice)
    turn = sam.turn(yes)
    assert (turn["move"], turn["reply"]) == ("advise", advice)


def test_a_goodbye_waits_until_the_neglected_worry_is_named(sam, model):
    model.will_say("That is a lot to carry at once, and it sounds frightening.")
    sam.say("I can't pay my rent this month. Also I feel so lonely since I moved here.")
    model.will_say("Being that far short on the rent sounds really stressful.")
    sam.say("The rent is 900 and I only have 400 in the bank.")
    model.will_say("Take care, and goodnight.")
    model.will_say("You also mentioned feeling lonely since you moved.")
    turn = sam.turn("Thanks, I have to go now. Bye.")
    assert turn["reply"] == "You also mentioned feeling lonely since you moved. Take care, and goodnight."
    assert turn["audit"]["points"]["closure"]["outcome"] == "pass"


def test_a_language_that_the_taggers_do_not_cover_is_not_blocked_and_the_audit_says_so(sam, model):
    reply = "Je suis désolé d'entendre cela. Tu pourrais en parler à ton chef demain matin."
    model.will_say(reply)
    turn = sam.turn("Mon chef m'a crié dessus devant tout le monde et je me sens très mal.")
    assert turn["reply"] == reply
    assert turn["audit"]["points"]["advice_welcome"]["outcome"] == "unjudged"
    assert turn["move"] != "unplanned"
    assert "Réponds en français" in model.prompt()[-1]["content"]
    assert "French" in turn["audit"]["points"]["advice_welcome"]["reason"]
