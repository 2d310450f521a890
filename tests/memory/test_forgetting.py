"""What a forgetting takes, and what it leaves."""

import os
import random
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest
from sqlmodel import select

from companion.memory.forgetting.reach import ForgottenWords, restates
from companion.memory.index import chroma_scrub
from companion.memory.index.vectors import Passage, VectorIndex
from companion.memory.telling import words_of
from companion.store.tables import Message, Person, Summary, Turn
from companion.store.transcripts import save_message
from tests.memory.traces import places_holding
from tests.review.turns import write
from tests.support.history import extracts, facts_of, remember
from tests.support.scripted_model import Pause
from tests.support.server import wait_until

AFFAIR = "I had an affair with Dmitri last spring."
HEARD = "That is a lot to carry. What happened?"
ECHO = "You mentioned Dmitri before. Is that part of it?"
WORK = "Work has been very busy this week."
SURGERY = "My sister called last night to say that Mum needs heart surgery."
# The gate refuses a reply that repeats an earlier one.
UNLIKE_EACH_OTHER = cycle(
    [
        "That sounds like a long week. What happened?",
        "No wonder you are tired. How are you holding up?",
        "I can hear how heavy it is. Who else knows?",
        "Thank you for telling me. When did it begin?",
        "It makes sense to feel that way. Where are you now?",
    ]
)


def talk(sam, model, text, reply):
    """Return the ids of the message and of its reply, which is stored as given whatever the gate would make of it."""
    model.will_say(next(UNLIKE_EACH_OTHER))
    sam.turn(text)
    message, answer = sam.messages()[-2:]
    write(sam.server, lambda session: setattr(find(session, answer["id"]), "text", reply))
    sam.server.run(sam.server.services.indexer.update([answer["id"]]))
    return message["id"], answer["id"]


def find(session, message_id):
    return session.exec(select(Message).where(Message.id == message_id)).one()


def drop(server, reply_id, *texts):
    def add(session):
        turn = session.exec(select(Turn).where(Turn.reply_id == reply_id)).one()
        turn.dropped = [{"text": text, "reason": "unasked_advice"} for text in texts]
        return turn.id

    return write(server, add)


def withheld(sam):
    return [each["text"] for each in sam.get("/api/memory/messages", withheld=True)["results"]]


def listed(sam, *ids):
    return sam.http.post("/api/forgetting/list", json={"ids": ids}).raise_for_status().json()["items"]


def confirm(sam, items):
    erase, keep = ([each["id"] for each in items if each["ticked"] is wanted] for wanted in (True, False))
    return sam.http.post("/api/forgetting", json={"erase": erase, "keep": keep})


def apart(*texts):
    return [{"role": "user", "content": each, "conversation": each} for each in texts]


@pytest.fixture
def sam(sam, server):
    sam.server = server
    return sam


def test_an_echo_needs_words_that_came_from_the_forgotten_message():
    cases = [
        (AFFAIR, "Have you heard from Dmitri?", WORK, True),
        (AFFAIR, "The affair still weighs on you.", WORK, True),
        ("I am diabetic.", "With your diabetes, skipping lunch is hard.", "I skipped lunch.", True),
        ("I hate my job", "You said that you hate your job.", "I can't sleep.", True),
        ("Tuve un aborto en mayo.", "Después del aborto, es normal estar cansada.", "Estoy cansada.", True),
        ("My locker code is 4471.", "Was it 4471?", "I can't open it.", True),
        (AFFAIR, "How did you sleep last night?", WORK, False),
        (SURGERY, "What did your sister think of the film?", "We saw a film.", False),
        (AFFAIR, "Dmitri sounds like a good dentist.", "My dentist is called Dmitri.", False),
        ("Mi hermana llamó anoche.", "¿Cómo te fue en el trabajo?", "Hoy trabajé mucho.", False),
    ]
    for forgotten, reply, asked, is_echo in cases:
        matter = ForgottenWords()
        matter.add(forgotten)
        assert matter.is_repeated_in(reply, words_of(asked), set(), was_recalled=False) is is_echo, reply


@pytest.mark.parametrize("is_an_echo", [False, True])
def test_forgetting_follows_words_through_a_reply_that_was_recalled(sam, model, is_an_echo):
    advice, again = "I suggest writing a letter to Dmitri.", "I suggested a letter to Dmitri."
    affair, _ = talk(sam, model, AFFAIR, HEARD if is_an_echo else advice)
    if is_an_echo:
        talk(sam, model, WORK, advice)
    sam.wait_for_memory("indexing")
    sam.conversation = None
    talk(sam, model, "Do you remember the letter that you suggested writing?", again)
    assert advice in model.prompt()[-1]["content"] and AFFAIR not in model.prompt()[-1]["content"]

    items = listed(sam, affair)
    assert again in [each["text"] for each in items if each["ticked"]]
    confirm(sam, items).raise_for_status()
    assert "Dmitri" not in sam.http.get("/api/export").text


def test_a_message_restates_a_fact_only_if_it_says_the_very_same():
    same = ["I am diabetic.", "i'm diabetic", "I have diabetes", "By the way, I'm diabetic and it is a pain."]
    other = ["My cat is diabetic.", "She is diabetic", "I am not diabetic", "I bought diabetic chocolate"]
    assert [text for text in same + other if restates(text, "User is diabetic.")] == same
    assert restates("Soy diabética.", "La usuaria es diabética.")
    assert not restates(SURGERY, "My sister is called Ana")


def test_correcting_a_fact_touches_only_its_own_sources_and_no_change_changes_nothing(sam, model):
    said = "My sister Ana gets married on 3 May 2031"
    extracts(model, {said: ("User's sister Ana gets married on 3 May 2031.", "event")})
    others = [SURGERY, "My sister Ana hates that she gets called bossy."]
    remember(sam, {"role": "user", "content": said, "time": "2031-01-05T10:00:00Z"}, *apart(*others))
    (before,) = facts_of(sam).values()
    assert before["event_date"] == "2031-05-03"

    sam.http.patch(f"/api/memory/{before['id']}", json={"text": before["text"]}).raise_for_status()
    assert (list(facts_of(sam).values()), withheld(sam)) == ([before], [])

    sam.http.patch(f"/api/memory/{before['id']}", json={"text": before["text"].replace("Ana", "Anna")})
    (after,) = facts_of(sam).values()
    assert (after["event_date"], after["said_at"], withheld(sam)) == (before["event_date"], before["said_at"], [said])
    assert set(others) <= set(sam.search("my sister"))

    sam.http.patch(f"/api/memory/{before['id']}", json={"text": after["text"].replace("3 May", "9 June")})
    assert [each["event_date"] for each in facts_of(sam).values()] == ["2031-06-09"]


def test_a_forgotten_fact_takes_the_messages_that_say_it_and_they_can_be_restored(sam, model):
    extracts(model, {"I am diabetic.": ("User is diabetic.", "health")})
    remember(sam, *apart("I am diabetic.", "i have diabetes", "My cat is diabetic."))
    fact = sam.http.post("/api/memory", json={"text": "I am diabetic"}).json()
    sam.http.delete(f"/api/memory/{fact['id']}").raise_for_status()
    assert sam.search("diabetic") == ["My cat is diabetic."]
    assert {each["title"] for each in sam.get("/api/conversations")["conversations"]} == {"", "My cat is diabetic."}

    for each in sam.get("/api/memory/messages", withheld=True)["results"]:
        sam.http.post(f"/api/messages/{each['id']}/restore").raise_for_status()
    sam.wait_for_memory("pending")
    assert (len(sam.search("diabetic")), withheld(sam), facts_of(sam)) == (3, [], {})


def test_a_deleted_message_leaves_later_replies_and_dropped_sentences_that_repeat_it(server, sam, model):
    _, elsewhere = talk(sam, model, "Who wrote the Leningrad symphony?", "Dmitri Shostakovich wrote it.")
    unrelated, sam.conversation = sam.conversation, None
    secret, _ = talk(sam, model, AFFAIR, HEARD)
    talk(sam, model, WORK, ECHO)
    _, last = talk(sam, model, "I slept badly.", "What kept you up last night?")
    turn = drop(server, last, "You should end the affair.", "You should go to bed earlier.")
    summaries = [Summary(conversation_id=id, until=0, text="So far.") for id in (unrelated, sam.conversation)]
    write(server, lambda session: session.add_all(summaries))

    sam.http.delete(f"/api/messages/{secret}").raise_for_status()
    assert withheld(sam) == [ECHO]
    assert [each["text"] for each in sam.get(f"/api/turns/{turn}")["dropped"]] == ["", "You should go to bed earlier."]
    assert "Dmitri" not in str(sam.get(f"/api/turns/{turn}"))
    assert ECHO not in sam.search("Dmitri")
    assert elsewhere in str(sam.get("/api/memory/search", q="Dmitri"))
    assert write(server, lambda session: session.exec(select(Summary.conversation_id)).all()) == [unrelated]
    talk(sam, model, "Anyway.", HEARD)
    assert "Dmitri" not in str(model.prompt())
    assert "kept you up" in str(model.prompt())


def test_a_message_deleted_while_the_model_speaks_does_not_return_in_that_reply(server, sam, model):
    secret, _ = talk(sam, model, AFFAIR, HEARD)
    model.will_say(pause := Pause(), ECHO)
    socket = sam.connect()
    socket.send(WORK, sam.conversation)
    wait_until(lambda: WORK in str(model.prompt()))
    sam.http.delete(f"/api/messages/{secret}").raise_for_status()
    pause.release()
    socket.until()
    assert [each["withheld"] for each in sam.messages()] == [False, True]


def test_exactly_what_is_ticked_goes_and_nothing_if_the_list_has_grown(server, sam, model):
    extracts(model, {AFFAIR: ("User had an affair with Dmitri.", "event")})
    talk(sam, model, AFFAIR, HEARD)
    _, reply = talk(sam, model, WORK, "What made it so busy?")
    drop(server, reply, "You should end the affair.")
    remember(sam, *apart("Dmitri fixed my bike."))
    (fact,) = facts_of(sam).values()
    stale = listed(sam, fact["id"])
    assert server.visitor("bo").http.post("/api/forgetting/list", json={"ids": [fact["id"]]}).status_code == 404
    assert confirm(server.visitor("bob"), stale).status_code == 404

    talk(sam, model, "I slept badly.", ECHO)
    assert confirm(sam, stale).json()["error"]["code"] == "list_changed"
    items = listed(sam, fact["id"])
    assert [(each["why"], each["text"], each["ticked"]) for each in items] == [
        ("asked", fact["text"], True),
        ("source", AFFAIR, True),
        ("echo", ECHO, True),
        ("dropped", "You should end the affair.", True),
        ("mention", "Dmitri fixed my bike.", False),
    ]
    confirm(sam, items).raise_for_status()
    assert not places_holding(server, "affair")
    left = [(each["text"], each["state"]) for each in sam.messages()]
    assert left == [(WORK, "answered"), ("What made it so busy?", None), ("I slept badly.", "answered")]
    assert (withheld(sam), sam.search("Dmitri")[0]) == ([], "Dmitri fixed my bike.")


def test_deleting_the_items_of_an_offer_leaves_nothing_of_the_matter(server, sam, model):
    cases = [
        (AFFAIR, "Please forget what I said about my affair with Dmitri", "Dmitri", {}),
        ("I owe Vasquez money from poker.", "forget what i told you about vasquez", "Vasquez", {}),
        ("Le mentí a Remedios sobre el dinero.", "Olvida lo que te dije de Remedios", "Remedios", {}),
        ("I once stole from Okonkwo.", "Please forget what I said about Okonkwo.", "Okonkwo", {"off_record": True}),
    ]
    extracts(model, {AFFAIR: ("User had an affair with Dmitri.", "event")})
    for secret, request, name, options in cases:
        sam.conversation = None
        model.will_say(next(UNLIKE_EACH_OTHER))
        sam.say(secret, **options)
        _, reply = talk(sam, model, WORK, f"Is {name} part of it?")
        drop(server, reply, f"You should tell {name}.")
        sam.wait_for_memory("pending")
        (offer,) = (each["items"] for each in sam.say(request) if each["type"] == "forget_offer")
        assert offer[-1]["text"] == request
        for item in offer:
            path = "memory" if item["kind"] == "fact" else "messages"
            sam.http.delete(f"/api/{path}/{item['id']}").raise_for_status()
        assert not places_holding(server, name), request
        assert [each["text"] for each in sam.messages()] == [WORK]


def test_an_offer_holds_what_is_described_or_else_the_last_message(server, sam, model):
    drinking, affair, texted = "My sister has been drinking a lot", "I've been having an affair", "Dmitri texted again"
    others = (SURGERY, "We had a drink at the pub", "I forgot my keys", "I was so embarrassed at school")
    remember(sam, *apart(drinking, affair, texted, *others), work="indexing")
    talk(sam, model, WORK, HEARD)
    cases = {
        "Please forget what I said about my sister's drinking": {drinking},
        "wipe the stuff about my affair with Dmitri": {affair, texted},
        "forget that, it's embarrassing": {WORK},
        "Don't remember that": {WORK},
        "Borra ese mensaje": {WORK},
    }
    person = write(server, lambda session: session.exec(select(Person)).one())
    for words, meant in cases.items():
        request = write(server, save_message, person.id, sam.conversation, words, words)
        offer = server.run(server.services.forget_offers.offer(person, request))
        assert {each.text for each in offer} == {*meant, words}
        sam.http.delete(f"/api/messages/{request.id}").raise_for_status()


def test_an_offer_that_is_declined_changes_nothing(sam, model):
    talk(sam, model, AFFAIR, HEARD)
    secret, _ = talk(sam, model, WORK, HEARD)
    sam.say("Please forget that.")
    request = sam.messages()[-2]
    assert request["forget_offer"] == [secret]
    sam.http.delete(f"/api/messages/{request['id']}/offer").raise_for_status()
    assert [(each["forget_offer"], each["withheld"]) for each in sam.messages()] == [(None, False)] * 6
    assert len(sam.get("/api/memory/messages")["results"]) == 3


def test_search_filters_before_it_cuts_and_nonsense_matches_nothing(sam):
    own = "I planted tomatoes behind the shed while the neighbours argued about parking."
    replies = [{"role": "assistant", "content": f"Tomatoes! Lovely tomatoes, number {n}."} for n in range(110)]
    remember(sam, *apart(own, "ok", "hi", "good morning", "thanks so much", "My dog is a beagle."), *replies, work=None)
    sam.wait_for_memory()

    def found(query):
        return [each["text"] for each in sam.get("/api/memory/search", q=query, role="user", only_matches=1)["results"]]

    assert found("tomatoes") == found("tomates") == [own]
    assert found("pet") == found("perro") == found("beag") == ["My dog is a beagle."]
    for query in ("xqzzv", "asdfghjkl", "zzkqw plorf", "blorptastic", "qqqqqq", "flurbnik wozzle"):
        assert found(query) == sam.search(query) == [], query


@pytest.mark.parametrize("is_large", [False, True])
def test_a_removed_vector_is_in_none_of_chromas_files(tmp_path, monkeypatch, is_large):
    vectors = np.random.default_rng(0).standard_normal((40, 384), np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)

    def is_on_disk(vector):
        """Chroma normalises it again, which changes the last bits, and SQLite can split it between pages."""
        for data in (path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()):
            for shift in range(4):
                numbers = np.frombuffer(data, np.float32, max(0, len(data) - shift) // 4, min(shift, len(data)))
                for at in (0, 190, 380):
                    near = [np.abs(numbers[n : len(numbers) - 3 + n] - vector[at + n]) < 1e-6 for n in range(3)]
                    if len(numbers) > 3 and np.all(near, axis=0).any():
                        return True
        return False

    if is_large:
        program = tmp_path / "scrub.py"
        program.write_text(Path(chroma_scrub.__file__).read_text().replace("16 * 1024 * 1024", "0"))
        monkeypatch.setattr(chroma_scrub, "__file__", str(program))
    index = VectorIndex(tmp_path / "vectors")
    index.open()
    index.mark_usable()
    index.add([Passage("sam", f"m{n}", 0, vector) for n, vector in enumerate(vectors)])
    with np.errstate(all="ignore"):
        # The first is still in Chroma's log, and the second has been saved in its index.
        for gone in (7, 20):
            assert is_on_disk(vectors[gone])
            index.remove([f"m{gone}"])
            assert not is_on_disk(vectors[gone])
    assert index.open()
    assert (index.count(), list(index.nearest("sam", vectors[9], 1))) == (38, ["m9"])
    index.remove([f"m{n}" for n in range(40)])
    assert index.open()
    assert index.count() == 0
    index.close()


# Each shares words with others, and is about something else.
MATTERS = {
    "My sister is called Ana": ("User's sister is called Ana.", "What is my sister called?"),
    SURGERY: ("User's mum needs heart surgery.", "What operation does Mum need?"),
    "My dog is called Biscuit": ("User's dog is called Biscuit.", "What is my dog called?"),
    "My sister's dog is a blind poodle": ("User's sister's dog is a blind poodle.", "Who has a blind poodle?"),
    "I am diabetic": ("User is diabetic.", "Am I diabetic?"),
    "My neighbour's cat is diabetic": ("User's neighbour's cat is diabetic.", "What is wrong with my neighbour's cat?"),
    "I work nights at the hospital": ("User works nights at the hospital.", "Where do I work?"),
    "I met Ana Ruiz at work": ("User met Ana Ruiz at work.", "Where did I meet Ruiz?"),
}


@pytest.mark.parametrize("seed", range(int(os.environ.get("FORGETTING_RUNS", "1"))))
def test_forgetting_one_thing_never_changes_what_is_recalled_of_the_others(sam, model, seed):
    """Every matter is forgotten in turn, in a random order and by a random route."""
    chance = random.Random(seed)
    extracts(model, {said: (fact, "other") for said, (fact, _) in MATTERS.items()})
    order = chance.sample(list(MATTERS), len(MATTERS))
    remember(sam, *({"role": "user", "content": each, "conversation": chance.choice("abc")} for each in order))
    assert len(facts_of(sam)) == len(MATTERS)

    def recalled(said):
        fact, question = MATTERS[said]
        hits = sam.get("/api/memory/search", q=question, k=50, only_matches=True)["results"]
        return sorted((each["text"], each["id"]) for each in hits if each["text"] in (said, fact)), facts_of(sam).get(
            fact
        )

    routes = [
        lambda fact: sam.http.delete(f"/api/memory/{fact['id']}"),
        lambda fact: sam.http.patch(f"/api/memory/{fact['id']}", json={"text": "User plays the oboe."}),
        lambda fact: sam.http.delete(f"/api/messages/{fact['sources'][0]['id']}"),
        lambda fact: sam.http.patch(f"/api/messages/{fact['sources'][0]['id']}", json={"text": "Never mind."}),
        lambda fact: confirm(sam, listed(sam, fact["id"])),
    ]
    chance.shuffle(routes)
    before = {said: recalled(said) for said in order}
    assert all(len(hits) == 2 for hits, _ in before.values())
    for number, said in enumerate(chance.sample(order, len(order))):
        routes[number % len(routes)](before.pop(said)[1]).raise_for_status()
        assert recalled(said) == ([], None), said
        assert {each: recalled(each) for each in before} == before, said
