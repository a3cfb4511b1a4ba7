from functools import partial
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect
from support import real_servers
from support.console import running_console
from support.issuer import Issuer
from support.project import SECRET, TOOLS, Project
from support.raw_client import code, refusal
from support.replica import RESOURCE, Replica

MARKUP = '"><img src=x onerror=alert(1) id=planted></pre><script>alert(2)</script>{{ 7*7 }}\u202e\ud800'
MARKUP_SHOWN = MARKUP[:-2] + "\\u202e\\ud800"


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("console"))
    project.configure({"files": real_servers.filesystem(project.root), "scripted": project.scripted()})
    with running_console(project) as link, project.connect() as model:
        yield SimpleNamespace(project=project, link=link, model=model)


@pytest.fixture
def page(world, tab):
    tab.goto(world.link)
    return tab


def card_of(page, result):
    assert code(result) == "approval_required"
    return page.locator(f"[data-id='{refusal(result)['approval_id']}']")


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def visit(page, name):
    page.get_by_role("navigation", name="Pages", exact=True).get_by_role("link", name=name).click()


def search(page, text, kind="Everything"):
    visit(page, "Timeline")
    page.get_by_label("Kind of call").select_option(label=kind)
    page.get_by_role("searchbox").fill(text)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    return page.locator("details.call")


def test_a_question_appears_live_is_approved_by_keyboard_and_undone(world, page):
    file = world.project.write("menu.txt", "bread\nsoup\n")
    write = {"path": str(file), "content": "bread\ncake\n"}
    card = card_of(page, world.model.call("write_file", **write))
    expect(card.locator(".removed")).to_have_text("-soup")
    expect(card.locator(".added")).to_have_text("+cake")
    colour = "line => getComputedStyle(line).backgroundColor"
    assert len({card.locator(kind).evaluate(colour) for kind in (".added", ".removed", ".context")}) == 3

    for _ in range(20):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.textContent") == "Approve":
            break
    page.keyboard.press("Enter")
    expect(page.get_by_text("Approved.")).to_be_visible()
    assert code(world.model.call("write_file", **write)) is None
    assert file.read_text() == "bread\ncake\n"

    row = search(page, "menu.txt", "Allowed")
    row.locator("summary").press("Enter")
    expect(row.locator(".gates tbody tr")).to_contain_text(["tool allow files/write_file", "file_write allow"])
    press(row, "Undo this call")
    expect(page.get_by_text(f"Undone: restored {file}")).to_be_visible()
    assert file.read_text() == "bread\nsoup\n"


def test_markup_in_arguments_stays_text_and_a_denied_call_never_runs(world, page):
    write = {"path": str(world.project.root / '"><b id=planted>/a'), "text": MARKUP}
    card = card_of(page, world.model.call("store", **write))
    expect(card.locator(".added")).to_have_text("+" + MARKUP_SHOWN)
    assert page.locator("#planted").count() == 0
    press(card, "Deny")
    expect(page.get_by_text("Denied.")).to_be_visible()
    assert code(world.model.call("store", **write)) == "declined"
    assert world.project.received() == []

    expect(search(page, '"><b id=planted>').first).to_contain_text("onerror=alert(1)")
    assert page.locator("#planted").count() == 0


def test_a_diff_shows_no_secret(world, page):
    file = world.project.write("copied.txt", f"token {SECRET}\n")
    card = card_of(page, world.model.call("write_file", path=str(file), content=""))
    expect(card.locator(".removed")).to_have_text("-token [redacted]")
    assert SECRET not in page.content()

    # Answered elsewhere, the card keeps its place, so that no other button moves under the pointer.
    place = card.bounding_box()
    world.project.cli("deny", card.get_attribute("data-id"))
    expect(card.get_by_text("No longer open")).to_be_visible()
    expect(card.get_by_role("button", name="Deny")).to_be_disabled()
    assert card.bounding_box() == place


def test_a_grant_is_given_listed_and_revoked(world, page):
    inside, outside = (str(world.project.write(name, "old")) for name in ("drafts/a.txt", "b.txt"))
    press(card_of(page, world.model.call("write_file", path=inside, content="1")), "Approve and grant")
    expect(page.get_by_text("Approved, and granted")).to_be_visible()
    assert code(world.model.call("write_file", path=inside, content="2")) is None
    press(card_of(page, world.model.call("write_file", path=outside, content="2")), "Deny")
    expect(page.get_by_text("Denied.")).to_be_visible()

    visit(page, "Grants")
    expect(page.locator("tbody tr")).to_contain_text(f"files/write_file {world.project.root}/drafts")
    press(page, "Revoke")
    expect(page.get_by_text("No grant stands")).to_be_visible()
    visit(page, "Approvals")
    press(card_of(page, world.model.call("write_file", path=inside, content="3")), "Deny")
    expect(page.get_by_text("Denied.")).to_be_visible()


def test_a_refusal_shows_its_gate_and_rule(world, page):
    assert code(world.model.call("browse", url="https://elsewhere.example/")) == "effect_denied"
    row = search(page, "ELSEWHERE.example", "Refused")
    expect(row.locator(".gates tbody tr").last).to_contain_text("egress deny elsewhere.example rules.egress")
    expect(page.locator(".chart rect.refused").first).to_be_visible()


def test_halt_and_resume(world, page):
    press(page, "Halt")
    expect(page.get_by_role("alert").filter(has_text="Halted.")).to_be_visible()
    assert code(world.model.call("note", text="x")) == "halted"
    assert world.project.received() == []
    press(page, "Resume")
    expect(page.get_by_text("Resumed.")).to_be_visible()
    assert code(world.model.call("read_text_file", path=str(world.project.root / "notes.txt"))) is None


def test_held_definitions_are_diffs_and_servers_are_asked_only_on_request(world, page):
    visit(page, "Definitions")
    expect(page.get_by_text("Nothing is held")).to_be_visible()
    changed = [{**tool, "description": MARKUP[:-1]} if tool["name"] == "shell" else tool for tool in TOOLS]
    world.project.scripted(tools=changed)
    page.reload()
    expect(page.get_by_text("Nothing is held")).to_be_visible()
    press(page, "Ask the servers again")
    expect(page.locator(".change .removed")).to_contain_text("Runs shell.")
    expect(page.locator(".change .added")).to_contain_text("<script>alert(2)</script>{{ 7*7 }}\\u202e")
    assert page.locator("#planted").count() == 0


def test_light_and_dark_with_nothing_from_outside(world, page):
    requested, grounds = [], set()
    page.on("request", lambda request: requested.append(request.url))
    for theme in ("light", "dark"):
        page.emulate_media(color_scheme=theme)
        page.reload()
        grounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(grounds) == 2
    assert "key=" not in page.url
    assert all(url.startswith(page.url) for url in requested)


def test_with_auth_only_another_person_with_the_role_approves(project, tab):
    with Issuer() as issuer:
        approvers = {"client_id": "console", "role": "approver"}
        auth = {"issuer": issuer.url, "resource": RESOURCE, "approvers": approvers}
        project.configure(auth=auth, approval={"allow_own": False})
        with running_console(project) as link, Replica(project) as service:
            call = partial(service.call, issuer.token("al", RESOURCE), "store", {"path": "notes.txt", "text": "x"})
            tab.goto(link)
            home = tab.url
            card = card_of(tab, call())
            expect(card.get_by_role("button", name="Deny")).to_be_disabled()

            def log_in(name, *roles):
                issuer.sign_in(name, roles=roles)
                tab.goto(home + "login")

            log_in("cy", "reader")
            expect(tab.get_by_text("does not have the role")).to_be_visible()
            tab.goto(home)
            card.locator("form[action='/approve']").evaluate(
                "form => { form.querySelector('fieldset').disabled = false; form.submit() }"
            )
            expect(tab.get_by_text("Only an approver may do this")).to_be_visible()

            log_in("al", "approver")
            press(card, "Approve")
            expect(tab.get_by_text("another person has to approve")).to_be_visible()
            assert code(call()) == "approval_required"
            assert project.received() == []

            log_in("bo", "approver")
            press(card, "Approve")
            expect(tab.get_by_text("Approved.")).to_be_visible()
            assert code(call()) is None
    assert [(entry["by"], entry["channel"]) for entry in project.journal() if "approved" in entry] == [
        ("bo", "console")
    ]
