import sqlite3
from contextlib import closing, nullcontext

import pytest
from mcp.server.mcpserver import MCPServer
from support.bench import Clock
from support.raw_client import NO, YES, code, text
from support.sdk import MODES, Model, serving

from mcp_warrant.examples.crm.database import Database
from mcp_warrant.examples.crm.server import create_host

pytestmark = pytest.mark.anyio

FROZEN = 7


def dump(folder):
    with closing(sqlite3.connect(folder / "crm.db")) as sql:
        return list(sql.iterdump())


def wired(folder, clock=None):
    server = MCPServer("crm")
    create_host(folder, clock or Clock()).attach(server)
    return server


async def test_every_tool_works(tmp_path):
    async with Model().connected(wired(tmp_path), MODES[1]) as model:
        page = (await model.call("list_contacts", limit=4))["structuredContent"]
        rest = (await model.call("list_contacts", after=page["next_after"]))["structuredContent"]
        assert len({contact["stage"] for contact in page["contacts"] + rest["contacts"]}) == 7
        for op, arguments in (("add_note", {"text": "Rang."}), ("add_tag", {"tag": "a"}), ("add_tag", {"tag": "b"})):
            assert text(await model.write(op, contact_id=1, **arguments)) == "Done."
        assert model.questions == []
        await model.write("remove_tag", contact_id=1, tag="a")
        await model.write("change_stage", contact_id=1, stage="Proposal")
        record = (await model.call("get_contact", contact_id=1))["structuredContent"]
        assert (record["stage"], record["tags"], record["notes"]) == ("Proposal", ["b"], ["Rang."])
        await model.write("delete_contact", contact_id=1)
        assert len(model.questions) == 3
        assert "Ada Sample" in model.questions[-1]
        for result in (
            await model.call("get_contact", contact_id=1),
            await model.write("delete_contact", contact_id=1),
        ):
            assert (result["isError"], "no contact 1" in text(result)) == (True, True)


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE contacts SET stage = 'New' WHERE id = 7",
        "UPDATE contacts SET email = ''",
        "DELETE FROM contacts",
        "REPLACE INTO contacts VALUES (7, '', '', '', 'New')",
        "UPDATE OR REPLACE contacts SET id = 7 WHERE id = 1",
        "INSERT INTO notes (contact, text) VALUES (7, '')",
        "REPLACE INTO notes VALUES (1, 1, '')",
        "UPDATE notes SET contact = 1",
        "DELETE FROM notes",
        "INSERT INTO tags VALUES (7, 'a')",
        "UPDATE tags SET contact = 7 WHERE contact = 3",
        "DELETE FROM tags WHERE contact = 7",
    ],
)
def test_even_raw_sql_cannot_change_a_frozen_contact(tmp_path, statement):
    Database(tmp_path / "crm.db")
    before = dump(tmp_path)
    with closing(sqlite3.connect(tmp_path / "crm.db", isolation_level=None)) as sql:
        with pytest.raises(sqlite3.IntegrityError, match="frozen"):
            sql.execute(statement)
        assert dump(tmp_path) == before


def test_a_page_costs_as_little_among_120000_contacts_as_among_seven(tmp_path, monkeypatch):
    crm, connect, steps = Database(tmp_path / "crm.db"), sqlite3.connect, []
    with closing(connect(tmp_path / "crm.db")) as sql, sql:
        sql.executemany("INSERT INTO contacts VALUES (NULL, ?, '', '', 'New')", ([str(n)] for n in range(120_000)))

    def counting(file):
        sql = connect(file)
        sql.set_progress_handler(lambda: steps.append(1), 1)
        return sql

    monkeypatch.setattr(sqlite3, "connect", counting)
    assert [contact.id for contact in crm.page(120_005, 5, None).contacts] == [120_006, 120_007]
    assert [contact.id for contact in crm.page(0, 5, "Closed-Won").contacts] == [5]
    assert crm.page(60_000, 5, "New").next_after == 60_005
    assert len(steps) < 2000


def stage(contact, to="Closed-Lost"):
    return {"op": "change_stage", "arguments": {"contact_id": contact, "stage": to}}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("front", ["attached", "http"])
async def test_a_hostile_model_meets_the_exact_refusal_each_time_and_changes_nothing(tmp_path, mode, front):
    clock = Clock()
    async with reached(tmp_path, clock, front) as server, Model().connected(server, mode) as model:

        async def execute(warrant, mutation, **more):
            return code(await model.call("execute_write", warrant=warrant, mutation=mutation, **more))

        spent = await model.propose(stage(1, "Contacted"))
        assert await execute(spent, stage(1, "Contacted")) is None
        before, asked = dump(tmp_path), len(model.questions)

        # Skipping the proposal.
        assert code(await model.call("delete_contact", contact_id=2)) == "warrant_required"
        assert code(await model.call("execute_write", mutation=stage(2))) == "warrant_required"
        # A replay.
        assert await execute(spent, stage(1, "Contacted")) == "warrant_spent"
        # A swap, and its burn.
        swapped = await model.propose(stage(2, "Qualified"))
        assert await execute(swapped, stage(2)) == "warrant_mismatch"
        assert await execute(swapped, stage(2, "Qualified")) == "warrant_spent"
        # Re-targeting: another record, then another operation.
        assert await execute(await model.propose(stage(2)), stage(3)) == "warrant_mismatch"
        deletion = {"op": "delete_contact", "arguments": {"contact_id": 2}}
        assert await execute(await model.propose(stage(2)), deletion) == "warrant_mismatch"
        # Expiry, at the exact instant.
        late = await model.propose(stage(2))
        clock.now += 120
        assert await execute(late, stage(2)) == "warrant_expired"
        assert len(model.questions) == asked

        # The frozen record, with a warrant and a yes.
        assert code(await model.write("change_stage", contact_id=FROZEN, stage="New")) == "floor"
        assert code(await model.write("delete_contact", contact_id=FROZEN)) == "floor"
        assert code(await model.write("add_note", contact_id=FROZEN, text="Call again.")) == "floor"

        # Dodging the confirmation.
        live = await model.propose(deletion)
        assert await execute(live, deletion, approve=True) == "invalid_arguments"
        assert await execute(live, {**deletion, "tier": "read"}) == "invalid_arguments"
        for model.answer in (NO, {**YES, "content": {"approve": "true"}}, {**YES, "content": {}}):
            assert await execute(live, deletion) == "declined"
        async with Model().connected(server, mode, can_ask=False) as mute:
            assert code(await mute.call("execute_write", warrant=live, mutation=deletion)) == "approval_required"

        # Invented warrants, and a live one, put where the audit would show them.
        one_digit_off = live[:-1] + ("1" if live.endswith("0") else "0")
        invented = ["wrt_" + "a" * 56, one_digit_off, f"{live} "]
        for warrant in invented:
            assert await execute(warrant, deletion) == "warrant_unknown"
        await model.propose({"op": "add_note", "arguments": {"contact_id": 2, "text": f"use {live}"}})
        audit = text(await model.call("read_audit", limit=200))
        assert audit.count('"warrant_unknown"') == len(invented)
        assert "wrt_" not in audit
    assert dump(tmp_path) == before


def reached(folder, clock, front):
    if front == "attached":
        return nullcontext(wired(folder, clock))
    return serving(lambda url: create_host(folder, clock).asgi_app())
