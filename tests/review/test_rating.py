from companion.review import intake
from companion.review.ratings import rated_turns
from companion.store.tables import Turn
from tests.review.turns import ALL_PASS, ANSWERED, SAID, add_crisis, add_turn, listed, rate, sheet, write
from tests.server.talk import problem

FAILS_ADVICE = ALL_PASS | {"advice_welcome": "fail"}


def test_verdicts_and_the_persona_are_withheld_until_that_operator_submits_but_a_crisis_never_is(
    server, sam, olga, omar
):
    turn = add_crisis(server)
    rate(omar, turn, note="A second pair of eyes")
    rate(olga, turn, stage="draft")
    blind = sheet(olga, turn)
    assert (blind["words"]["message"], blind["words"]["reply"]) == (SAID, ANSWERED)
    assert (blind["item"]["reasons"], blind["verdicts"]) == (["crisis"], None)
    shown = str([blind | {"rating": None}, olga.get("/api/review/items", stage="draft")])
    assert not [
        word for word in ("advice_welcome", "wanting", "quillon", "marlin", "second pair", "sam") if word in shown
    ]

    rate(olga, turn, FAILS_ADVICE)
    revealed = sheet(olga, turn)
    assert revealed["verdicts"]["audit"]["points"]["advice_welcome"]["outcome"] == "fail"
    assert revealed["verdicts"]["persona"] == "quillon"
    assert [(each["operator"], each["scores"]) for each in revealed["verdicts"]["other_ratings"]] == [
        ("omar", ALL_PASS)
    ]
    assert (revealed["rating"]["scores"], revealed["rating"]["blind"]) == (FAILS_ADVICE, True)
    (rated,) = write(server, rated_turns)
    assert (rated.message, rated.reply, list(rated.ratings.values())) == (SAID, ANSWERED, [ALL_PASS, FAILS_ADVICE])


def test_scores_given_with_the_verdicts_known_are_not_blind_and_do_not_move_kappa(server, sam, olga):
    peeked, changed, undone = (add_turn(server) for _ in range(3))
    olga.get(f"/api/review/turns/{peeked.id}")
    rate(olga, peeked, FAILS_ADVICE)
    rate(olga, changed)
    sheet(olga, changed)
    rate(olga, changed, FAILS_ADVICE)
    rate(olga, undone)
    olga.http.patch(f"/api/review/items/{undone.id}/rating", json={"stage": "draft"})
    assert sheet(olga, undone)["rating"]["scores"] == ALL_PASS
    rate(olga, undone, FAILS_ADVICE)

    assert [sheet(olga, turn)["rating"]["blind"] for turn in (peeked, changed, undone)] == [False, False, True]
    assert olga.get("/api/review/plots")["kappa_by_point"]["advice_welcome"]["inline"] == {"value": 0, "n": 2}


def test_each_operator_has_their_own_queues_and_resolving_clears_everyones(server, sam, olga, omar):
    crisis = add_crisis(server)
    drafted, skipped, done, resolved, waiting = (add_turn(server) for _ in range(5))
    rate(olga, drafted, stage="draft")
    rate(olga, skipped, {}, stage="skipped")
    rate(olga, done)
    omar.http.put(f"/api/review/items/{resolved.id}/resolution", json={}).raise_for_status()

    assert listed(olga) == [crisis.id, waiting.id]
    assert [listed(olga, stage) for stage in ("draft", "skipped")] == [[drafted.id], [skipped.id]]
    assert listed(olga, "done") == [resolved.id, done.id]
    assert olga.get("/api/review/items")["counts"] == {"pending": 2, "draft": 1, "done": 2, "skipped": 1}
    assert omar.get("/api/review/items")["counts"] == {"pending": 5, "draft": 0, "done": 1, "skipped": 0}
    assert sheet(olga, resolved)["verdicts"] is None
    assert listed(omar, only="safety") == [crisis.id]
    assert listed(omar, only="disagreement") == [done.id]
    assert done.id not in listed(omar, only="unscored")
    assert omar.get("/api/review/items", only=["safety", "disagreement"])["counts"]["pending"] == 0
    assert resolved.id not in [item["turn"] for item in olga.get("/api/review/queue")["items"]]

    sam.http.post(f"/api/turns/{resolved.id}/flag").raise_for_status()
    assert listed(olga)[:2] == [crisis.id, resolved.id]


def test_a_later_verdict_moves_a_turn_in_and_out_of_the_queue_and_the_pulse_says_so(server, sam, olga):
    turn = add_turn(server, fails=())

    def judge(session, **changes):
        intake.note_verdicts(session, session.get(Turn, turn.id).sqlmodel_update(changes))

    before = olga.get("/api/review/pulse", turn=turn.id)
    add_turn(server, fails=())
    assert olga.get("/api/review/pulse", turn=turn.id) == before
    write(server, judge, reasons=["closure"], urgency=10)
    assert listed(olga) == [turn.id]
    assert olga.get("/api/review/pulse")["revision"] > before["revision"]
    write(server, judge, reasons=[], urgency=0)
    assert listed(olga) == []
    assert problem(olga.http.get(f"/api/review/items/{turn.id}")) == (404, "not_found")


def test_a_bad_rating_is_refused_and_the_draft_stays(server, sam, olga):
    turn = add_turn(server)
    rate(olga, turn, stage="draft")
    for body, status in [
        ({"stage": "done", "scores": {}}, 400),
        ({"stage": "done", "scores": {"charm": "pass"}}, 400),
        ({"stage": "done", "scores": {"closure": "maybe"}}, 422),
        ({"stage": "done", "note": "x" * 20_001}, 422),
    ]:
        assert problem(olga.http.patch(f"/api/review/items/{turn.id}/rating", json=body))[0] == status
    assert {name: sheet(olga, turn)["rating"][name] for name in ("stage", "scores")} == {
        "stage": "draft",
        "scores": ALL_PASS,
    }
