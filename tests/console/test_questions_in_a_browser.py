import re
import time

import pytest
from playwright.sync_api import expect
from support.browsing import (
    PHONE,
    SCRIPT,
    button,
    card_of,
    enter,
    fits,
    is_whole,
    on_both_databases,
    opened,
    press,
    ready,
    search,
    visit,
)
from support.project import SECRET
from support.raw_client import code

MARKUP = '"><img src=x onerror=alert(1) id=planted></pre><script>alert(2)</script>{{ 7*7 }}\u202e\ud800'
MARKUP_SHOWN = MARKUP[:-2] + "\\u202e\\ud800"


@pytest.fixture(autouse=True)
def no_question_left(world, page):
    yield
    home, token = world.link.partition("?")[0], page.locator("[name=token]").first.input_value()
    for action in ("halt", "resume"):
        page.request.post(home + action, form={"token": token}, headers={"Origin": home[:-1]}, max_redirects=0)


def overwrite(world, name, content="new\n"):
    """A call that asks, since the file exists."""
    file = world.project.root / name
    if not file.exists():
        world.project.write(name, "old\n")
    return world.model.call("write_file", path=str(file), content=content)


def point_at(target):
    target.hover()
    box = target.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def give_two_grants(world, page):
    for name in ("one", "two"):
        card = card_of(page, overwrite(world, f"{name}/a.txt"))
        press(card, "Approve and grant")
        expect(card.locator(".ending")).to_have_text("approved")


def double_click(page, target, pause):
    """With a pause, as by a slow hand, the browser counts two single clicks."""
    place = point_at(ready(target))
    if pause is None:
        page.mouse.dblclick(*place)
        return
    # The clicks carry their times, so that a busy machine does not stretch the pause into two separate acts.
    send, began = page.context.new_cdp_session(page).send, time.time()
    click = {"x": place[0], "y": place[1], "button": "left", "clickCount": 1}
    for delay in (0, pause):
        page.wait_for_timeout(delay)
        for kind in ("mousePressed", "mouseReleased"):
            send("Input.dispatchMouseEvent", click | {"type": kind, "timestamp": began + delay / 1000})


def test_a_question_names_its_act_and_is_answered_in_place(world, page):
    file = world.project.write("kitchen/menu.txt", "bread\nsoup of the day\n")
    write = "kitchen/menu.txt", "bread\ncake of the day\n"
    first, card = card_of(page, overwrite(world, "first.txt")), card_of(page, overwrite(world, *write))
    expect(card.get_by_role("heading")).to_have_text("Write kitchen/menu.txt")
    expect(card.locator(".removed")).to_have_text("-soup of the day")
    expect(card.locator("mark")).to_have_text(["soup", "cake"])
    colour = "line => getComputedStyle(line).backgroundColor"
    assert len({card.locator(kind).evaluate(colour) for kind in (".added", ".removed", ".context")}) == 3

    button(card, "Approve").focus()
    page.evaluate("window.stayed = true")
    place = card.bounding_box(), page.evaluate("scrollY")
    page.keyboard.press("Enter")
    expect(card.locator(".ending")).to_have_text("approved")
    expect(card.locator("summary").first).to_be_focused()
    assert (card.bounding_box(), page.evaluate("window.stayed && scrollY")) == place
    expect(button(first, "Approve")).to_be_enabled()
    assert code(overwrite(world, *write)) is None
    assert file.read_text() == "bread\ncake of the day\n"


@on_both_databases
def test_approve_on_a_changed_file_shows_the_new_diff_and_approves_nothing(world, page):
    card = card_of(page, overwrite(world, "moving.txt"))
    expect(card.locator(".removed")).to_have_text("-old")
    polls = []
    page.route("**/live*", lambda route: polls.append(route))
    with page.expect_request("**/live*"):  # Held, so that the page learns of the change only from the answer.
        pass
    file = world.project.write("moving.txt", f"mine {SECRET}\n")
    press(card, "Approve")
    expect(card.locator(".said")).to_contain_text("out of date")
    page.unroute("**/live*")
    expect(card.get_by_role("alert")).to_contain_text("out of date")
    expect(card.locator(".removed")).to_have_text("-mine [redacted]")

    world.project.write("moving.txt", "mine again\n")
    expect(card.locator(".removed")).to_have_text("-mine again")
    press(card, "Approve as it is now")
    expect(card.locator(".ending")).to_have_text("approved")
    assert code(overwrite(world, "moving.txt")) is None
    assert file.read_text() == "new\n"


@pytest.mark.parametrize("pause", [None, 400])
def test_a_double_click_gives_one_answer(world, page, pause):
    names = [f"double-{pause}-{number}.txt" for number in range(2)]
    first, second = (card_of(page, overwrite(world, name)) for name in names)
    expect(second).to_be_visible()
    double_click(page, button(first, "Approve"), pause)
    expect(first.locator(".said")).to_contain_text("Approved.")
    assert [code(overwrite(world, name)) for name in names] == [None, "approval_required"]
    expect(page.locator(".failed, #notice.bad")).to_have_count(0)


def test_without_scripts_a_form_that_is_sent_twice_counts_once(world, browser):
    with browser.new_context(java_script_enabled=False) as context:
        result, plain = overwrite(world, "plain.txt"), context.new_page()
        plain.goto(world.link)
        with plain.expect_request("**/approve") as sent:
            press(card_of(plain, result), "Approve")
        expect(plain.get_by_text("Approved.")).to_be_visible()
        again = plain.request.post(sent.value.url, data=sent.value.post_data, headers={"Origin": plain.url[:-1]})
        assert (again.status, "Approved." in again.text()) == (200, True)
    assert code(overwrite(world, "plain.txt")) is None


@pytest.mark.parametrize(("world", "pause"), [("sqlite", None), ("postgres", 400)], indirect=["world"])
def test_a_double_click_on_halt_halts(world, page, pause):
    double_click(page, button(page, "Halt"), pause)
    expect(page.get_by_role("alert").filter(has_text="Halted.")).to_be_visible()
    assert code(world.model.call("note", text="x")) == "halted"
    assert "note" not in [call["name"] for call in world.project.received()]
    press(page, "Resume")
    expect(page.get_by_text("Resumed.")).to_be_visible()
    assert code(world.model.call("read_text_file", path=str(world.project.root / "notes.txt"))) is None


def test_many_questions_are_a_compact_list_that_is_worked_by_keyboard(world, page):
    names = [f"many-{number}.txt" for number in range(8)]
    cards = [card_of(page, overwrite(world, name)) for name in names]
    page.reload()
    expect(page.locator(".question .diff:visible")).to_have_count(1)
    assert cards[-1].bounding_box()["height"] < 60

    def answer(card, key, ending):
        expect(card.locator("summary").first).to_be_focused()
        expect(card.locator(".diff")).to_be_visible()
        expect(button(card, "Approve")).to_be_enabled()
        page.keyboard.press(key)
        expect(card.locator(".ending")).to_have_text(ending)

    for key in ("j", "j", "ArrowDown", "k"):
        page.keyboard.press(key)
    answer(cards[1], "a", "approved")
    answer(cards[2], "d", "denied")
    # A question that is not shown is opened by the key, and not answered.
    cards[6].locator("summary").first.focus()
    page.keyboard.press("a")
    expect(cards[6].locator(".diff")).to_be_visible()
    waiting = "approval_required"
    assert [code(overwrite(world, names[at])) for at in (0, 1, 2, 3, 6)] == [
        waiting,
        None,
        "declined",
        waiting,
        waiting,
    ]


@on_both_databases
def test_a_denied_call_is_listed_and_counted_as_refused(world, page):
    before = int(re.search(r"<strong>(\d+)</strong> refused", page.request.get(page.url + "timeline").text())[1])
    card = card_of(page, overwrite(world, "unwanted.txt"))
    press(card, "Deny")
    expect(card.get_by_text("Denied.")).to_be_visible()
    for next_answer in ("declined", "approval_required"):
        expect(search(page, "unwanted.txt", kind="refused").locator(".state")).to_have_text(["denied"])
        expect(page.locator(".key.refused strong")).to_have_text(str(before + 1))
        assert code(overwrite(world, "unwanted.txt")) == next_answer
    assert (world.project.root / "unwanted.txt").read_text() == "old\n"


def test_markup_in_arguments_stays_text_and_a_denied_call_never_runs(world, page):
    write = {"path": str(world.project.root / '"><b id=planted>/a'), "text": MARKUP}
    card = card_of(page, world.model.call("store", **write))
    expect(card.locator(".added")).to_have_text("+" + MARKUP_SHOWN)
    assert page.locator("#planted").count() == 0
    press(card, "Deny")
    expect(page.get_by_text("Denied.")).to_be_visible()
    assert code(world.model.call("store", **write)) == "declined"
    assert "planted" not in str(world.project.received())

    expect(search(page, '"><b id=planted>').first).to_contain_text("onerror=alert(1)")
    assert page.locator("#planted").count() == 0


def test_a_diff_shows_no_secret(world, page):
    world.project.write("copied.txt", f"token {SECRET}\n")
    card = card_of(page, overwrite(world, "copied.txt", ""))
    expect(card.locator(".removed")).to_have_text("-token [redacted]")
    assert SECRET not in page.content()

    # Answered elsewhere, the card keeps its place, so that no other button moves under the pointer.
    place = card.bounding_box()
    world.project.cli("deny", card.get_attribute("data-id"))
    expect(card.get_by_text("No longer open")).to_be_visible()
    expect(button(card, "Deny")).to_be_disabled()
    assert card.bounding_box() == place


@on_both_databases
def test_a_grant_takes_a_relative_folder_that_covers_the_call(world, page):
    folder = "drafts/" + "a-long-name-" * 8
    page.set_viewport_size(PHONE)
    card = card_of(page, overwrite(world, f"{folder}/deep/a.txt"))
    expect(card.get_by_label("under")).to_have_value(f"{folder}/deep")
    card.get_by_label("under").fill("./darfts")
    press(card, "Approve and grant")
    expect(card.locator(".said")).to_contain_text(f"{world.project.root}/darfts does not cover this call")

    card.get_by_label("under").fill(f"{folder}/deep/..")
    expect(card.locator(".whole-folder")).to_have_text(f"{world.project.root}/{folder}")
    assert is_whole(card.locator(".whole-folder"))
    assert fits(page)
    press(card, "Approve and grant")
    expect(card.get_by_text("Approved, and granted")).to_be_visible()
    assert code(overwrite(world, f"{folder}/granted.txt")) is None
    assert code(overwrite(world, "outside.txt")) == "approval_required"
    expect(opened(search(page, "granted.txt")).locator(".story")).to_contain_text("a grant that")

    visit(page, "Grants")
    assert is_whole(page.get_by_text(f"{world.project.root}/{folder}"))
    assert is_whole(button(page, "Revoke"))
    assert fits(page)
    press(page, "Revoke")
    expect(page.get_by_text("No grant stands")).to_be_visible()
    assert code(overwrite(world, f"{folder}/granted.txt", "newer\n")) == "approval_required"


def test_a_double_click_on_revoke_ends_one_grant_and_the_page_follows_the_other(world, page):
    give_two_grants(world, page)
    visit(page, "Grants")
    double_click(page, button(page, "Revoke").first, 400)
    expect(page.locator(".grants li")).to_have_count(1)
    page.mouse.move(0, 0)
    assert world.project.cli("revoke", page.locator("[name=id]").input_value()).returncode == 0
    expect(page.get_by_text("No grant stands")).to_be_visible()


def test_a_double_click_before_the_script_has_loaded_ends_one_grant(world, page, browser):
    give_two_grants(world, page)
    with browser.new_context() as context:
        early = context.new_page()
        early.route("**/live.js", lambda route: route.abort(), times=1)
        enter(early, world.link, "grants")
        place = point_at(button(early, "Revoke").first)
        # The page's clock stands still, so that the second click is a prompt one on a busy machine too.
        send = context.new_cdp_session(early).send
        send("Animation.enable")
        send("Animation.setPlaybackRate", {"playbackRate": 0})
        with early.expect_event("load"):
            early.mouse.click(*place)
        early.mouse.click(*place)
        assert early.locator("[aria-busy]").count() == 0
        assert early.locator(".grants li").count() == 1
    assert len(re.findall("write_file", world.project.cli("grants").stdout)) == 1


def test_a_question_has_a_link_that_outlasts_it(world, page):
    cards = [card_of(page, overwrite(world, f"linked-{number}.txt")) for number in range(2)]
    link = f"{page.url}questions/{cards[1].get_attribute('data-id')}"
    page.goto(link)
    expect(cards[1].locator("summary").first).to_be_focused()
    press(cards[1], "Deny")
    expect(page.get_by_text("Denied.")).to_be_visible()
    page.goto(link)
    expect(page.locator(".story")).to_contain_text("Denied by")


def test_definitions_show_what_is_held_now(world, page):
    def describe(description):
        tools = [tool | {"description": description} if tool["name"] == "shell" else tool for tool in SCRIPT["tools"]]
        world.project.scripted(tools=tools)

    visit(page, "Definitions")
    expect(page.get_by_text("Nothing is held")).to_be_visible()
    describe(MARKUP[:-1])
    visit(page, "Definitions")
    expect(page.locator(".change .removed")).to_contain_text("Runs shell.")
    expect(page.locator(".change .added")).to_contain_text("<script>alert(2)</script>{{ 7*7 }}\\u202e")
    assert page.locator("#planted").count() == 0

    describe("Runs a command.")
    assert world.project.cli("review", "--yes").returncode == 0
    expect(page.get_by_text("Nothing is held")).to_be_visible()
    describe("Runs anything.")
    press(page, "Ask the servers again")
    expect(page.locator(".change .added")).to_contain_text("Runs anything.")
    describe("Runs a command.")


def test_light_and_dark_with_nothing_from_outside(world, page):
    requested, grounds = [], set()
    page.on("request", lambda request: requested.append(request.url))
    page.reload()
    for theme in ("dark", "light"):
        page.emulate_media(color_scheme=theme)
        grounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(grounds) == 2
    assert "key=" not in page.url
    assert all(url.startswith(page.url) for url in requested)
