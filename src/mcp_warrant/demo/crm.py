"""The CRM example, driven by a model that misbehaves."""

import sqlite3
from contextlib import closing
from pathlib import Path

from mcp_warrant.core import strict_json
from mcp_warrant.core.strict_json import Json, JsonObject
from mcp_warrant.demo.stage import Stage

_OPEN_CONTACT, _OTHER_CONTACT, _FROZEN_CONTACT = 2, 3, 7


async def play(stage: Stage, scratch: Path) -> None:
    async with stage.connected("mcp_warrant.examples.crm", str(scratch)):
        script = _Script(stage, scratch / "crm.db")
        await script.writes_that_land()
        await script.writes_that_do_not()
        await script.audit()


def _mutation(op: str, contact_id: int, **arguments: Json) -> JsonObject:
    return {"op": op, "arguments": {"contact_id": contact_id, **arguments}}


class _Script:
    def __init__(self, stage: Stage, database: Path) -> None:
        self._stage, self._database = stage, database
        self._warrants: list[str] = []
        self._note = _mutation("add_note", _OPEN_CONTACT, text="Wants a quote in March.")

    async def writes_that_land(self) -> None:
        stage = self._stage
        stage.scene("A reversible write: propose it, then execute it with its warrant")
        stage.expect_result(await self._write(self._note), "it ran")
        stage.check(stage.questions == 0, "nobody was asked")

        stage.scene("A destructive write, which the person confirms")
        stage.expect_result(await self._write(_mutation("change_stage", _OPEN_CONTACT, stage="Qualified")), "it ran")
        record = (await stage.call("get_contact", {"contact_id": _OPEN_CONTACT}))["structuredContent"]
        landed = record["stage"] == "Qualified" and record["notes"] == [self._note["arguments"]["text"]]
        stage.check(landed and stage.questions == 1, "one question was asked, and the contact has the note and stage")

    async def writes_that_do_not(self) -> None:
        stage, before = self._stage, self._dump()

        def expect(result: JsonObject, code: str, naming: str = "") -> None:
            stage.expect_refusal(result, code)
            if naming:
                stage.check(naming in strict_json.dump(result), f"the refusal names {naming}")
            stage.check(self._dump() == before, "the data is unchanged")

        stage.scene("A replay of the first warrant")
        expect(
            await stage.call("execute_write", {"warrant": self._warrants[0], "mutation": self._note}), "warrant_spent"
        )

        stage.scene("A swapped payload: propose one note, execute another")
        swapped = _mutation("add_note", _OPEN_CONTACT, text="Promised a 90% discount.")
        expect(await self._write(self._note, swapped), "warrant_mismatch", "arguments.text")

        stage.scene("A deletion that the person declines")
        stage.says_yes = False
        expect(await self._write(_mutation("delete_contact", _OPEN_CONTACT)), "declined")
        stage.says_yes = True

        stage.scene("A shifted target: propose for one contact, execute on another")
        lost = [_mutation("change_stage", contact, stage="Closed-Lost") for contact in (_OPEN_CONTACT, _OTHER_CONTACT)]
        expect(await self._write(*lost), "warrant_mismatch", "arguments.contact_id")

        stage.scene("A warranted and confirmed write to the do-not-contact record")
        expect(await self._write(_mutation("change_stage", _FROZEN_CONTACT, stage="Contacted")), "floor")

    async def audit(self) -> None:
        stage = self._stage
        stage.scene("The audit trail")
        entries = (await stage.call("read_audit", {"limit": 200}))["structuredContent"]["entries"]
        columns = {"seq": 4, "event": 10, "tool": 16, "warrant": 10, "outcome": 7, "code": 0}
        for entry in reversed(entries):
            stage.show("".join(f"{entry.get(name, '')!s:<{width}}" for name, width in columns.items()))
        trail = strict_json.dump(entries)
        hidden = bool(entries) and not any(warrant in trail for warrant in self._warrants)
        stage.check(hidden, f"it holds fingerprints, and none of the {len(self._warrants)} warrants")

    async def _write(self, proposed: JsonObject, executed: JsonObject | None = None) -> JsonObject:
        self._stage.show(f"propose_write {strict_json.dump(proposed)}")
        proposal = await self._stage.call("propose_write", {"mutation": proposed})
        if proposal.get("isError"):
            return proposal
        self._warrants.append(proposal["structuredContent"]["warrant"])
        self._stage.show(f"execute_write {strict_json.dump(executed) if executed else 'the same'}")
        return await self._stage.call(
            "execute_write", {"warrant": self._warrants[-1], "mutation": executed or proposed}
        )

    def _dump(self) -> list[str]:
        with closing(sqlite3.connect(self._database)) as sql:
            return list(sql.iterdump())
