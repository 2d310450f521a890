import re

import pytest
from playwright.sync_api import expect

from companion.hub import Progress
from tests.browser.tab import ASKS_ABOUT_IT, HARD_WEEK
from tests.support.scripted_model import Pause, Status
from tests.support.server import wait_until

FIRST_SENTENCE = "That sounds like a long week."


def hold_in_mid_reply(tab, model):
    pause = Pause()
    model.will_say(f"{FIRST_SENTENCE} What", pause, " happened?")
    tab.send(HARD_WEEK)
    expect(tab.arriving).to_have_text(FIRST_SENTENCE)
    return pause


class Line:
    """Carries the page's socket to the server, and can be cut."""

    def __init__(self, page):
        self.is_up = True
        page.route_web_socket("**/ws/chat", self._connect)

    def _connect(self, socket):
        if self.is_up:
            self._ends = (socket, socket.connect_to_server())
        else:
            socket.close()

    def cut(self):
        self.is_up = False
        for end in self._ends:
            end.close()


def test_stop_keeps_what_was_said_and_reaches_the_model(tab, model):
    pause = hold_in_mid_reply(tab, model)
    tab.button("Stop").click()
    expect(tab.replies).to_have_text([FIRST_SENTENCE])
    expect(tab.log).to_contain_text("You stopped this reply.")
    expect(tab.button("Stop")).to_be_hidden()
    wait_until(pause.client_left.is_set)


def test_a_model_fault_keeps_the_words_and_retry_gets_the_reply(tab, model):
    model.will_say(Status(500))
    tab.send(HARD_WEEK)
    expect(tab.log).to_contain_text("Your words are kept.")
    tab.page.reload()

    model.will_say(ASKS_ABOUT_IT)
    tab.button("Retry").click()
    expect(tab.replies).to_have_text([ASKS_ABOUT_IT])
    expect(tab.said).to_have_text([HARD_WEEK])
    expect(tab.button("Retry")).to_be_hidden()


@pytest.mark.parametrize("finishes", ["while away", "after reconnecting"])
def test_the_socket_drops_in_mid_reply_and_the_reply_is_there_once(new_tab, server, model, sam, finishes):
    tab = new_tab(server, sam)
    line = Line(tab.page)
    pause = hold_in_mid_reply(tab.visit(), model)
    line.cut()
    expect(tab.status).to_contain_text("Reconnecting")
    sam.conversation = sam.get("/api/conversations")["conversations"][0]["id"]
    if finishes == "while away":
        pause.release()
        wait_until(lambda: len(sam.messages()) == 2)
    line.is_up = True
    expect(tab.status).not_to_contain_text("Reconnecting")
    pause.release()

    expect(tab.status).to_be_empty()
    expect(tab.said).to_have_text([HARD_WEEK])
    expect(tab.replies).to_have_text([ASKS_ABOUT_IT])
    assert [message["text"] for message in sam.messages()] == [HARD_WEEK, ASKS_ABOUT_IT]


def test_words_sent_while_the_server_is_down_are_answered_when_it_is_back(tab, server, model):
    model.will_say(ASKS_ABOUT_IT)
    tab.say(HARD_WEEK)
    server.stop()
    expect(tab.status).to_contain_text("Reconnecting")
    tab.send("We had three deadlines on the same day.")
    expect(tab.log).to_contain_text("Not sent yet.")

    model.will_say("Three deadlines in one day is a lot. How did it go?")
    server.start()
    expect(tab.replies).to_have_text([ASKS_ABOUT_IT, "Three deadlines in one day is a lot. How did it go?"])
    expect(tab.said).to_have_count(2)
    expect(tab.status).to_be_empty()


def test_someone_waiting_for_a_busy_model_sees_their_place_move_up(new_tab, start_server, model):
    server = start_server(parallel_replies=1)
    tab = new_tab(server, server.visitor("sam")).visit()
    first, second = Pause(), Pause()
    model.will_say(first, ASKS_ABOUT_IT)
    model.will_say(second, ASKS_ABOUT_IT)
    model.will_say(ASKS_ABOUT_IT)
    server.visitor("ana").connect().send(HARD_WEEK)
    wait_until(first.reached.is_set)
    behind = server.visitor("ben").connect()
    behind.send(HARD_WEEK)
    behind.until("queue")

    tab.send(HARD_WEEK)
    expect(tab.status).to_contain_text("number 2 in line")
    first.release()
    expect(tab.status).to_have_text("You’re next in line.")
    second.release()
    expect(tab.replies).to_have_text([ASKS_ABOUT_IT])


def test_a_download_shows_its_progress_until_the_model_is_ready(new_tab, server):
    server.services.model.progress = Progress("downloading", "model.gguf", done=250, total=1000)
    tab = new_tab(server).visit()
    expect(tab.status).to_contain_text("Downloading the model")
    expect(tab.page.get_by_role("progressbar")).to_have_js_property("value", 0.25)

    server.services.model.progress = Progress("downloading", "model.gguf", done=800, total=1000)
    expect(tab.page.locator("#preparation")).to_have_text(re.compile("80%"))
    server.services.model.progress = Progress("ready")
    expect(tab.page.get_by_role("progressbar")).to_be_hidden()
    expect(tab.status).to_be_empty()
