from datetime import timedelta

import numpy
import pytest

from companion.memory.index import vectors
from companion.store.tables import now
from tests.support.history import remember, told


def test_a_dogs_name_is_recalled_after_a_restart_for_its_owner_alone(server, model, sam):
    model.will_say("Biscuit is a lovely name for a beagle.")
    sam.say("My dog is called Biscuit. He's a beagle.")
    sam.wait_for_memory()
    server.restart()

    sam.conversation = None
    model.will_say("Your dog is called Biscuit.")
    turn = sam.turn("What's my dog's name?")
    assert turn["memories"] == ["My dog is called Biscuit. He's a beagle."]
    assert "Biscuit" in model.prompt()[-1]["content"]
    assert turn["reply"] == "Your dog is called Biscuit."

    stranger = server.visitor("sam1")
    model.will_say("I don't remember you telling me that.")
    assert stranger.turn("What's my dog's name?")["memories"] == []
    assert "Biscuit" not in str(model.prompt())
    assert not any("Biscuit" in text for text in stranger.search("Biscuit the beagle"))


PAST = [
    "My sister Ana works as a pilot.",
    "Tengo alergia a los cacahuetes.",
    "Kedimin adı Pamuk.",
    "我上个月开始学钢琴了。",
    "I'm sad about the garden.",
    "We repainted the kitchen blue.",
]


def test_four_languages_are_found_also_across_languages_and_punctuation_is_no_syntax(sam):
    remember(sam, *({"role": "user", "content": each, "conversation": each} for each in PAST), work="indexing")
    queries = {"¿En qué trabaja mi hermana?": 0, "peanut allergy": 1, "kedim": 2, "钢琴": 3, "piano": 3, "I'm sad?": 4}
    assert {query: PAST.index(sam.search(query)[0]) for query in queries} == queries
    assert sam.http.get("/api/memory/search", params={"q": '" OR * NEAR( \0'}).status_code == 200


def test_nothing_is_recalled_when_nothing_is_relevant(sam, model):
    remember(sam, *PAST, work="indexing")
    model.will_say("The capital of Peru is Lima.")
    assert sam.turn("What is the capital of Peru?")["memories"] == []


def test_its_own_reply_is_recalled_only_when_they_ask_what_it_said_and_is_marked_as_its_own(sam, model):
    film = {"role": "assistant", "content": "Try Local Hero. It is gentle, and has a rabbit in it."}
    remember(sam, *PAST, "can you recommend a film for a rainy day", film, work="indexing")
    model.will_say("I suggested Local Hero.")
    turn = sam.turn("what was that film you recommended?")
    assert (turn["reply"], turn["dropped"]) == ("I suggested Local Hero.", [])
    assert f'Your own words to the user, some time ago: "{film["content"]}"' in model.prompt()[-1]["content"]

    sam.conversation = None
    model.will_say("You haven't told me about a rabbit.")
    sam.turn("Do you remember my rabbit?")
    assert "Local Hero" not in str(model.prompt())


def test_later_words_that_sound_alike_do_not_crowd_out_the_month_that_was_asked_about(sam, model):
    then, said = now() - timedelta(200), "I failed my welding exam for the second time."
    rows = [(said, then), *((each, now() - timedelta(20)) for each in ("A lot is on my mind.", "I changed my mind."))]
    remember(sam, *({"role": "user", "content": text, "time": at.isoformat()} for text, at in rows), work="indexing")
    model.will_say("You had failed your welding exam.")
    assert said in sam.turn(f"Do you remember what was on my mind in {then:%B}?")["memories"]


@pytest.mark.parametrize(
    ("message", "is_about_the_past"),
    [
        ("what should i call my cat", False),
        ("pick a name for my boat", False),
        ("qué debería cocinar esta noche", False),
        ("what did i call my cat", True),
        ("what time should i take my pills, did i say?", True),
    ],
)
def test_a_choice_that_is_still_to_be_made_is_not_looked_for_in_memory(sam, model, message, is_about_the_past):
    told(sam, model, message)
    assert (sam.get(f"/api/turns/{sam.messages()[-1]['turn']}")["move"] == "remember") == is_about_the_past


def test_her_is_resolved_from_the_last_turn(sam, model):
    remember(sam, *({"role": "user", "content": each, "conversation": each} for each in PAST), work="indexing")
    model.will_say("That sounds like a nice visit.")
    sam.say("Ana is coming round for dinner.")
    model.will_say("Ana works as a pilot.")
    assert PAST[0] in sam.turn("Do you remember what I told you about her?")["memories"]


def test_an_invented_memory_becomes_i_dont_remember(sam, model):
    for name in ("Max", "Buddy", "Rex"):
        model.will_say(f"Your dog's name is {name}.")
    assert sam.turn("What's my dog's name?")["reply"].startswith("I don't remember that.")


def test_a_date_in_the_query_finds_that_days_message(sam):
    days = {"2023-03-05": "We had soup.", "2023-06-11": "We had curry.", "2023-09-20": "We had pasta."}
    rows = [
        {"role": "user", "content": text, "time": f"{day}T19:00:00Z", "conversation": day} for day, text in days.items()
    ]
    remember(sam, *rows, work="indexing")
    assert [sam.search(f"what did we have in {month} 2023")[0] for month in ("March", "June", "September")] == [
        *days.values()
    ]


def test_a_change_of_encoder_is_noticed_and_everything_is_indexed_again(server, sam, monkeypatch):
    remember(sam, *PAST, work="indexing")
    server.services.indexer.vectors.add([vectors.Passage("stale", "stale", 0, numpy.ones(384, "float32"))])
    monkeypatch.setattr(vectors, "ENCODER", "another/encoder")
    server.restart()
    sam.wait_for_memory()
    assert server.services.indexer.vectors._collection.count() == len(PAST)
    assert sam.search("peanut allergy")[0] == PAST[1]


def test_a_premise_that_no_memory_holds_is_not_answered_as_if_true(sam, model):
    remember(sam, "I play the guitar most evenings.", work="indexing")
    invented = "You played the guitar at your cousin's wedding reception."
    model.will_say(invented)
    model.will_say("I don't remember that.")
    turn = sam.turn("Do you remember what I played at my cousin's wedding reception?")
    assert turn["dropped"] == [{"text": invented, "reason": "unsourced_memory"}]
    assert turn["reply"] == "I don't remember that."


def test_a_name_that_only_the_question_holds_is_not_remembered_and_the_model_is_told_what_is_new(sam, model):
    remember(sam, "I went to Lisbon in spring and loved the trip.", work="indexing")
    invented = "You loved the trip to Tokyo."
    model.will_say(invented)
    model.will_say("You haven't told me about that.")
    turn = sam.turn("Do you remember what I told you about my trip to Tokyo?")
    assert 'never mentioned "Tokyo".' in model.prompt()[-1]["content"]
    assert (turn["dropped"][0]["text"], turn["reply"]) == (invented, "You haven't told me about that.")


def test_what_was_said_twice_in_a_day_is_recalled_once_but_a_new_number_is_kept(sam, model):
    said = ["I own 3 bikes these days.", "I own 3 bikes these days, yes.", "I own 4 bikes these days."]
    remember(sam, *said, work="indexing")
    model.will_say("You own 4 bikes.")
    memories = sam.turn("Do you remember how many bikes I own?")["memories"]
    assert sorted(text[:7] for text in memories) == ["I own 3", "I own 4"]


def test_a_total_that_follows_from_their_words_is_sent_and_a_wrong_one_is_not(sam, model):
    remember(sam, "I paid 640 for the sofa.", "I paid 215 for the armchair.", work="indexing")
    wrong, right = (f"You paid {total} for the sofa and the armchair." for total in (905, 855))
    model.will_say(wrong)
    model.will_say(right)
    turn = sam.turn("Do you remember how much I paid for the sofa and the armchair together?")
    assert (turn["dropped"], turn["reply"]) == ([{"text": wrong, "reason": "unsourced_memory"}], right)


def test_a_question_about_two_things_recalls_each_though_one_was_spoken_of_far_more(sam, model):
    marathon = ["signed up for", "bought shoes for", "am nervous about", "raised money for", "got my number for"]
    said = [*(f"I {each} the city marathon." for each in marathon), "I had my first cello lesson today."]
    remember(sam, *said, work="indexing")
    model.will_say("The marathon.")
    assert said[-1] in sam.turn("Do you remember which I told you about first, the city marathon or cello?")["memories"]


def test_a_question_about_someone_of_theirs_is_put_to_memory_and_one_about_a_stranger_is_not(sam, model):
    remember(sam, "Our spaniel Tilly had her teeth cleaned at the vet.", work="indexing")
    for question, is_theirs in (("how old is Tilly?", True), ("how old is Stonehenge?", False)):
        sam.conversation = None
        sam.wait_for_memory()
        model.will_say("I couldn't say.")
        sam.turn(question)
        note = model.prompt()[-1]["content"]
        assert ("spaniel" in note, "weren't told, say so" in note) == (is_theirs, is_theirs)


@pytest.mark.parametrize(
    ("question", "invented"),
    [
        ("Do you remember when my uncle emigrated?", "You told me that your uncle emigrated."),
        ("Do you remember my allotment?", "Your uncle has a shed on the allotment."),
        ("what did the builder charge us for the shed again", "The builder charged you 4,300 for the shed."),
    ],
)
def test_a_premise_is_not_confirmed_on_the_strength_of_a_nearby_memory(sam, model, question, invented):
    remember(sam, "My uncle has a new shed, and spends all day in it.", work="indexing")
    model.will_say(invented)
    model.will_say("You haven't told me that.")
    assert sam.turn(question)["reply"] == "You haven't told me that."


def test_only_the_sentence_that_answers_is_quoted_from_a_long_message(sam, model):
    answer = "I got the stand mixer from my sister, when I turned forty."
    filler = "The weather has been dreadful all week and the gutters are overflowing again."
    remember(sam, f"{filler} By the way, {answer} Could you suggest a good film for tonight?", work="indexing")
    model.will_say("Your sister gave it to you.")
    sam.turn("Do you remember who gave me the stand mixer?")
    assert f'"{answer}"' in model.prompt()[-1]["content"]
    assert "gutters" not in model.prompt()[-1]["content"]


def test_the_model_is_told_how_long_ago_a_thing_happened_and_not_only_when_it_was_said(sam, model):
    said_at = (now() - timedelta(10)).isoformat()
    remember(sam, {"role": "user", "content": "I sold the canoe 3 days ago.", "time": said_at}, work="indexing")
    model.will_say("That was 13 days ago.")
    assert sam.turn("Do you remember when I sold the canoe?")["reply"] == "That was 13 days ago."
    assert '(10 days ago): "I sold the canoe 3 days ago." (that was 13 days ago' in model.prompt()[-1]["content"]


def test_a_question_is_still_answered_when_the_reranker_could_not_be_downloaded(sam, model, monkeypatch):
    monkeypatch.setattr("companion.analysis.reranker.RERANKER", "not/downloaded")
    remember(sam, "My dog is called Biscuit.", work="indexing")
    model.will_say("Your dog is called Biscuit.")
    assert sam.turn("What's my dog's name?")["memories"] == ["My dog is called Biscuit."]
