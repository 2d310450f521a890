import json

from sqlmodel import select

from companion.review import intake
from companion.store.tables import Job
from tests.review.turns import SAID, add_turn, listed, rate, sample_everything, sheet, write
from tests.server.talk import HELLO, REPLY, problem


def agree(visitor, agrees=True):
    assert visitor.http.patch("/api/me", json={"review_samples": agrees}).json()["review_samples"] is agrees


def second_opinions(session):
    return session.exec(select(Job.subject).where(Job.kind == "second_opinion")).all()


def test_a_flag_lets_operators_read_a_turn_until_it_is_taken_back(server, sam, olga):
    turn = add_turn(server, fails=())
    assert olga.get(f"/api/review/turns/{turn.id}")["message"] is None
    sam.http.post(f"/api/turns/{turn.id}/flag").raise_for_status()
    assert [item["reasons"] for item in olga.get("/api/review/queue")["items"]] == [["flagged_by_person"]]
    assert olga.get(f"/api/review/turns/{turn.id}")["message"] == SAID
    assert sam.get("/api/flags") == {"turns": [turn.id]}
    assert write(server, second_opinions) == [], "the judge model is off"

    sam.http.delete(f"/api/turns/{turn.id}/flag").raise_for_status()
    assert listed(olga) == []
    assert olga.get(f"/api/review/turns/{turn.id}")["message"] is None


def test_only_those_who_agree_are_sampled_never_off_the_record_and_withdrawing_takes_back_the_unrated(
    server, model, sam, olga
):
    sample_everything(server)
    intake.note_judge(server.services.database, True)
    assert sam.get("/api/me")["review_samples"] is False
    add_turn(server, fails=())
    agree(sam)
    add_turn(server, fails=(), off_record=True)
    rated, drafted, flagged = (add_turn(server, fails=()) for _ in range(3))
    sam.http.post(f"/api/turns/{flagged.id}/flag")
    assert listed(olga) == [flagged.id, drafted.id, rated.id]
    assert write(server, second_opinions) == [rated.id, drafted.id, flagged.id]
    failed = add_turn(server)
    assert sheet(olga, rated)["item"]["reasons"] == sheet(olga, failed)["item"]["reasons"] == ["routine"]
    model.will_say(REPLY)
    assert sam.turn(HELLO)["turn"] in listed(olga)
    rate(olga, rated, {"validates": "fail"})
    rate(olga, drafted, stage="draft")

    agree(sam, False)
    assert (listed(olga, "draft"), listed(olga, "done")) == ([], [rated.id])
    assert {flagged.id, failed.id} <= set(listed(olga))
    assert drafted.id not in write(server, second_opinions)
    assert olga.get("/api/review/plots", by="none")["groups"][0]["rates"]["misses"]["overall"] == {"value": 1, "n": 1}


def test_an_export_carries_flags_and_consent_but_its_import_summons_nobody(server, sam, olga):
    turn = add_turn(server)
    sam.http.post(f"/api/turns/{turn.id}/flag")
    agree(sam)
    file = {"file": ("mine.jsonl", sam.http.get("/api/export").content)}
    plots, kim = olga.get("/api/review/plots"), server.visitor("kim")
    assert kim.http.post("/api/imports", files=file).json() == {"messages": 2}

    lines = {each.get("type"): each for each in map(json.loads, kim.http.get("/api/export").text.splitlines())}
    assert lines["preferences"]["review_samples"] is True
    assert lines["turn"]["flagged_at"] == sam.get(f"/api/turns/{turn.id}")["flagged_at"] is not None
    kim.conversation = kim.get("/api/conversations")["conversations"][0]["id"]
    assert problem(kim.http.post(f"/api/turns/{kim.messages()[1]['turn']}/flag")) == (409, "imported_turn")
    assert (listed(olga), olga.get("/api/review/plots")) == ([turn.id], plots)

    agree(sam, False)
    sam.http.post("/api/imports", files=file).raise_for_status()
    assert sam.get("/api/me")["review_samples"] is False


def test_each_view_of_words_is_logged_under_a_pseudonym_for_admins_alone(server, sam, olga):
    turn, quiet = add_turn(server), add_turn(server, fails=())
    person = sheet(olga, turn)["item"]["person"]
    rate(olga, turn)
    for path in (f"turns/{turn.id}", f"turns/{quiet.id}", "export", "items", "plots"):
        olga.http.get(f"/api/review/{path}").raise_for_status()
    assert problem(olga.http.get("/api/review/log")) == (403, "not_allowed")

    sam.http.delete("/api/me").raise_for_status()
    ada = server.visitor("ada", "admin")
    log = ada.get("/api/review/log")["views"]
    assert [(each["way"], each["with_verdicts"]) for each in log] == [
        ("export", True),
        ("api", True),
        ("console", False),
    ]
    assert {(each["operator"], each["turn"], each["person"]) for each in log} == {("olga", turn.id, person)}
    assert ada.get("/api/review/log", before=log[1]["id"])["views"] == log[2:]
