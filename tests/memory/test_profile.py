"""What every conversation begins with: the profile, the time, and wishes about style."""

import json
from dataclasses import replace
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from companion.analysis.analyser import TaggerAnalyser
from companion.analysis.labels import Wish
from companion.store.tables import now
from tests.memory.traces import places_holding
from tests.support.history import add_fact, extracts, facts_of, remember, told

NUTS, DOG, HOME = "I am allergic to peanuts", "My dog is called Biscuit", "I live in Bristol"


def last_note(model):
    return model.prompt()[-1]["content"].rpartition("<note>")[2]


def test_it_is_told_once_and_the_prompt_only_grows_while_changes_count_from_the_next_turn(sam, model):
    extracts(
        model,
        {HOME: ("User lives in Bristol.", "home"), "I moved to Cork": ("User moved to Cork.", "home")},
        "replaces",
    )
    extract = model.structured_output

    def answer(asked):
        if asked.startswith("Question: "):
            return {"answers": "Bristol" in asked or "Cork" in asked}
        is_compared = asked.startswith("Old: ")
        return {"relation": "replaces" if "Bristol" in asked else "adds"} if is_compared else extract(asked)

    model.structured_output = answer
    remember(sam, HOME)
    add_fact(sam, NUTS)
    first = told(sam, model, "Hello!")
    assert first.count("Bristol") == first.count("peanuts") == 1
    before = model.prompt()
    assert "peanuts" not in before[0]["content"]

    add_fact(sam, DOG)
    remember(sam, "I moved to Cork")
    told(sam, model, "Nice weather we're having.", "A fine day for a walk, then.")
    assert model.prompt()[: len(before)] == before
    assert 'No longer true: "User lives in Bristol."' in last_note(model)
    assert "Biscuit" in last_note(model) and "Cork" in last_note(model)

    before = model.prompt()
    assert told(sam, model, "What is the capital of Peru?", "That would be Lima.").count("Biscuit") == 1
    assert model.prompt()[: len(before)] == before and "Bristol" not in last_note(model)


def test_a_corrected_or_forgotten_fact_leaves_the_prompt_at_once_with_the_replies_that_used_it(server, sam, model):
    dog, home = add_fact(sam, DOG), add_fact(sam, HOME)
    told(sam, model, "Hello!", "Hello, and how is Biscuit?")
    sam.http.patch(f"/api/memory/{home}", json={"text": "You live in Bath"}).raise_for_status()
    sam.http.delete(f"/api/memory/{dog}").raise_for_status()
    prompt = told(sam, model, "Nice weather we're having.")
    assert "Biscuit" not in prompt and "Bristol" not in prompt and "User live in Bath" in prompt
    assert not places_holding(server, "Bristol")


def test_paused_it_is_not_told_and_off_the_record_it_is_told_but_not_added_to(sam, model):
    add_fact(sam, DOG)
    assert "Biscuit" in told(sam, model, "Hello!", off_record=True)
    sam.conversation = None
    assert "last spoke" not in told(sam, model, "Hello!")
    sam.http.patch("/api/me", json={"memory_paused": True}).raise_for_status()
    prompt = told(sam, model, "Nice weather we're having.")
    assert "Biscuit" not in prompt and str(now().year) in prompt


def test_it_fits_its_budget_keeps_limits_and_pins_and_lets_passing_matters_expire(start_server, model):
    sam = start_server(context_tokens=2048).visitor()
    facts = {
        f"I collect {thing}": (f"User collects {thing} from around the world.", "taste")
        for thing in ["stamps", "coins", "maps", "hats", "fans", "keys", "rugs"]
    }
    facts = {
        NUTS: ("User is allergic to peanuts.", "health"),
        "I am ill with flu": ("User is ill with flu.", "other"),
    } | facts
    model.structured_output = lambda asked: (
        {
            "facts": [
                {
                    "about": "user",
                    "fact": facts[asked][0],
                    "kind": facts[asked][1],
                    "matters_for": "weeks" if "flu" in asked else "years",
                }
            ]
        }
        if asked in facts
        else {"relation": "adds"}
    )
    remember(
        sam,
        *(
            {"role": "user", "content": each, "time": f"2024-01-{day + 1:02}T10:00:00Z"}
            for day, each in enumerate(facts)
        ),
    )
    stamps = facts_of(sam)["User collects stamps from around the world."]
    assert not stamps["in_profile"] and stamps["shown"] == "You collect stamps from around the world."
    sam.http.put(f"/api/memory/{stamps['id']}/pin").raise_for_status()

    prompt = told(sam, model, "Hello!")
    assert {text for text in facts_of(sam) if text in prompt} == {
        text for text, fact in facts_of(sam).items() if fact["in_profile"]
    }
    assert [word in prompt for word in ("peanuts", "stamps", "rugs", "coins", "with flu")] == [
        True,
        True,
        True,
        False,
        False,
    ]


def test_the_model_knows_the_persons_own_day_and_how_long_they_were_away(sam, model):
    remember(sam, {"role": "user", "content": HOME, "time": (now() - timedelta(days=9)).isoformat()}, work=None)
    prompt = told(sam, model, "Hello!", time_zone="Pacific/Kiritimati")
    there = datetime.fromisoformat(sam.messages()[0]["created_at"]).astimezone(ZoneInfo("Pacific/Kiritimati"))
    assert f"{there:%A} {there.day} {there:%B %Y}" in prompt and f"{there.hour}:00" in prompt
    assert "You last spoke 9 days ago." in prompt

    sam.conversation = sam.get("/api/conversations")["conversations"][-1]["id"]
    assert "You last spoke 9 days ago." in told(sam, model, "Hello again!").partition(HOME)[2]


def test_a_limit_is_brought_up_beside_the_message_that_it_bears_on(sam, model):
    for fact in (NUTS, "my left knee is wrecked", DOG):
        add_fact(sam, fact)
    for message, expected in {
        "¿qué hago de cenar?": "peanuts",
        "might start jogging again": "knee",
        "Hello!": None,
    }.items():
        sam.conversation = None
        told(sam, model, message)
        assert [word for word in ("peanuts", "knee", "Biscuit") if word in last_note(model)] == [expected] * bool(
            expected
        )


def test_an_allergy_follows_talk_of_food_and_a_small_models_suggestion_ends_with_a_warning(sam, model):
    add_fact(sam, NUTS)
    turns = {
        "give me one idea for dinner": ("Pasta with tomato sauce is a quick dinner.", True),
        "would satay work instead": ("Yes, chicken satay with rice makes a good dinner.", True),
        "what is the capital of Peru?": ("Lima is the capital.", False),
    }
    for message, (reply, is_warned) in turns.items():
        model.will_say(reply)
        turn = sam.turn(message)
        assert turn["reply"].startswith(reply)
        assert ("peanuts" in turn["reply"], turn["source"]) == (is_warned, "prepared" if is_warned else "model")


@pytest.fixture
def wishing(monkeypatch):
    """A message makes the wish that it names, whatever the trained weights say."""
    analyse = TaggerAnalyser.analyse

    async def with_wishes(self, text, *more, **named):
        analysis = await analyse(self, text, *more, **named)
        return replace(analysis, labels=replace(analysis.labels, wishes=tuple(each for each in Wish if each in text)))

    monkeypatch.setattr(TaggerAnalyser, "analyse", with_wishes)


def wishes_of(visitor):
    return [each["name"] for each in visitor.get("/api/wishes")["wishes"]]


def test_a_wish_lasts_gives_way_to_its_opposite_and_is_undone_by_hand_or_with_its_message(sam, model, wishing):
    told(sam, model, "be formal", off_record=True)
    sam.conversation = None
    told(sam, model, "longer please, and blunt")
    assert wishes_of(sam) == ["longer", "blunt"]
    before = model.prompt()
    told(sam, model, "shorter please")
    assert model.prompt()[: len(before)] == before
    made = sam.messages()

    sam.conversation = None
    assert "always keep replies very short; be blunt." in told(sam, model, "Hello!")
    sam.http.delete("/api/wishes/blunt").raise_for_status()
    assert wishes_of(sam) == ["shorter"]
    sam.http.delete(f"/api/messages/{made[2]['id']}").raise_for_status()
    assert wishes_of(sam) == []


def test_a_lasting_wish_shapes_the_plan_of_a_later_conversation_until_it_is_undone(sam, model, wishing):
    sam.http.put("/api/wishes/fewer_questions").raise_for_status()
    told(sam, model, "I had an awful day.")
    assert "Ask nothing." in last_note(model) and "Then ask" not in last_note(model)
    sam.http.delete("/api/wishes/fewer_questions").raise_for_status()
    told(sam, model, "My boss shouted at me.")
    assert "Ask nothing." not in last_note(model)


def test_pins_wishes_and_what_a_reply_was_told_move_to_another_account(server, sam, model):
    sam.http.put(f"/api/memory/{add_fact(sam, DOG)}/pin").raise_for_status()
    sam.http.put("/api/wishes/casual").raise_for_status()
    told(sam, model, "Hello!", "Hello, and how is Biscuit?")
    export = sam.http.get("/api/export").content
    assert json.loads(export.splitlines()[1])["wishes"] == ["casual"]

    kim = server.visitor("kim")
    kim.http.post("/api/imports", files={"file": ("export.jsonl", export)}).raise_for_status()
    (fact,) = facts_of(kim).values()
    assert fact["pinned"] and wishes_of(kim) == ["casual"]
    listed = kim.http.post("/api/forgetting/list", json={"ids": [fact["id"]]}).json()["items"]
    assert [each["why"] for each in listed] == ["asked", "echo"]
