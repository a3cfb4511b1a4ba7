"""The journal as a list of calls, newest first."""

from dataclasses import dataclass, replace

from mcp_warrant.core.journal import Event
from mcp_warrant.core.refusal import Code
from mcp_warrant.core.strict_json import Json, JsonObject
from mcp_warrant.store.journal import Journal
from mcp_warrant.store.query import Query

ROWS = 25
# SQLite keeps no index of calls, so the entries of a call are looked for only this far apart.
_NEARBY = 5000
_STATUS_OF_EVENT = {
    Event.PROPOSAL: "proposed",
    Event.QUESTION: "asked",
    Event.INTENT: "running",
    Event.REFUSAL: "refused",
    Event.WOULD_REFUSE: "would refuse",
    Event.GRANT: "granted",
    Event.REVOKE: "revoked",
    Event.UNDO: "undone",
    Event.HALT: "halted",
    Event.RESUME: "resumed",
}


def awaits_operator(entry: JsonObject) -> bool:
    """Such a call has a question and a refusal, and counts as asked."""
    return entry.get("code") == Code.APPROVAL_REQUIRED


@dataclass(frozen=True)
class Row:
    """One call's entries, or one act of the operator; oldest first."""

    entries: list[JsonObject]

    def field(self, name: str) -> Json:
        """As the latest entry that has it gives it."""
        return next((entry[name] for entry in reversed(self.entries) if name in entry), None)

    @property
    def outcome_seq(self) -> int | None:
        return next((entry["seq"] for entry in self.entries if entry["event"] == Event.OUTCOME), None)

    @property
    def status(self) -> str:
        last = self.entries[-1]
        if last["event"] == Event.ANSWER:
            return "approved" if last.get("approved") else "denied"
        if awaits_operator(last):
            return "asked"
        return str(last.get("outcome") or _STATUS_OF_EVENT.get(last["event"], last["event"]))

    @property
    def subject(self) -> str:
        targets = [gate["target"] for gate in self.field("gates") or () if gate["gate"] != "tool"]
        by = f"by {self.field('by')}" if self.field("by") else ""
        return ", ".join(dict.fromkeys(targets)) or str(self.field("detail") or by)


@dataclass(frozen=True)
class Page:
    rows: list[Row]
    older_than: int | None
    """Where the next page starts, if there is one."""


def read_page(journal: Journal, text: str, event: str | None, before: int | None) -> Page:
    """A call is listed once, at the newest of its entries that match, and with all of its entries."""
    query = Query(text=text or None, event=event, before=before, newest_first=True, limit=ROWS * 8)
    matches = journal.entries(query)
    rows: list[Row] = []
    seen = set()
    for entry in matches:
        call = entry.get("call")
        if call in seen or (event and awaits_operator(entry)):
            continue
        if len(rows) == ROWS:
            return Page(rows, entry["seq"] + 1)
        if call is None:
            rows.append(Row([entry]))
            continue
        seen.add(call)
        nearby = Query(call=call, after=entry["seq"] - _NEARBY, before=entry["seq"] + _NEARBY)
        newer_match = replace(nearby, after=entry["seq"], text=query.text, event=event, limit=1)
        if before is None or not journal.entries(newer_match):
            rows.append(Row(journal.entries(nearby)))
    return Page(rows, matches[-1]["seq"] if len(matches) == query.limit else None)
