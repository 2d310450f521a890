from concurrent.futures import ThreadPoolExecutor
from http.cookies import SimpleCookie

import httpx
import pytest
from sqlmodel import select, update
from websockets.exceptions import ConnectionClosed

from companion.store.tables import Invitation, Person, Token, now
from tests.server.talk import HELLO, problem, unread
from tests.support.visitor import PASSWORD, Socket


def post(server, route, name="sam", password=PASSWORD, headers=None, **more):
    body = {"name": name, "password": password, **more}
    return httpx.post(f"{server.url}/api/{route}", json=body, headers=headers, timeout=60)


def expire(server, table):
    server.run(server.services.database.write(lambda session: session.exec(update(table).values(expires_at=now()))))


def assert_signed_out(socket):
    assert socket.receive()["code"] == "not_signed_in"
    with pytest.raises(ConnectionClosed) as closed:
        socket.receive()
    assert closed.value.rcvd.code == 4401


def test_signing_up_makes_a_plain_user_whose_secrets_are_stored_only_as_hashes(server):
    token = post(server, "signup", "Samira", role="admin").json()["token"]
    me = httpx.get(f"{server.url}/api/me", headers={"Authorization": f"Bearer {token}"}).json()
    assert (me["name"], me["role"]) == ("Samira", "user")

    person = server.run(server.services.database.read(lambda session: session.exec(select(Person)).one()))
    assert person.password_hash.startswith("$argon2id$")
    assert server.files_holding("Samira")
    assert server.files_holding(PASSWORD) == server.files_holding(token.lstrip("-")) == []


def test_a_taken_name_a_lookalike_of_it_and_unusable_credentials_are_refused(server, sam):
    for name in ("sam", " SAM ", "ｓａｍ"):
        assert problem(post(server, "signup", name)) == (409, "name_taken")
    for name in (" ", "x" * 65, "two\nlines", "nul\0"):
        assert problem(post(server, "signup", name)) == (400, "bad_name")
    for password in ("1234567", "x" * 1025):
        assert problem(post(server, "signup", "kim", password)) == (400, "weak_password")


def test_a_wrong_password_and_an_unknown_name_get_the_same_answer(server, sam):
    wrong, unknown = post(server, "login", password="not the password"), post(server, "login", "nobody")
    assert problem(wrong) == (401, "bad_login")
    assert (unknown.status_code, unknown.json()) == (401, wrong.json())


def test_five_guesses_even_at_once_throttle_that_name_and_no_other(server, sam):
    server.visitor("kim")
    with ThreadPoolExecutor(8) as threads:
        guesses = threads.map(lambda number: post(server, "login", password=f"guess number {number}"), range(8))
    assert sorted(each.status_code for each in guesses) == [401] * 5 + [429] * 3
    assert problem(post(server, "login", "SAM")) == (429, "too_many_attempts")
    assert [post(server, "login", "kim").status_code for _ in range(6)] == [200] * 6


def test_the_cookie_is_hidden_from_scripts_and_other_sites_and_opens_the_socket(server, sam):
    (cookie,) = SimpleCookie(post(server, "login").headers["set-cookie"]).values()
    assert (cookie["httponly"], cookie["samesite"], cookie["secure"]) == (True, "strict", "")
    assert unread(sam.connect(Authorization="", Cookie=f"{cookie.key}={cookie.value}")) == []

    behind_tls = post(server, "login", headers={"X-Forwarded-Proto": "https"})
    assert SimpleCookie(behind_tls.headers["set-cookie"])[cookie.key]["secure"]


def test_logging_out_revokes_that_token_and_closes_its_sockets_alone(server, sam):
    here, elsewhere = sam.connect(), sam.connect(Authorization=f"Bearer {post(server, 'login').json()['token']}")
    assert unread(here) == unread(elsewhere) == []
    sam.http.post("/api/logout").raise_for_status()
    assert_signed_out(here)
    assert problem(sam.http.get("/api/me")) == (401, "not_signed_in")
    assert unread(elsewhere) == []


def test_a_socket_with_no_token_or_one_that_has_expired_under_it_is_closed(server, sam):
    assert_signed_out(Socket(server.url, {}))
    socket = sam.connect()
    unread(socket)
    expire(server, Token)
    socket.send(HELLO)
    assert_signed_out(socket)


def test_with_a_public_name_signing_up_takes_an_invitation_that_works_once(start_server):
    server = start_server(allowed_hosts="companion.example")
    server.visitor("taken")
    code, stale = (server.run(server.services.accounts.invite()) for _ in range(2))
    refused = (403, "invitation_needed")
    assert problem(post(server, "signup")) == problem(post(server, "signup", invitation="made up")) == refused
    assert problem(post(server, "signup", "taken")) == refused
    assert problem(post(server, "signup", "taken", invitation=code)) == (409, "name_taken")
    assert post(server, "signup", invitation=code).status_code == 200
    assert problem(post(server, "signup", "kim", invitation=code)) == refused
    assert server.files_holding(stale.lstrip("-")) == []
    expire(server, Invitation)
    assert problem(post(server, "signup", "kim", invitation=stale)) == refused
