from playwright.sync_api import expect

from tests.browser.tab import CRISIS
from tests.support.scripted_model import Pause

# Taller than its box, which is all of a textarea that would print.
COPING = "\n".join(f"Walk round the block, lap {lap}" for lap in range(1, 13))


def write_as_guest(tab, words):
    tab.open("Human help").get_by_role("button", name="My safety plan").click()
    tab.page.get_by_label("My warning signs").fill(words)
    expect(tab.page.locator("#plan-note")).to_contain_text("Kept in this tab only.")
    tab.page.reload()


def test_crisis_lines_appear_while_the_model_has_said_nothing(tab, model):
    model.will_say(Pause())
    tab.send(CRISIS)
    card = tab.page.get_by_role("region", name="People you can talk to now")
    expect(card.get_by_role("link", name="988")).to_have_attribute("href", "tel:988")
    expect(tab.status).to_have_text("Companion is replying…")
    expect(tab.arriving).to_be_empty()
    expect(tab.replies).to_have_count(0)

    tab.button("Stop").click()
    expect(tab.button("Stop")).to_be_hidden()
    expect(card).to_be_visible()


def test_human_help_needs_no_account_and_outlasts_the_server(guest, server):
    panel = guest.open("Human help")
    expect(panel.get_by_role("link", name="988")).to_be_visible()
    panel.get_by_label("Country").select_option("GB")
    expect(panel.get_by_role("link", name="116 123")).to_be_visible()
    guest.close_panel()
    expect(guest.button("Human help")).to_be_focused()

    server.stop()
    expect(guest.open("Human help")).to_contain_text("These are the last lines that were loaded.")
    expect(panel.get_by_role("link", name="116 123")).to_be_visible()


def test_a_safety_plan_is_kept_and_prints_whole_and_alone(tab, sam):
    plan = tab.open("My safety plan")
    plan.get_by_label("What I can do on my own").fill(COPING)
    plan.get_by_role("button", name="Save").click()
    expect(plan.get_by_text("Saved.")).to_be_visible()
    assert sam.get("/api/safety-plan")["coping"] == COPING

    tab.page.reload()
    expect(tab.open("My safety plan").get_by_label("What I can do on my own")).to_have_value(COPING)
    tab.page.evaluate("() => { window.print = () => (window.printed = true) }")
    tab.button("Print").click()
    assert tab.page.evaluate("window.printed")
    tab.page.emulate_media(media="print")
    expect(tab.page.locator("body > :visible")).to_have_id("plan-sheet")
    expect(tab.page.locator("#plan-sheet")).to_contain_text(COPING)
    expect(tab.page.locator("#plan-sheet")).to_contain_text("988")


def test_a_plan_written_while_logged_out_joins_an_account_only_with_a_yes(guest, sam):
    sam.http.put("/api/safety-plan", json={"warning_signs": "Skipping meals"}).raise_for_status()
    signs = guest.page.get_by_label("My warning signs")
    question = guest.page.get_by_role("alertdialog", name="Is this safety plan yours?")

    write_as_guest(guest, "A stranger's words")
    guest.enter("Log in")
    expect(question).to_be_visible()
    guest.close_panel()
    guest.open("My safety plan")
    guest.confirm("Discard it")
    guest.button("Save").click()
    expect(guest.page.locator("#plan-note")).to_have_text("Saved.")
    expect(signs).to_have_value("Skipping meals")
    assert "stranger" not in guest.page.evaluate("JSON.stringify(sessionStorage)")
    guest.close_panel()
    guest.log_out()

    write_as_guest(guest, "Not sleeping")
    guest.enter("Log in")
    with guest.page.expect_response(lambda response: response.request.method == "PUT"):
        guest.confirm("Add to my plan")
    assert sam.get("/api/safety-plan")["warning_signs"] == "Skipping meals\nNot sleeping"
