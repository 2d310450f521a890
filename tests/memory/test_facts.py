import numpy as np
import pytest

from companion.memory.wording_signs import plain_relation
from companion.signals.encoder import WIDTH
from tests.support.history import extracts, facts_of, remember, statuses
from tests.support.scripted_model import Pause
from tests.support.server import wait_until

MOVE = {"I live in Leeds": ("User lives in Leeds.", "home"), "I moved to Cork": ("User moved to Cork.", "home")}
TASTE = {"I love running": ("User loves running.", "taste"), "I hate running now": ("User hates running now.", "taste")}


def at(time, content):
    return {"role": "user", "content": content, "time": time}


@pytest.mark.parametrize("change", [MOVE, TASTE])
def test_a_change_supersedes_the_old_fact_which_stays_as_the_past(sam, model, change):
    extracts(model, change, "replaces")
    remember(sam, *change)
    (old, _), (new, _) = change.values()
    assert statuses(sam) == {old: "superseded", new: "current"}
    assert [source["text"] for source in facts_of(sam)[new]["sources"]] == list(change)[1:]


def test_a_fact_stays_findable_while_it_is_indexed_again(server, sam, model, monkeypatch):
    extracts(model, MOVE)
    remember(sam, "I live in Leeds")
    (fact,), indexer, found = facts_of(sam).values(), server.services.indexer, []
    add, probe = indexer.vectors.add, np.ones(WIDTH, np.float32)

    def look_then_add(passages):
        found.append(indexer.vectors.similarity([fact["id"]], probe))
        add(passages)

    monkeypatch.setattr(indexer.vectors, "add", look_then_add)
    server.run(indexer.update([fact["id"]]))
    assert found and all(fact["id"] in each for each in found)


def test_older_words_that_are_imported_later_do_not_supersede_newer_ones(sam, model):
    extracts(model, MOVE, "replaces")
    remember(sam, at("2024-05-01T10:00:00Z", "I moved to Cork"))
    remember(sam, at("2021-05-01T10:00:00Z", "I live in Leeds"))
    assert statuses(sam) == {"User lives in Leeds.": "superseded", "User moved to Cork.": "current"}


def test_two_things_that_can_both_be_true_stay_current_even_if_the_model_says_otherwise(sam, model):
    both = {"I'm a nurse": ("User is a nurse.", "work"), "I sing in a choir": ("User sings in a choir.", "taste")}
    extracts(model, both, "replaces")
    remember(sam, *both)
    assert list(statuses(sam).values()) == ["current", "current"]


@pytest.mark.parametrize(
    ("later", "before"), [("I drive a bus now", "superseded"), ("I also drive a bus now", "current")]
)
def test_a_new_job_supersedes_an_unlike_one_unless_it_is_a_second(sam, model, later, before):
    known = {
        "I'm a florist": ("User is a florist.", "work"),
        "I keep ferrets": ("User keeps ferrets.", "pet"),
        later: ("User drives a bus.", "work"),
    }
    extracts(model, known)
    extract = model.fill_in
    model.fill_in = lambda asked: {"answers": "ferrets" not in asked} if "Question:" in asked else extract(asked)
    remember(sam, *known)
    expected = {"User is a florist.": before, "User keeps ferrets.": "current", "User drives a bus.": "current"}
    assert statuses(sam) == expected


@pytest.mark.parametrize(
    ("old", "new", "relation"),
    [
        ("User's wife Ada paints.", "User and Ada split up.", "replaces"),
        ("User's wife Ada paints.", "User's friend Bo split from Cy.", None),
        ("User is 30 years old.", "User is 31 years old.", "replaces"),
        ("User has asthma.", "User mentioned having asthma.", "same"),
        ("User smokes.", "User does not smoke.", None),
    ],
)
def test_some_relations_need_no_model(old, new, relation):
    assert plain_relation(old, new) == relation


def test_a_mood_and_a_what_if_are_no_facts_whatever_the_model_calls_them(sam, model):
    passing = {
        "so tired today": ("User is tired today.", "health"),
        "if I were rich I'd keep goats": ("User would keep goats.", "pet"),
    }
    extracts(model, passing)
    remember(sam, *passing)
    assert statuses(sam) == {}


def test_the_same_thing_said_ten_times_is_one_fact(sam, model):
    extracts(model, MOVE)
    remember(sam, *["I live in Leeds"] * 10)
    assert [len(fact["sources"]) for fact in sam.get("/api/memory")["facts"]] == [10]


def test_the_companions_guess_is_never_shown_to_the_extractor(sam, model):
    remember(sam, {"role": "assistant", "content": "You sound like a teacher."}, "Why do you say that?")
    assert model.forms_asked
    assert "sound like a teacher" not in str(model.forms_asked)


def test_a_fact_that_the_message_does_not_support_is_not_kept(sam, model):
    extracts(model, {"what a long day": ("User's sister Mia is pregnant.", "family", "sister")})
    remember(sam, "what a long day")
    assert statuses(sam) == {}


def test_what_a_brother_said_is_about_the_brother_and_supersedes_nothing_of_theirs(sam, model):
    quoted = "My brother said 'I'm quitting my job'"
    facts = {
        "I have a job": ("User has a job.", "work"),
        quoted: ("User's brother is quitting his job.", "work", "brother"),
    }
    extracts(model, facts, "replaces")
    remember(sam, *facts)
    assert {fact["subject"]: fact["status"] for fact in facts_of(sam).values()} == {
        "self": "current",
        "brother": "current",
    }


def test_yesterday_is_dated_from_when_it_was_said_and_not_at_all_if_that_is_unknown(sam, model):
    facts = {
        "I adopted a cat yesterday": ("User adopted a cat yesterday.", "event"),
        "I sold my bike yesterday": ("User sold a bike yesterday.", "event"),
    }
    extracts(model, facts)
    remember(sam, at("2023-03-14T12:00:00Z", "I adopted a cat yesterday"))
    remember(sam, "I sold my bike yesterday")
    assert [facts_of(sam)[text]["event_date"] for text, _ in facts.values()] == ["2023-03-13", None]


def test_broken_json_is_visible_and_retried_and_fenced_json_is_read(sam, model):
    model.fill_in = lambda _: '{"facts": [{"about": "us'
    remember(sam, "I live in Leeds", work="indexing")
    assert wait_until(lambda: (memory := sam.get("/api/memory"))["failing"] and memory)["pending"] == 1
    model.fill_in = lambda _: (
        '```json\n{"facts": [{"about": "user", "fact": "User lives in Leeds.", "kind": "home"}]}\n```'
    )
    sam.wait_for_memory("pending")
    assert statuses(sam) == {"User lives in Leeds.": "current"}


def test_extraction_gives_way_to_chat_and_search_does_not_wait_for_it(start_server, model):
    sam, pause = start_server(parallel_replies=1).visitor(), Pause()
    model.fill_in = lambda _: pause
    remember(sam, "I live in Leeds", work="indexing")
    assert pause.reached.wait(60)
    assert sam.search("Leeds") == ["I live in Leeds"]
    extracts(model, MOVE)
    model.will_say("Hello there, good to see you.")
    assert sam.say("Hello!")[-1]["type"] == "done"
    assert pause.client_left.wait(60)
    wait_until(lambda: statuses(sam))


def test_the_past_is_recalled_as_the_past(sam, model):
    extracts(model, MOVE, "replaces")
    remember(sam, *MOVE)
    model.will_say("You moved to Cork.")
    sam.say("Do you remember where I live?")
    past, _, present = model.prompt()[-1]["content"].partition("You remember")
    assert "No longer true" in past
    assert ("Leeds" in past, "Leeds" in present, "Cork" in present) == (True, False, True)
