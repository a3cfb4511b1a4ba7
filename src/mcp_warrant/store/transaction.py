"""All that can be read or changed in the store, in SQL that both databases share."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter

from mcp_warrant.core import strict_json
from mcp_warrant.core.approval_states import ANSWERABLE, OPEN, TRANSITIONS, ApprovalState, Trigger
from mcp_warrant.core.journal import Entry, Event, Outcome
from mcp_warrant.core.records import Approval, Grant, WarrantRecord, WarrantState
from mcp_warrant.core.refusal import Code, Refusal
from mcp_warrant.core.strict_json import JsonObject
from mcp_warrant.store.database import Database, Liveness, Value, as_key
from mcp_warrant.store.journal import PAGE, Journal
from mcp_warrant.store.keys import Keys
from mcp_warrant.store.query import Query

Stored = TypeVar("Stored", Approval, Grant)

CLOCK_SLACK = 5
"""Seconds by which a clock may be behind the latest time that the store has seen."""
KEEP_EXPIRED = 7 * 24 * 3600
"""Seconds past its expiry for which a warrant still gets its own refusal, and a question can be looked up."""
_LEAVE_IN_DOUBT = "UPDATE intents SET writer = NULL WHERE call = ? AND writer IS NOT NULL"
_HEADING = ("call", "principal", "server", "tool", "tier", "warrant", "conversation")
_IS_OPEN, _IS_ANSWERABLE = (
    f"state IN ({', '.join(repr(state.value) for state in sorted(states))}) AND expires_at > ?"
    for states in (OPEN, ANSWERABLE)
)


class Transaction:
    def __init__(self, database: Database, keys: Keys, clock: Callable[[], float]) -> None:
        self.database, self._clock = database, clock
        self.journal = Journal(database, keys)
        self.appended = self.closed_intent = False
        self.opened: list[str] = []
        """The calls whose intents the present work has opened."""

    # The journal

    def append(self, entry: Entry) -> int:
        return self._append(entry.to_json())

    def _append(self, fields: JsonObject) -> int:
        self.note_clock()
        self.appended = True
        return self.journal.append(fields)

    def entries(self, query: Query) -> list[JsonObject]:
        return self.journal.entries(query)

    def entry(self, seq: int) -> JsonObject | None:
        return next(iter(self.entries(Query(after=seq - 1, before=seq + 1))), None)

    # Intents. A row is open while it names its writer, and in doubt once it names none.

    def open_intent(self, entry: Entry, repeat_key: str) -> int:
        if entry.call is None:
            raise ValueError("an intent needs the id of its call")
        self._require_steady_clock()
        fields = entry.to_json()
        heading = strict_json.dump({name: fields[name] for name in _HEADING if name in fields})
        writer = self.database.own_writer()
        self.database.run("INSERT INTO intents VALUES (?, ?, ?, ?)", entry.call, repeat_key, writer, heading)
        self.opened.append(entry.call)
        return self._append(fields)

    def close_intent(self, entry: Entry, *, first_attempt: bool = False) -> int:
        return self._close(entry.to_json(), first_attempt)

    def _close(self, fields: JsonObject, first_attempt: bool = False) -> int:
        call, outcome, database = fields.get("call"), fields.get("outcome"), self.database
        if outcome == Outcome.OK:
            database.run(
                "DELETE FROM intents WHERE call IN (SELECT call FROM intents WHERE writer IS NULL"
                f" AND repeat_key = (SELECT repeat_key FROM intents WHERE call = ?) {database.skip_locked})",
                call,
            )
        change = _LEAVE_IN_DOUBT if outcome == Outcome.UNKNOWN else "DELETE FROM intents WHERE call = ?"
        self.closed_intent = True
        if first_attempt:
            database.run(change, call)  # This saves a round trip.
        elif not database.changed(change, call):
            # A commit that seemed to fail, and is now tried again, may have gone through.
            for recorded in self.entries(Query(event=Event.OUTCOME, call=call, outcome=outcome, limit=1)):
                return int(recorded["seq"])
        return self._append(fields)

    def has_history(self, repeat_key: str, call_key: str) -> bool:
        """Whether an identical write has an intent or a question. Few have, and one round trip tells."""
        either = (
            "SELECT 1 FROM intents WHERE repeat_key = ? UNION ALL SELECT 1 FROM approvals WHERE call_key = ? LIMIT 1"
        )
        return bool(self.database.rows(either, repeat_key, call_key))

    def in_doubt(self, repeat_key: str) -> bool:
        rows = self.database.rows("SELECT DISTINCT writer FROM intents WHERE repeat_key = ?", repeat_key)
        doubts = [writer is None or self._recover(writer) is not Liveness.ALIVE for (writer,) in rows]
        return any(doubts)

    def recover(self) -> None:
        """Give the outcome `unknown` to what dead writers left open."""
        for (writer,) in self.database.rows("SELECT DISTINCT writer FROM intents WHERE writer IS NOT NULL"):
            self._recover(writer)

    def _recover(self, writer: str) -> Liveness:
        liveness = self.database.liveness(writer)
        if liveness is Liveness.DEAD:
            detail = "the process that admitted this call ended before it recorded an outcome"
            self._close_open("writer", writer, Outcome.UNKNOWN, Code.OUTCOME_UNKNOWN, detail)
        return liveness

    def withdraw(self, call: str, code: Code | None) -> None:
        """Close the intent, if there is one, of a call whose admission never reached its caller."""
        self._close_open("call", call, Outcome.ERROR, code, "never sent: its admission failed or was cancelled")

    def _close_open(self, column: str, value: str, outcome: Outcome, code: Code | None, detail: str) -> None:
        select = f"SELECT heading FROM intents WHERE {column} = ? {self.database.skip_locked}"
        for (heading,) in self.database.rows(select, value):
            ending = Entry(event=Event.OUTCOME, time=self._clock(), outcome=outcome, code=code, detail=detail)
            self._close({**ending.to_json(), **strict_json.parse(heading)})

    # The halt and the clock

    def _read_status(self) -> tuple[bool, float]:
        """As of the batch's start, which comes after each of its works was handed in."""
        memo = self.database.memo
        if memo.status is None:
            rows = self.database.rows("SELECT halted <> 0, clock FROM status")
            memo.status = (bool(rows[0][0]), rows[0][1]) if rows else (True, 0)
        return memo.status

    def halted(self) -> bool:
        return self._read_status()[0]

    def require_running(self) -> None:
        if self.halted():
            raise Refusal(Code.HALTED, "the operator has halted all calls")

    def set_halted(self, halted: bool, now: float) -> None:
        self.database.lock("status")
        if halted:
            self.database.run("UPDATE status SET halted = 1")
        else:
            self.database.run("INSERT INTO status VALUES (1, 0, ?) ON CONFLICT (id) DO UPDATE SET halted = 0", now)
        self.database.memo.status = None

    def clock_went_back(self) -> bool:
        return self._read_status()[1] - self._clock() > CLOCK_SLACK

    def reset_clock(self) -> None:
        """Take the present time as right, and end the warrants and counts that were timed by the other clock."""
        now = self._clock()
        self.database.lock("status")
        self.database.run("UPDATE status SET clock = ?", now)
        self.database.run("UPDATE warrants SET state = ? WHERE state = 'live'", WarrantState.EXPIRED.value)
        self.database.run("DELETE FROM uses WHERE time > ?", now)
        self.database.memo.status = None

    def note_clock(self) -> None:
        """Remember the latest time seen, to the second, so that most transactions leave the row alone."""
        (halted, latest), now = self._read_status(), self._clock()
        if now >= latest + 1:
            behind = f"SELECT id FROM status WHERE clock < ? {self.database.skip_locked}"
            self.database.run(f"UPDATE status SET clock = ? WHERE id IN ({behind})", now, now)
            self.database.memo.status = halted, now

    def _require_steady_clock(self) -> None:
        if self.clock_went_back():
            behind = self._read_status()[1] - self._clock()
            raise Refusal(
                Code.JOURNAL_UNAVAILABLE,
                f"the clock has jumped back by {behind:,.0f} seconds, which could revive an expired warrant",
                next_step="Ask the user to correct the clock or, if it is right now, to run `mcp-warrant resume`.",
            )

    # Warrants

    def add_warrant(self, record: WarrantRecord) -> None:
        fields = strict_json.dump(dict(record.fields))
        values = record.hash, record.minted_at, record.expires_at, fields, record.state.value
        self.database.run("INSERT INTO warrants VALUES (?, ?, ?, ?, ?)", *values)

    def warrant(self, hash: str) -> WarrantRecord | None:
        select = "SELECT minted_at, expires_at, fields, state FROM warrants WHERE hash = ?"
        for minted_at, expires_at, fields, state in self.database.rows(select, hash):
            return WarrantRecord(hash, minted_at, expires_at, strict_json.parse(fields), WarrantState(state))
        return None

    def end_warrant(self, hash: str, state: WarrantState) -> bool:
        """True for exactly one caller."""
        self.database.lock(f"warrant {hash}")
        end = "UPDATE warrants SET state = ? WHERE hash = ? AND state = 'live'"
        return self.database.changed(end, state.value, hash) == 1

    # Approvals and grants

    def add_approval(self, approval: Approval) -> Approval:
        """Returns the question about this call that is still open, if there is one; else the one given."""
        self.database.lock(f"question {approval.call_key}")
        for earlier in self._approvals(f"call_key = ? AND {_IS_OPEN}", approval.call_key, approval.asked_at):
            return earlier
        values = as_key(approval.id), approval.call_key, approval.state.value, approval.expires_at
        insert = "INSERT INTO approvals (id, call_key, state, expires_at, body) VALUES (?, ?, ?, ?, ?)"
        self.database.run(insert, *values, strict_json.dump(vars(approval)))
        return approval

    def approval(self, id: str) -> Approval | None:
        return next(iter(self._approvals("id = ?", as_key(id))), None)

    def approvals_about(self, call_key: str) -> list[Approval]:
        """A damaged one may have been a no, so it refuses its call until it expires."""
        select = "SELECT body, expires_at FROM approvals WHERE call_key = ? ORDER BY number"
        found = [(_approval(body), expires_at) for body, expires_at in self.database.rows(select, call_key)]
        for approval, expires_at in found:
            if approval is None and (left := expires_at - self._clock()) > 0:
                step = f"Tell the user. The call can be asked about anew in {left + 1:,.0f} seconds."
                raise Refusal(
                    Code.JOURNAL_UNAVAILABLE, "the stored question about this call is damaged", next_step=step
                )
        return [approval for approval, _ in found if approval]

    def pending_approvals(self, now: float) -> list[Approval]:
        return self._approvals(_IS_ANSWERABLE, now)

    def open_approvals(self, now: float) -> list[Approval]:
        """The pending ones, and those whose answer no call has met yet."""
        return self._approvals(_IS_OPEN, now)

    def count_damaged_approvals(self, now: float) -> int:
        """Those that `pending_approvals` leaves out."""
        rows = self.database.rows(f"SELECT body FROM approvals WHERE {_IS_ANSWERABLE}", now)
        return sum(_approval(body) is None for (body,) in rows)

    def _approvals(self, condition: str, *values: Value) -> list[Approval]:
        rows = self.database.rows(f"SELECT body FROM approvals WHERE {condition} ORDER BY number", *values)
        return [approval for (body,) in rows if (approval := _approval(body))]

    def move_approval(self, approval: Approval, trigger: Trigger, now: float, channel: str | None = None) -> bool:
        """By the table, from the state and with the preview in which it was seen. True for exactly one caller."""
        self.database.lock(f"approval {approval.id}")
        found = self.approval(approval.id)
        if found is None or found.state is not approval.state or trigger not in TRANSITIONS.get(found.state, ()):
            return False
        to, _ = TRANSITIONS[found.state][trigger]
        # A warrant's clock runs on from the first answer, and a later one must not turn it back.
        answered_at = min(now, found.expires_at) if found.answered_at is None else found.answered_at
        moved = replace(approval, state=to, answered_at=answered_at, channel=channel or found.channel)
        update = "UPDATE approvals SET state = ?, body = ? WHERE id = ?"
        self.database.run(update, to.value, strict_json.dump(vars(moved)), as_key(found.id))
        return True

    def add_grant(self, grant: Grant) -> None:
        body = strict_json.dump(vars(grant))
        self.database.run("INSERT INTO grants VALUES (?, ?, ?)", as_key(grant.id), grant.expires_at, body)

    def grants(self, now: float) -> list[Grant]:
        rows = self.database.rows("SELECT body FROM grants WHERE expires_at > ? ORDER BY expires_at, id", now)
        return [grant for (body,) in rows if (grant := _decoded(Grant, body))]

    def revoke_grant(self, id: str) -> bool:
        self.database.lock(f"grant {id}")
        return self.database.changed("DELETE FROM grants WHERE id = ?", as_key(id)) == 1

    # Rate limits

    def note_use(self, principal: str, counter: str, now: float, keep: float) -> None:
        insert = "INSERT INTO uses (principal, counter, time, expires_at) VALUES (?, ?, ?, ?)"
        self.database.run(insert, as_key(principal), as_key(counter), now, now + keep)

    def count_uses(self, principal: str, counter: str, since: float) -> int:
        """Uses from `since` until now. No other replica gets a count until this transaction ends."""
        self.database.lock(f"uses {principal} {counter}")
        select = "SELECT count(*) FROM uses WHERE principal = ? AND counter = ? AND time > ? AND time <= ?"
        until = self._clock() + CLOCK_SLACK  # Later ones were counted while a clock was ahead.
        return int(self.database.rows(select, as_key(principal), as_key(counter), since, until)[0][0])

    # Conversations

    def conversation_marks(self, id: str, now: float) -> set[str]:
        rows = self.database.rows("SELECT mark FROM conversations WHERE id = ? AND expires_at > ?", id, now)
        return {mark for (mark,) in rows}

    def mark_conversation(self, id: str, marks: Iterable[str], now: float, until: float) -> None:
        """Add these marks, and keep those that have not expired."""
        self.database.lock(f"conversation {id}")
        self.database.run("UPDATE conversations SET expires_at = ? WHERE id = ? AND expires_at > ?", until, id, now)
        for mark in marks:
            upsert = "INSERT INTO conversations VALUES (?, ?, ?) ON CONFLICT (id, mark) DO UPDATE SET expires_at = ?"
            self.database.run(upsert, id, as_key(mark), until, until)

    # Pruning

    def prune(self) -> bool:
        """Delete a bounded number of expired rows. True if more may be left."""
        now = self._clock()
        deleted = [
            self.delete_some("warrants", "hash", "expires_at < ?", now - KEEP_EXPIRED),
            self.delete_some("approvals", "number", "expires_at < ?", now - KEEP_EXPIRED),
            self.delete_some("grants", "id", "expires_at < ?", now - KEEP_EXPIRED),
            self.delete_some("conversations", "id, mark", "expires_at < ?", now - KEEP_EXPIRED),
            self.delete_some("uses", "id", "expires_at < ?", now - CLOCK_SLACK),
        ]
        return any(deleted)

    def delete_some(self, table: str, key: str, condition: str, *values: Value) -> bool:
        """True if more may be left."""
        some = f"SELECT {key} FROM {table} WHERE {condition} LIMIT {PAGE} {self.database.skip_locked}"
        return self.database.changed(f"DELETE FROM {table} WHERE ({key}) IN ({some})", *values) == PAGE


_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def _decoded(kind: type[Stored], body: str) -> Stored | None:
    """None for a damaged row."""
    try:
        decoded: Stored = _adapter(kind).validate_python(strict_json.parse(body), extra="forbid")
    except (ValueError, TypeError):
        return None
    return decoded


def _approval(body: str) -> Approval | None:
    approval = _decoded(Approval, body)
    if approval and approval.state is ApprovalState.PENDING and approval.answered_at is not None:
        return replace(approval, state=ApprovalState.DECLINED)  # As release 0.1 stored it.
    return approval
