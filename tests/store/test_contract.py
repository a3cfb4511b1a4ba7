"""What every database must do alike."""

import asyncio
from dataclasses import replace
from decimal import Decimal

import pytest
from support.stores import admit, append, entries, entry, finish, in_doubt, outcomes, until, warrant

from mcp_warrant.core.approval_states import ApprovalState, Trigger
from mcp_warrant.core.journal import Event, Outcome
from mcp_warrant.core.records import Approval, Grant, WarrantState
from mcp_warrant.core.refusal import Code, Refusal
from mcp_warrant.store.batch import LARGEST_BATCH
from mcp_warrant.store.journal import PAGE
from mcp_warrant.store.transaction import KEEP_EXPIRED, Transaction
from mcp_warrant.store.verification import export, verify_export, verify_store

pytestmark = pytest.mark.anyio

ODD = "nul\0 lone\ud800 '; DROP TABLE journal; -- %s ? \\ é"
BINDING = {"principal": ODD, "server": "files", "tool": "write", "pin": "pin", "policy_digest": "policy"}
QUESTION = Approval(
    id="a", call_key="key", sentence=ODD, details="", basis="", paths=("/x",), asked_at=10.5, expires_at=20, **BINDING
)


async def test_entries_come_back_as_written_and_verify(store):
    arguments = {ODD: [ODD, 2**70, Decimal("0.10000000000000000001"), None]}
    seqs = await append(store, 2, principal=ODD, tool="x" * 9000, arguments=arguments)
    first, second = await entries(store, principal=ODD, tool="x" * 9000)
    assert (first["arguments"], first["principal"]) == (arguments, ODD)
    assert [first["seq"], second["seq"]] == seqs == sorted(set(seqs))
    assert await store.transact(lambda transaction: transaction.entry(seqs[1])) == second
    assert await store.transact(lambda transaction: transaction.entry(10**30)) is None
    lines = []
    await export(store, lines.append)
    assert (await verify_store(store)).entries == verify_export(lines, store.keys).entries == 2


async def test_a_warrant_in_any_field_is_not_stored(store):
    text = "wrt_" + "a1" * 28
    await append(store, tool=text, detail=f"see {text}", arguments={text: [text]})
    assert await entries(store, text=text) == await entries(store, tool=text) == []
    assert (await entries(store))[0]["detail"].startswith("see [warrant ")
    assert (await verify_store(store)).ok


async def test_filters(store):
    (one,) = await append(store, time=100, server="git", tool="log", code=Code.HALTED, detail="100% Sure")
    (two,) = await append(store, time=200.25, event=Event.OUTCOME, outcome=Outcome.OK, call="c", detail="café")
    (three,) = await append(store, time=300, server="git", principal="ada", detail="100 sure")
    for filters, expected in [
        ({"server": "git"}, [one, three]),
        ({"server": "git", "tool": "log"}, [one]),
        ({"code": Code.HALTED}, [one]),
        ({"event": "outcome", "outcome": "ok", "call": "c"}, [two]),
        ({"principal": "ada"}, [three]),
        ({"principal": ""}, []),
        ({"since": 200.25}, [two, three]),
        ({"after": one, "before": three}, [two]),
        ({"newest_first": True, "limit": 2}, [three, two]),
        ({"text": "0% sURE"}, [one]),
        ({"text": "café"}, [two]),
        ({"text": "100_sure"}, []),
    ]:
        assert [found["seq"] for found in await entries(store, **filters)] == expected, filters


async def test_a_failing_work_is_rolled_back_alone(store):
    def work(number, transaction):
        transaction.append(entry(call=str(number)))
        if number % 2:
            transaction.set_halted(True, 0)
            assert transaction.halted()
            raise KeyError(number)
        return transaction.halted()

    works = [store.transact(lambda t, number=number: work(number, t), durable=True) for number in range(5)]
    results = await asyncio.gather(*works, return_exceptions=True)
    assert [type(result) for result in results[1::2]] == [KeyError, KeyError]
    assert results[::2] == [False] * 3
    with pytest.raises(KeyError):
        await store.transact(lambda transaction: work(5, transaction))
    assert [found["call"] for found in await entries(store)] == ["0", "2", "4"]
    assert (await verify_store(store)).ok


async def test_neither_a_resume_nor_an_entry_outlives_a_failure_of_the_database(store):
    def resume_and_fail(transaction):
        transaction.set_halted(False, store.clock())
        transaction.append(entry())
        transaction.database.rows("SELECT 1 FROM no_such_table")

    await store.transact(lambda transaction: transaction.set_halted(True, store.clock()))
    with pytest.raises(Refusal, match="journal_unavailable"):
        await store.transact(resume_and_fail)
    assert await store.transact(Transaction.halted)
    await append(store)
    assert (await verify_store(store)).entries == 1


async def test_a_cancelled_admission_completes_and_is_accounted_for(store):
    task = asyncio.create_task(admit(store, "c"))
    await asyncio.sleep(0)
    task.cancel()
    assert await until(lambda: outcomes(store)) == [("c", "error")]
    assert not await in_doubt(store)


async def test_an_unknown_outcome_leaves_doubt_until_a_repeat_succeeds(store):
    await admit(store, "first")
    assert not await in_doubt(store)
    await finish(store, "first", Outcome.UNKNOWN)
    assert not await in_doubt(store, "another")
    for call, outcome in [("second", Outcome.ERROR), ("third", Outcome.OK)]:
        assert await in_doubt(store)
        await admit(store, call)
        await finish(store, call, outcome)
    assert not await in_doubt(store)


async def test_an_outcome_that_is_tried_again_is_recorded_once(store):
    await admit(store, "c")
    for outcome in (Outcome.UNKNOWN, Outcome.OK):
        assert await finish(store, "c", outcome) == await finish(store, "c", outcome)
    assert await outcomes(store) == [("c", "unknown"), ("c", "ok")]


async def test_a_clock_that_jumps_back_refuses_writes_until_it_is_mended_or_accepted(store):
    await admit(store, "before")
    store.clock.now -= 600
    with pytest.raises(Refusal, match=r"journal_unavailable.*clock has jumped back by 600"):
        await admit(store, "refused")
    await append(store)
    store.clock.now += 600
    await admit(store, "mended")
    store.clock.now -= 600
    await store.transact(lambda transaction: transaction.reset_clock())
    await admit(store, "accepted")
    assert [found["call"] for found in await entries(store, event="intent")] == ["before", "mended", "accepted"]


async def test_a_warrant_ends_once(store):
    await store.transact(lambda transaction: transaction.add_warrant(warrant("w")))
    spends = [store.transact(lambda t: t.end_warrant("w", WarrantState.SPENT), durable=True) for _ in range(5)]
    assert sum(await asyncio.gather(*spends)) == 1
    assert not await store.transact(lambda transaction: transaction.end_warrant("w", WarrantState.BURNED))
    found, missing = await store.transact(lambda transaction: (transaction.warrant("w"), transaction.warrant("x")))
    assert (found, missing) == (replace(warrant("w"), state=WarrantState.SPENT), None)
    assert list(found.fields) == ["principal", "op"]


async def test_approvals_join_and_move_by_the_table(store):
    approved, closed = ApprovalState.APPROVED, ApprovalState.CLOSED

    def work(transaction):
        assert transaction.add_approval(QUESTION) == transaction.add_approval(replace(QUESTION, id="b")) == QUESTION
        assert (transaction.pending_approvals(19), transaction.pending_approvals(20)) == ([QUESTION], [])
        asked = transaction.approval("a")
        assert not transaction.move_approval(replace(asked, state=approved), Trigger.VOID, 11)
        assert not transaction.move_approval(replace(asked, id=ODD), Trigger.OPERATOR_YES, 11)
        assert transaction.move_approval(asked, Trigger.OPERATOR_YES, 12, "terminal")
        assert not transaction.move_approval(transaction.approval("a"), Trigger.OPERATOR_NO, 13)
        assert transaction.move_approval(transaction.approval("a"), Trigger.VOID, 14)
        assert transaction.approval("a") == replace(QUESTION, state=closed, answered_at=12, channel="terminal")
        transaction.add_approval(replace(QUESTION, id="c"))
        transaction.add_approval(replace(QUESTION, id="d", asked_at=20, expires_at=30))
        return [approval.id for approval in transaction.approvals_about("key")]

    assert await store.transact(work) == ["a", "c", "d"]


async def test_grants_expire_and_are_revoked_once(store):
    grant = Grant(id="g", folder=None, expires_at=20, **BINDING)

    def work(transaction):
        transaction.add_grant(grant)
        assert (transaction.grants(19), transaction.grants(20)) == ([grant], [])
        return [transaction.revoke_grant(name) for name in (ODD, "g", "g")], transaction.grants(0)

    assert await store.transact(work) == ([False, True, False], [])


async def test_uses_are_counted_by_principal_counter_and_window(store):
    def work(transaction):
        for principal, counter, now in [
            (ODD, "calls", 10),
            (ODD, "calls", 11),
            (ODD, "writes", 11),
            ("b", "calls", 11),
        ]:
            transaction.note_use(principal, counter, now, 60)
        return [transaction.count_uses(ODD, "calls", since) for since in (9, 10, 11)]

    assert await store.transact(work) == [2, 1, 0]


async def test_pruning_takes_bounded_steps_and_keeps_what_expired_lately(store):
    now = store.clock()

    def fill(transaction):
        transaction.add_warrant(warrant("lately", now - 3600))
        transaction.add_warrant(warrant("long ago", now - KEEP_EXPIRED - 1))
        transaction.add_approval(QUESTION)
        for age in [0, *[3600] * (PAGE + 1)]:
            transaction.note_use("ada", "calls", now - age, 60)
        assert transaction.prune()
        assert transaction.count_uses("ada", "calls", 0) == 2

    def left(transaction):
        warrants = [name for name in ("lately", "long ago") if transaction.warrant(name)]
        return warrants, transaction.approval("a"), transaction.count_uses("ada", "calls", 0)

    await store.transact(fill)
    assert not await store.transact(Transaction.prune)
    assert await store.transact(left) == (["lately"], None, 1)


async def test_deferred_work_keeps_up_with_many_callers(store):
    callers, rounds, waiting, backlogs = 4 * LARGEST_BATCH, 12, set(), []

    async def caller(number):
        for turn in range(rounds):
            await store.transact(lambda _: None)
            waiting.add(name := (number, turn))
            store.eventually(lambda _, name=name: waiting.discard(name))
            backlogs.append(len(waiting))

    await asyncio.gather(*map(caller, range(callers)))
    await store.settle()
    assert not waiting
    assert max(backlogs) <= 3 * callers


async def test_an_admission_that_is_cancelled_once_it_is_committed_is_withdrawn_too(store):
    async def cancel_the_next():
        await admit(store, "first", "another")
        late.cancel()  # Both were committed together, and the other has yet to hear of it.

    first, late = asyncio.create_task(cancel_the_next()), asyncio.create_task(admit(store, "late"))
    await asyncio.wait([first, late])
    assert late.cancelled()
    assert await until(lambda: outcomes(store)) == [("late", "error")]
