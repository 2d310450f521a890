from tests.memory.traces import places_holding
from tests.support.history import extracts, facts_of, remember, statuses

SECRET = "My dog is called Zanzibar"
FACT = {SECRET: ("User's dog is called Zanzibar.", "pet")}


def ask_for_the_name(sam, model, reply="I don't remember that."):
    sam.conversation = None
    model.will_say(reply)
    return sam.turn("What's my dog's name?")


def test_a_forgotten_fact_stays_gone_and_is_not_recalled_through_its_source_or_an_echo(server, sam, model):
    extracts(model, FACT)
    model.will_say("Zanzibar is a lovely name.")
    sam.say(SECRET)
    source = sam.conversation
    sam.wait_for_memory("pending")
    recalled = ask_for_the_name(sam, model, "Your dog is called Zanzibar.")
    sam.wait_for_memory()
    sam.http.delete(f"/api/memory/{facts_of(sam)[FACT[SECRET][0]]['id']}").raise_for_status()
    assert not places_holding(server, FACT[SECRET][0])
    assert "Zanzibar" not in str(sam.get(f"/api/turns/{recalled['turn']}"))

    server.run(server.services.indexer.start_afresh())
    server.restart()
    sam.wait_for_memory("pending")
    assert statuses(sam) == {}
    assert "Zanzibar" not in str(sam.search("dog Zanzibar"))
    for conversation in (sam.conversation, source):
        sam.conversation = conversation
        model.will_say("I don't remember that.")
        sam.say("Do you remember my dog's name?")
        assert "Zanzibar" not in str(model.prompt())
    assert sam.messages()[0]["text"] == SECRET


def test_a_deleted_conversation_is_in_no_file_by_the_time_of_the_answer(server, sam, model):
    extracts(model, FACT)
    model.will_say("Zanzibar is a lovely name.")
    sam.say(SECRET)
    source = sam.conversation
    sam.wait_for_memory("pending")
    assert ask_for_the_name(sam, model, "Yes, you told me about your dog.")["memories"]
    assert places_holding(server, "Zanzibar")
    sam.http.delete(f"/api/conversations/{source}").raise_for_status()
    assert not places_holding(server, "Zanzibar")
    assert statuses(sam) == {}


def test_a_corrected_message_is_no_longer_recalled_as_it_was(server, sam, model):
    extracts(model, {f"I live in {city}": (f"User lives in {city}.", "home") for city in ("Paris", "Lyon")})
    model.will_say("Paris is a beautiful city.")
    sam.say("I live in Paris")
    sam.wait_for_memory("pending")
    sam.http.patch(f"/api/messages/{sam.messages()[0]['id']}", json={"text": "I live in Lyon"}).raise_for_status()
    assert "Paris" not in str(sam.search("where do I live? Paris"))
    sam.wait_for_memory("pending")
    assert statuses(sam) == {"User lives in Lyon.": "current"}
    model.will_say("You live in Lyon.")
    sam.say("Do you remember where I live?")
    assert "Paris" not in str(model.prompt())


def test_erasing_sam_costs_sam1_nothing(server, sam, model):
    other = server.visitor("sam1")
    extracts(model, FACT | {"I keep bees": ("User keeps bees.", "taste")})
    remember(sam, SECRET)
    remember(other, "I keep bees")
    sam.http.delete("/api/me").raise_for_status()
    assert not places_holding(server, "Zanzibar")
    assert sam.http.get("/api/me").status_code == 401
    assert set(other.search("dog called Zanzibar")) == {"I keep bees", "User keeps bees."}
    assert server.services.indexer.vectors._collection.count() == 2


def test_forgetting_where_they_moved_to_does_not_move_them_back(sam, model):
    moves = {"I live in Leeds": ("User lives in Leeds.", "home"), "I moved to Cork": ("User moved to Cork.", "home")}
    extracts(model, moves, "replaces")
    remember(sam, *moves)
    sam.http.delete(f"/api/memory/{facts_of(sam)['User moved to Cork.']['id']}").raise_for_status()
    assert statuses(sam) == {"User lives in Leeds.": "superseded"}


def test_a_fact_can_be_added_and_corrected_by_its_owner_alone(server, sam, model):
    fact = sam.http.post("/api/memory", json={"text": "My dog is called Zanzibar"}).json()
    assert server.visitor("bo").http.delete(f"/api/memory/{fact['id']}").status_code == 404
    sam.http.patch(f"/api/memory/{fact['id']}", json={"text": "My dog is called Pip"}).raise_for_status()
    assert not places_holding(server, "Zanzibar")
    assert ask_for_the_name(sam, model, "Your dog is called Pip.")["memories"] == ["My dog is called Pip"]


def test_forget_that_offers_the_forgetting_and_never_claims_it(sam, model):
    model.will_say("Zanzibar is a lovely name.")
    sam.say(SECRET)
    frames = sam.say("Please forget what I just told you.")
    (offer,) = (each for each in frames if each["type"] == "forget_offer")
    assert SECRET in [item["text"] for item in offer["items"]]
    assert frames[-1]["prepared"]
    assert "haven't erased" in frames[-1]["text"]


def test_what_is_said_off_the_record_or_while_paused_is_never_recalled(sam, model):
    model.will_say("Zanzibar is a lovely name.")
    sam.say(SECRET, off_record=True)
    sam.conversation = None
    sam.http.patch("/api/me", json={"memory_paused": True})
    model.will_say("Zanzibar is a lovely name.")
    sam.say(SECRET)
    sam.http.patch("/api/me", json={"memory_paused": False})
    sam.wait_for_memory("pending")
    assert sam.search("Zanzibar") == []
    assert model.forms_asked == []
