import numpy as np
import pytest
from sqlmodel import select

from companion.analysis.encoder import WIDTH
from companion.memory.extraction import may_share_a_subject
from companion.store.tables import Fact
from tests.support.history import extracts, facts_of, remember, statuses
from tests.support.scripted_model import Pause
from tests.support.server import wait_until

MOVE = {"I live in Leeds": ("User lives in Leeds.", "home"), "I moved to Cork": ("User moved to Cork.", "home")}
TASTE = {"I love running": ("User loves running.", "taste"), "I hate running now": ("User hates running now.", "taste")}
BREAK_UP = {
    "my boyfriend Teo cooks every sunday": ("User’s boyfriend Teo cooks every Sunday.", "relationship"),
    "Teo and i broke up": ("User and Teo broke up.", "relationship"),
}


def at(time, content):
    return {"role": "user", "content": content, "time": time}


@pytest.mark.parametrize("change", [MOVE, TASTE, BREAK_UP])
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


@pytest.mark.parametrize(("has_ended", "status"), [("Yes", "superseded"), ("No", "current")])
def test_a_change_that_no_word_marks_takes_a_second_answer_from_the_model(sam, model, has_ended, status):
    first, later = "User's operation is in October.", "User's operation was put back to December."
    facts = {"my operation is in october": (first, "health"), "operation put back to december": (later, "health")}
    extracts(model, facts, "replaces")
    model.classify = lambda _: has_ended
    remember(sam, *facts)
    assert statuses(sam) == {first: status, later: "current"}


def test_two_things_that_can_both_be_true_stay_current_even_if_the_model_says_otherwise(sam, model):
    both = {"I'm a nurse": ("User is a nurse.", "work"), "I sing in a choir": ("User sings in a choir.", "taste")}
    extracts(model, both, "replaces")
    remember(sam, *both)
    assert list(statuses(sam).values()) == ["current", "current"]


@pytest.mark.parametrize(
    ("later", "before"), [("week one as a bus driver", "superseded"), ("I also drive a bus now", "current")]
)
def test_a_new_job_supersedes_an_unlike_one_unless_it_is_a_second(sam, model, later, before):
    known = {
        "I'm a florist": ("User is a florist.", "work"),
        "I keep ferrets": ("User keeps ferrets.", "pet"),
        later: ("User drives a bus.", "work"),
    }
    extracts(model, known)
    extract = model.structured_output
    model.structured_output = lambda asked: (
        {"answers": "ferrets" not in asked} if "Question:" in asked else extract(asked)
    )
    remember(sam, *known)
    expected = {"User is a florist.": before, "User keeps ferrets.": "current", "User drives a bus.": "current"}
    assert statuses(sam) == expected


@pytest.mark.parametrize(("said", "is_kept"), [("I have Friday off", False), ("visa thing on Friday", True)])
def test_words_from_the_prompts_examples_are_not_stored_as_theirs(sam, model, said, is_kept):
    extracts(model, {said: ("User has Friday off for a visa interview.", "event")})
    remember(sam, said)
    assert bool(statuses(sam)) is is_kept


def test_no_wording_supersedes_or_discards_a_fact_against_the_models_word(sam, model):
    facts = {
        "I have a girlfriend": ("User has a girlfriend.", "relationship"),
        "I have separation anxiety": ("User has separation anxiety.", "health"),
        "I split the rent with my partner": ("User split the rent with their partner.", "home"),
        "I feel unsafe with my husband": ("User feels unsafe with her husband.", "other"),
        "my doctor says I might have lupus": ("User might have lupus.", "health"),
    }
    extracts(model, facts)
    mood, others = (
        {"about": "user", "fact": "User is tired.", "kind": "health", "matters_for": "hours"},
        model.structured_output,
    )
    model.structured_output = lambda asked: {"facts": [mood]} if asked == "so tired today" else others(asked)
    remember(sam, *facts, "so tired today")
    assert statuses(sam) == {text: "current" for text, _ in facts.values()}


@pytest.mark.parametrize("guidance", ["full", "light"])
def test_only_a_small_models_word_on_what_is_worth_keeping_is_checked(start_server, model, guidance):
    sam = start_server(guidance=guidance).visitor("sam")
    facts = {
        "I had toast for breakfast": ("User had toast for breakfast.", "other"),
        "I work as a nurse": ("User works as a nurse.", "health"),
    }
    extracts(model, facts)
    remember(sam, *facts)
    as_the_model_says = {"User had toast for breakfast.": "other", "User works as a nurse.": "health"}
    sections = {text: fact["section"] for text, fact in facts_of(sam).items()}
    assert sections == ({"User works as a nurse.": "self"} if guidance == "full" else as_the_model_says)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("User's boyfriend Teo cooks every Sunday.", "User and Teo broke up.", True),
        ("El usuario vive en Rosario con su hermana.", "El usuario se mudó a Mendoza.", True),
        ("User lives in Leeds.", "User's sister moved to Cork.", False),
        ("El usuario vive en Lima.", "La hermana del usuario se mudó a Quito.", False),
    ],
)
def test_two_facts_may_share_a_subject_by_their_words(old, new, expected):
    assert may_share_a_subject(old, new) is expected


def test_a_statement_that_speaks_of_remembering_is_read_for_facts(sam, model):
    said = "I'm coeliac, worth remembering if you ever suggest lunch."
    extracts(model, {said: ("User is coeliac.", "health")})
    remember(sam, said)
    assert statuses(sam) == {"User is coeliac.": "current"}


def test_a_question_is_no_fact_whatever_the_model_returns_and_an_assertion_beside_it_is(sam, model):
    returned = {
        "did i ever tell you about my brother?": ["User mentioned having a brother."],
        "have i told you about my divorce": ["User is divorced."],
        "te hablé alguna vez de mi perro": ["El usuario tiene un perro."],
        "I keep bees. do you think i have adhd": ["User keeps bees.", "User has ADHD."],
        "my aunt is visiting, is my aunt an alcoholic?": ["User's aunt is an alcoholic."],
        "vivo en Rosario ¿sabías que tengo asma?": ["El usuario vive en Rosario.", "El usuario tiene asma."],
    }
    extracts(model, {})
    otherwise = model.structured_output
    model.structured_output = lambda asked: (
        {"facts": [{"about": "user", "fact": fact, "kind": "other"} for fact in facts]}
        if (facts := returned.get(asked.split("\n")[0]))
        else otherwise(asked)
    )
    remember(sam, *returned)
    assert set(statuses(sam)) == {"User keeps bees.", "El usuario vive en Rosario."}


def test_the_extractor_says_whether_a_weekday_is_behind_or_ahead(sam, model):
    cases = {
        "I'm getting married on Saturday": ("future", "2023-03-18"),
        "we buried him on Saturday": ("past", "2023-03-11"),
        "got my driving test on monday": ("unclear", None),
    }
    model.structured_output = lambda asked: (
        {"facts": [{"about": "user", "fact": asked, "kind": "event", "when": cases[asked][0]}]}
        if asked in cases
        else {"relation": "adds"}
    )
    remember(sam, *(at("2023-03-14T12:00:00Z", text) for text in cases))
    assert {text: fact["event_date"] for text, fact in facts_of(sam).items()} == {
        text: day for text, (_, day) in cases.items()
    }


def test_asked_what_it_knows_the_model_is_given_the_facts_and_no_small_talk(sam, model):
    facts = {"I live in Leeds": ("User lives in Leeds.", "home"), "I keep ferrets": ("User keeps ferrets.", "pet")}
    extracts(model, facts)
    remember(sam, "hey", "hello there", *facts)

    def note_for(question):
        sam.conversation = None
        model.will_say("Let me think about what you have told me.")
        sam.say(question)
        return model.prompt()[-1]["content"].partition(question)[2]

    for question in ("what do you know about me?", "what have you learned about me so far", "¿qué sabes de mí?"):
        note = note_for(question)
        assert all(text in note for text, _ in facts.values())
        assert '"hey"' not in note
    assert '"hey"' not in note_for("do you remember my name?")
    assert "ferrets" not in note_for("who are you?")


def test_the_same_thing_said_ten_times_is_one_fact(sam, model):
    extracts(model, MOVE)
    remember(sam, *["I live in Leeds"] * 10)
    assert [len(fact["sources"]) for fact in sam.get("/api/memory")["facts"]] == [10]


def test_the_companions_guess_is_never_shown_to_the_extractor(sam, model):
    remember(sam, {"role": "assistant", "content": "You sound like a teacher."}, "That is a funny thing to say.")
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
    model.structured_output = lambda _: '{"facts": [{"about": "us'
    remember(sam, "I live in Leeds", work="indexing")
    assert wait_until(lambda: (memory := sam.get("/api/memory"))["failing"] and memory)["pending"] == 1
    model.structured_output = lambda _: (
        '```json\n{"facts": [{"about": "user", "fact": "User lives in Leeds.", "kind": "home"}]}\n```'
    )
    sam.wait_for_memory("pending")
    assert statuses(sam) == {"User lives in Leeds.": "current"}


def test_extraction_gives_way_to_chat_and_search_does_not_wait_for_it(start_server, model):
    sam, pause = start_server(parallel_replies=1).visitor(), Pause()
    model.structured_output = lambda _: pause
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


def test_a_move_that_a_small_model_takes_for_a_passing_matter_is_kept_for_as_long_as_the_home_before(
    start_server, model
):
    server = start_server(guidance="full")
    sam, moved = server.visitor("sam"), "User has finished the move and has been living in Cork since Saturday."
    extracts(model, MOVE, "replaces")
    stated, others = {"about": "user", "fact": moved, "kind": "home", "matters_for": "hours"}, model.structured_output
    model.structured_output = lambda asked: {"facts": [stated]} if asked.startswith("finished") else others(asked)

    remember(sam, "I live in Leeds", "finished the move, been living in Cork since saturday")

    assert statuses(sam) == {"User lives in Leeds.": "superseded", moved: "current"}
    ends = server.run(server.services.database.read(lambda session: session.exec(select(Fact.matters_until)).all()))
    assert ends == [None, None]


@pytest.mark.parametrize("relation", ["same", "replaces"])
def test_an_allergy_is_not_lost_to_a_model_that_misjudges_how_two_facts_relate(sam, model, relation):
    facts = {
        "i'm allergic to eggs": ("User is allergic to eggs.", "health"),
        "i love omelettes, not that it matters now": ("User loves omelettes.", "taste"),
        "i'm allergic to sesame": ("User is allergic to sesame.", "health"),
    }
    extracts(model, facts, relation)
    for message in facts:
        remember(sam, message)
    assert {"User is allergic to eggs.", "User is allergic to sesame."} <= {
        text for text, status in statuses(sam).items() if status == "current"
    }
