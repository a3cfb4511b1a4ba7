"""Several writers on one database."""

import asyncio
import random
import stat
import sys
import threading
from contextlib import AsyncExitStack, asynccontextmanager

import pytest
from support.stores import SHARED_KEY, Place, admit, append, entries, entry, finish, in_doubt, outcomes, until, warrant

from mcp_warrant.core.errors import ConfigError
from mcp_warrant.core.records import WarrantState
from mcp_warrant.store import schema, sqlite
from mcp_warrant.store.checkpoint_file import folder_lock
from mcp_warrant.store.transaction import Transaction
from mcp_warrant.store.verification import verify_store

pytestmark = pytest.mark.anyio

ADMIT_AND_WAIT = """
import asyncio, pathlib, sys
from mcp_warrant.core.journal import Entry, Event
from mcp_warrant.store.opening import open_store
async def main():
    async with open_store(pathlib.Path(sys.argv[1]), database_url=sys.argv[2] or None) as store:
        intent = Entry(event=Event.INTENT, time=store.clock(), call="theirs", tool="write")
        await store.transact(lambda transaction: transaction.open_intent(intent, "repeat"), durable=True)
        print("admitted", flush=True)
        await asyncio.sleep(600)
asyncio.run(main())
"""


@asynccontextmanager
async def three_stores(place):
    """Opened at the same moment."""
    async with AsyncExitStack() as stack:
        yield await asyncio.gather(*(stack.enter_async_context(place.open()) for _ in range(3)))


async def test_writers_that_start_together_and_race_in_different_orders_spend_each_warrant_once(place):
    names = [str(number) for number in range(100)]

    def spend(store, name):
        def work(transaction):
            won = transaction.end_warrant(name, WarrantState.SPENT)
            return won and transaction.append(entry(call=name))

        return store.transact(work, durable=True)

    async with three_stores(place) as stores:
        await stores[0].transact(lambda transaction: [transaction.add_warrant(warrant(name)) for name in names])
        shuffled = [(store, random.Random(seed).sample(names, len(names))) for seed, store in enumerate(stores)]
        seqs = await asyncio.gather(*(spend(store, name) for store, order in shuffled for name in order))
        assert len(set(seqs) - {False}) == len(names)
        assert sorted(found["call"] for found in await entries(stores[1])) == sorted(names)
        assert (await verify_store(stores[2])).entries == len(names)


async def test_a_rate_limit_holds_across_writers(place):
    def take(transaction):
        free = transaction.count_uses("ada", "calls", 0) < 10
        if free:
            transaction.note_use("ada", "calls", place.clock(), 60)
        return free

    async with three_stores(place) as stores:
        assert sum(await asyncio.gather(*(store.transact(take, durable=True) for store in stores * 20))) == 10


async def test_a_halt_is_seen_by_the_next_transaction_of_every_writer(place):
    async with three_stores(place) as (operator, *others):
        for halted in (True, False, True):
            await operator.transact(lambda transaction, halted=halted: transaction.set_halted(halted, place.clock()))
            assert [await store.transact(Transaction.halted) for store in others] == [halted] * 2


async def test_writers_that_take_turns_each_append_after_the_last_entry(place):
    async with three_stores(place) as stores:
        for store in [*stores, *stores, *reversed(stores)]:
            await append(store)
        assert (await verify_store(stores[0])).entries == 9


async def test_an_intent_is_left_alone_until_its_process_is_killed(place):
    argv = [sys.executable, "-c", ADMIT_AND_WAIT, place.folder, place.url or ""]
    writer = await asyncio.create_subprocess_exec(*argv, stdout=asyncio.subprocess.PIPE)
    try:
        assert await writer.stdout.readline() == b"admitted\n"
        async with place.open() as store:
            assert (await in_doubt(store), await outcomes(store)) == (False, [])
            writer.kill()
            await until(lambda: in_doubt(store))
            assert await outcomes(store) == [("theirs", "unknown")]
    finally:
        if writer.returncode is None:
            writer.kill()
        await writer.wait()
    async with place.open() as store:
        assert [found["tool"] for found in await entries(store, outcome="unknown")] == ["write"]
        assert (await verify_store(store)).ok


async def test_short_lived_writers_leave_no_chains_or_files_behind(place):
    for call in "abcde":
        async with place.open() as store:
            await admit(store, call)
            await finish(store, call)
    assert len(store.checkpoint_file.read().heads) <= 2  # a server may take a moment to see a connection close
    assert not list(place.folder.glob("writers/*"))


async def test_the_state_is_private_from_creation(place):
    async with place.open() as store:
        await admit(store, "c")
        modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in [place.folder, *place.folder.rglob("*")]}
    assert {"key", "checkpoint.json"} <= modes.keys()
    assert set(modes.values()) == {0o600, 0o700}


async def test_a_later_migration_is_applied_once_and_an_older_program_then_refuses(place, monkeypatch):
    async with place.open() as store:
        await append(store)
    with monkeypatch.context() as patch:
        patch.setattr(schema, "MIGRATIONS", (*schema.MIGRATIONS, "CREATE TABLE later (id INTEGER)"))
        async with three_stores(place) as stores:
            assert (await verify_store(stores[0])).entries == 1
    with pytest.raises(ConfigError, match=rf"schema version {len(schema.MIGRATIONS) + 1}.*upgrade"):
        await place.open().__aenter__()


async def test_keys_come_from_the_shared_secret_and_another_is_refused(place):
    async with place.open(shared_key=SHARED_KEY) as store:
        assert store.warrant_key != store.ticket_key
    assert not (place.folder / "key").exists()
    for key, problem in [(None, "another key"), (SHARED_KEY + "!", "another key"), ("short", "at least 32")]:
        with pytest.raises(ConfigError, match=problem):
            await place.open(shared_key=key).__aenter__()
    async with place.open(shared_key=SHARED_KEY) as again:
        assert (again.warrant_key, again.ticket_key) == (store.warrant_key, store.ticket_key)
        assert (await verify_store(again)).ok


async def test_writes_in_flight_share_a_flush_and_none_returns_before_it(tmp_path, monkeypatch):
    place, flushed, flush = Place(tmp_path), [], sqlite.flush_descriptor

    def counting_flush(descriptor):
        committed = place.sql("SELECT count(*) FROM journal")[0][0]
        flush(descriptor)
        flushed.append(committed)

    async def write(store, number):
        assert await admit(store, str(number)) <= flushed[-1]

    monkeypatch.setattr(sqlite, "flush_descriptor", counting_flush)
    async with place.open() as store, folder_lock(tmp_path):  # no checkpoint adds a flush of its own
        await asyncio.gather(*(write(store, number) for number in range(64)))
        await append(store)
        assert flushed == [64]


async def test_works_that_come_together_share_a_commit_and_keep_their_order(tmp_path, monkeypatch):
    place, committed, commit = Place(tmp_path), [], sqlite.SqliteFile.commit

    def counting_commit(database, durable=False):
        commit(database, durable)
        committed.append(place.sql("SELECT count(*) FROM journal")[0][0])

    async with place.open() as store, folder_lock(tmp_path):
        monkeypatch.setattr(sqlite.SqliteFile, "commit", counting_commit)
        numbers = await asyncio.gather(*(append(store) for _ in range(40)))
        assert numbers == [[seq] for seq in range(1, 41)]
        assert set(committed) - {0, 1} == {40}


async def test_a_slow_disk_does_not_hold_up_the_event_loop(tmp_path, monkeypatch):
    loop, served = asyncio.get_running_loop(), []

    def slow_flush(_):
        turn = threading.Event()
        loop.call_soon_threadsafe(loop.call_later, 0.02, turn.set)
        served.append(turn.wait(10))

    monkeypatch.setattr(sqlite, "flush_descriptor", slow_flush)
    async with Place(tmp_path).open() as store, folder_lock(tmp_path):
        await admit(store, "first")
        await admit(store, "second")
        assert served == [True, True]
