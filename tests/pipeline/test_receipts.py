"""What the journal keeps under `receipts`, and the receipts that are made from it."""

import json

import hushspec
import pytest
from support.bench import Person
from support.project import SECRET, STRING

from mcp_warrant.core.call import Principal
from mcp_warrant.core.effects import Effect
from mcp_warrant.core.version import VERSION
from mcp_warrant.pipeline.evidence import receipts_in

pytestmark = pytest.mark.anyio


async def receipts(bench):
    found = [receipt for entry in await bench.journal() for receipt in receipts_in(json.dumps(entry))]
    assert all(map(hushspec.parse_receipt, found))
    return found


def gist(receipt):
    return receipt["action"]["target"], receipt["decision"], *receipt["enforcement"].values()


async def test_each_decision_of_a_call_has_one_receipt_that_says_what_became_of_it(unopened):
    unopened.project.rules["tool_access"] = {"require_confirmation": ["note"]}
    async with unopened.open(receipts=True) as bench:
        await bench.call("view", {"path": ".env"}, conversation="talk")
        await bench.call("note", {"text": "a"}, person=Person(), principal=Principal("ada"))
        await bench.call("view", {"path": "notes.txt"})
        found, kept = await receipts(bench), (await bench.journal("intent"))[0]["receipts"]
    assert list(map(gist, found)) == [
        ("srv/view", "allow", "enforce", "blocked"),
        (bench.path(".env"), "deny", "enforce", "blocked"),
        ("srv/note", "warn", "enforce", "confirmed"),
        ("srv/view", "allow", "enforce", "allowed"),
        (bench.path("notes.txt"), "allow", "enforce", "allowed"),
    ]
    runtime = f"mcp-warrant/{VERSION}"
    assert found[0]["actor"] == {"principal": "local", "session_id": "talk", "runtime": runtime}
    assert found[2]["actor"] == {"principal": "ada", "runtime": runtime}
    assert len({receipt["receipt_id"] for receipt in found}) == 5
    assert {receipt["policy"]["content_hash"] for receipt in found} == {bench.rulebook.last_good.policy.content_hash()}
    assert (kept["version"], found[0]["action"].keys()) == (
        1,
        {"type", "target", "args_size", "content_hash", "content_size"},
    )


async def test_without_the_setting_there_are_none(bench):
    await bench.call("view", {"path": "notes.txt"})
    assert await receipts(bench) == []


async def test_monitor_mode_says_what_it_would_have_blocked(unopened):
    async with unopened.open(receipts=True, rules={"monitor": True}) as bench:
        await bench.call("view", {"path": ".env"})
        assert gist((await receipts(bench))[-1]) == (bench.path(".env"), "deny", "monitor", "would_block")


async def test_a_target_is_scrubbed_and_bounded(unopened):
    async with unopened.open(receipts=True) as bench:
        await bench.call("view", {"path": f"{SECRET}/{'a/' * 1000}b"})
        target = (await receipts(bench))[-1]["action"]["target"]
    assert target.startswith(bench.path("[redacted]/a"))
    assert (target[1000], target.endswith("more characters)")) == ("…", True)


async def test_of_too_many_decisions_the_objections_are_kept(unopened):
    schema = {"properties": {"paths": {"type": "array", "items": STRING}}}
    unopened.add("all", "read", schema, Effect("file_read", "paths[]"))
    async with unopened.open(receipts=True) as bench:
        await bench.call("all", {"paths": [*map(str, range(150)), ".env"]})
        await bench.call("all", {"paths": [*map(str, range(98)), ".env"]})
        decisions = [receipt["decision"] for receipt in await receipts(bench)]
    assert decisions == ["deny", *["allow"] * 198, "deny"]


async def test_a_receipt_names_the_callers_origin_and_the_posture_that_follows(unopened):
    origin = {"provider": "github", "external_participants": True, "tags": ["a"], "actor_role": {"claim": "role"}}
    states = {"open": {"capabilities": ["tool_call", "file_access"]}, "locked": {"capabilities": []}}
    moves = [{"from": "open", "to": "locked", "on": "any_violation"}]
    async with unopened.open(receipts=True, rules={"context": {"origin": origin}}) as bench:
        bench.extend(posture={"initial": "open", "states": states, "transitions": moves})
        for path in ("notes.txt", ".env"):
            await bench.call("view", {"path": path}, principal=Principal("ada", {"role": "dev\ud800"}))
        found = await receipts(bench)
    assert found[0]["action"]["origin"] == origin | {"actor_role": "dev?"}
    assert [tuple(receipt["posture"].values()) for receipt in found[1::2]] == [("open", "open"), ("open", "locked")]
