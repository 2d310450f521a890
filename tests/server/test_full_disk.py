import pytest
from sqlalchemy import event, text

from companion.errors import StorageFull
from tests.server.talk import HELLO, REPLY, problem, said

# Longer than a page, so that it cannot fit in a gap that is left.
LONG = HELLO + " " * 9000


def test_on_a_full_disk_nothing_is_acknowledged_and_a_resend_works_once_there_is_room(server, model, sam):
    database = server.services.database

    def execute(statement):
        server.run(database.write(lambda session: session.exec(text(statement))))

    execute("CREATE TABLE ballast (filling)")
    # SQLite raises the limit to the present size, and beyond that fails as it does on a full disk.
    event.listen(database.engine, "checkout", lambda connection, *_: connection.execute("PRAGMA max_page_count=1"))
    with pytest.raises(StorageFull):
        for _ in range(1000):
            execute("INSERT INTO ballast VALUES (zeroblob(3000))")

    (error,) = sam.say(LONG, id="one")
    assert (error["id"], error["code"]) == ("one", "storage_full")
    assert "Free some space" in error["message"]
    plan = {"coping": "x" * 4000, "people": "x" * 4000}
    assert problem(sam.http.put("/api/safety-plan", json=plan)) == (507, "storage_full")
    assert sam.get("/api/conversations") == {"conversations": []}

    event.listen(database.engine, "checkout", lambda connection, *_: connection.execute("PRAGMA max_page_count=99999"))
    model.will_say(REPLY)
    assert sam.say(LONG, id="one")[-1]["text"] == REPLY
    assert said(sam) == [LONG, REPLY]
