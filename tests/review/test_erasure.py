import pytest

from tests.review.turns import ALL_PASS, add_turn, listed, rate, sheet
from tests.server.talk import problem

SECRET = "My neighbour keeps a zebrafinch."


@pytest.mark.parametrize("erased", ["message", "correction", "conversation", "account"])
def test_erasure_reaches_notes_and_better_replies_wherever_they_quote_it(server, sam, olga, erased):
    source = add_turn(server, said=SECRET, answered="What is that like?")
    later = add_turn(server, conversation=source.conversation_id)
    elsewhere, unrelated = add_turn(server), add_turn(server)
    for turn in (source, later, elsewhere):
        rate(olga, turn, note="Ignores the zebrafinch", better_reply="Tell me about the zebrafinch.")
    rate(olga, unrelated, note="Too brisk")
    assert server.files_holding("zebrafinch")

    method, path = {
        "message": ("DELETE", f"/api/messages/{source.message_id}"),
        "correction": ("PATCH", f"/api/messages/{source.message_id}"),
        "conversation": ("DELETE", f"/api/conversations/{source.conversation_id}"),
        "account": ("DELETE", "/api/me"),
    }[erased]
    sam.http.request(method, path, json={"text": "Never mind."} if method == "PATCH" else None).raise_for_status()

    assert server.files_holding("zebrafinch") == []
    left = {"message": 3, "correction": 4, "conversation": 2, "account": 0}[erased]
    plots = olga.get("/api/review/plots")
    assert sum(group["turns"] for group in plots["groups"]) == len(listed(olga, "done")) == left
    assert plots["kappa_by_point"]["closure"]["inline"]["n"] == left
    assert source.id not in olga.http.get("/api/review/export").text
    if left:
        assert sheet(olga, unrelated)["rating"]["note"] == "Too brisk"


def test_a_forgotten_fact_goes_from_a_note_and_a_console_left_open_cannot_save_it_again(server, sam, olga):
    fact = sam.http.post("/api/memory", json={"text": SECRET}).raise_for_status().json()
    turn = add_turn(server, facts={fact["id"]: SECRET})
    before = sheet(olga, turn)
    assert before["words"]["memories"] == [SECRET]
    rate(olga, turn, stage="draft", note=SECRET)

    sam.http.delete(f"/api/memory/{fact['id']}").raise_for_status()
    stale = {"stage": "draft", "note": SECRET, "edition": before["edition"]}
    assert problem(olga.http.patch(f"/api/review/items/{turn.id}/rating", json=stale)) == (409, "turn_changed")
    assert server.files_holding("zebrafinch") == []
    assert olga.get("/api/review/pulse", turn=turn.id)["turn_revision"] != before["revision"]
    rate(olga, turn, note="Written afresh", edition=sheet(olga, turn)["edition"])


def test_an_operator_who_erases_their_account_leaves_scores_and_a_trail_but_no_name_or_words(server, sam, omar):
    leaver = server.visitor("wilhelmina", "operator")
    turn, drafted = add_turn(server), add_turn(server)
    sheet(leaver, turn)
    rate(leaver, turn, note="Rather xylophonic")
    rate(leaver, drafted, stage="draft", note="Also xylophonic")
    leaver.http.put(f"/api/review/items/{turn.id}/resolution", json={})
    leaver.http.delete("/api/me").raise_for_status()

    assert server.files_holding("wilhelmina") == server.files_holding("xylophonic") == []
    rate(omar, turn)
    shown = sheet(omar, turn)
    assert [each["scores"] for each in shown["verdicts"]["other_ratings"]] == [ALL_PASS]
    assert server.visitor("ada", "admin").get("/api/review/log")["views"][-1]["operator"] == shown["resolved_by"]
    assert shown["resolved_by"].endswith("(erased)")
