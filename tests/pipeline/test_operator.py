"""What an operator's acts leave in the journal, and on the disk."""

import pytest
from support.raw_client import refusal

from mcp_warrant.core.errors import WarrantError
from mcp_warrant.store import sqlite
from mcp_warrant.store.checkpoint_file import folder_lock

pytestmark = pytest.mark.anyio


async def question(bench):
    return await bench.operator.approval(refusal(await bench.call("store", {"path": "a", "text": "b"}))["approval_id"])


async def test_each_act_is_on_disk_when_it_returns_and_says_who_did_it(unopened, monkeypatch):
    flushes = []

    async def flushed(act):
        flushes.clear()
        done = await act
        assert flushes
        entry = (await bench.journal())[-1]
        return done, {name: entry[name] for name in entry.keys() - {"seq", "chain"}}

    monkeypatch.setattr(sqlite, "flush_descriptor", flushes.append)
    async with unopened.open(on_disk=True) as bench, folder_lock(bench.project.state):
        asked, operator, by = await question(bench), bench.operator, {"time": bench.clock(), "by": "kit"}
        about = {"principal": "local", "server": "srv", "tool": "store", **by}
        _, entry = await flushed(operator.answer(asked.id, False, "console", "kit"))
        assert entry == {"event": "answer", "approval": asked.id, "approved": False, "channel": "console", **about}
        grant, entry = await flushed(operator.grant(asked, 60, str(bench.root), "terminal", "kit"))
        extent = f"for 1 minute, under {bench.root}"
        assert entry == {"event": "grant", "approval": grant.id, "channel": "terminal", "detail": extent, **about}
        assert (await flushed(operator.revoke(grant.id, "kit")))[1] == {
            "event": "revoke",
            "approval": grant.id,
            **about,
        }
        assert (await flushed(operator.halt("kit")))[1] == {"event": "halt", **by}
        assert (await flushed(operator.resume("kit")))[1] == {"event": "resume", **by}
        with pytest.raises(WarrantError, match=f"no grant {grant.id} stands"):
            await operator.revoke(grant.id, "kit")


@pytest.mark.parametrize(
    ("seconds", "extent"),
    [(30 * 86400, "30 days"), (7200, "2 hours"), (5400, "90 minutes"), (61, "61 seconds"), (0.5, "0.5 seconds")],
)
async def test_a_grants_length_is_journaled_in_its_largest_whole_unit(bench, seconds, extent):
    await bench.operator.grant(await question(bench), seconds, None, "terminal", "kit")
    assert (await bench.journal("grant"))[0]["detail"] == f"for {extent}"


@pytest.mark.parametrize("folder", ["src", "/a\0b"])
async def test_a_grants_folder_is_an_absolute_path(bench, folder):
    with pytest.raises(WarrantError, match="absolute path"):
        await bench.operator.grant(await question(bench), 60, folder, "terminal", "kit")
    assert await bench.operator.grants() == []


async def test_a_damaged_question_is_counted_where_it_cannot_be_listed(bench):
    await question(bench)
    assert await bench.operator.damage_notice() is None
    await bench.store.transact(lambda transaction: transaction.database.run("UPDATE approvals SET body = '{'"))
    assert await bench.operator.pending() == []
    assert (await bench.operator.damage_notice()).startswith("Not listed: 1 question damaged")
