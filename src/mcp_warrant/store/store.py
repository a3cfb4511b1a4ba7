"""Runs transactions, with group commit for those that have to be flushed, cross a network or come together.

SQLite's statements run on the event loop, since they take less time than waking a thread. Its flushes, and all of
PostgreSQL's traffic, run in a thread.
"""

import asyncio
import logging
import random
from collections import deque
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import NamedTuple, TypeVar, cast

from mcp_warrant.core.refusal import Code, Refusal
from mcp_warrant.store.batch import LARGEST_BATCH, Job, run_batch
from mcp_warrant.store.checkpoint_file import CheckpointFile
from mcp_warrant.store.database import WAIT_SECONDS, Contended, Database, StoreFailure
from mcp_warrant.store.journal import Journal
from mcp_warrant.store.keys import Keys
from mcp_warrant.store.transaction import Transaction
from mcp_warrant.system.tasks import wait_for_all
from mcp_warrant.system.worker import Worker

T = TypeVar("T")
logger = logging.getLogger(__name__)

SILENCE_SECONDS = 3 * WAIT_SECONDS
"""After this long a remote database that has not finished a batch is given up on."""
_LOCK_POLL_SECONDS = 0.002
_RETRY_SECONDS = 0.25
_COMMIT_DELAY_SECONDS = 0.002
"""How long deferred work waits for another transaction to share a round trip with."""


class Unavailable(Refusal):
    def __init__(self, cause: object) -> None:
        if isinstance(cause, Contended):
            cause = f"{cause.lock} is locked by another process"
        super().__init__(Code.JOURNAL_UNAVAILABLE, f"the journal is unavailable: {cause}")


class _Waiting(NamedTuple):
    job: Job
    deadline: float
    done: asyncio.Future[None]


class Store:
    def __init__(
        self, database: Database, keys: Keys, checkpoint_file: CheckpointFile, clock: Callable[[], float]
    ) -> None:
        self.keys, self.checkpoint_file, self.clock = keys, checkpoint_file, clock
        self.warrant_key, self.ticket_key = keys.warrant, keys.ticket
        self.appended = False
        """Whether this process has journaled anything since its upkeep last looked."""
        self._database = database
        self._new_transaction = partial(Transaction, database, keys, clock)
        self._loop = asyncio.get_running_loop()
        self._thread = Worker("store")
        self._queue: deque[_Waiting] = deque()
        self._deferred: list[Job] = []
        self._delay: asyncio.TimerHandle | None = None
        self._background: set[asyncio.Task[None]] = set()
        self._drainer: asyncio.Task[None] | None = None
        self._closed = self._stuck = self._turn_is_taken = False

    async def transact(self, work: Callable[[Transaction], T], *, durable: bool = False) -> T:
        """Run `work` atomically, and with `durable` return only once it is on disk.

        If it meets another process's lock it is rolled back and run again, perhaps on another thread, so it should
        change nothing but the store. Cancelling the caller does not stop it.
        """
        if self._closed:
            raise Unavailable("the store is closed")
        job = Job(work, durable)
        if durable or not (self._is_first_of_turn() and self._run_inline(job)) or isinstance(job.error, Contended):
            await self._wait_for(job)
        self._stuck = isinstance(job.error, Contended)
        if isinstance(job.error, StoreFailure | Contended):
            self._withdraw(job, Code.JOURNAL_UNAVAILABLE)
            raise Unavailable(job.error)
        if job.error is not None:
            raise job.error
        self.appended |= job.appended
        return cast(T, job.result)

    def eventually(self, work: Callable[[Transaction], object]) -> None:
        """Run `work` ahead of the next transaction's, or soon by itself; and again until the store takes it."""
        self._deferred.append(Job(work, durable=False))
        delay = _COMMIT_DELAY_SECONDS if self._database.remote else 0
        self._delay = self._delay or self._loop.call_later(delay, self._commit_deferred)

    async def read(self, reader: Callable[[Journal], T]) -> T:
        """For long reads: run `reader` in a thread, on an unchanging view that holds up no writer."""
        self._start_deferred()
        try:
            return await self._read(self._database.snapshot(), reader)
        except (StoreFailure, Contended) as error:
            raise Unavailable(error) from None

    async def _read(self, snapshot: Database, reader: Callable[[Journal], T]) -> T:
        def read() -> T:
            with closing(snapshot):
                snapshot.begin()
                return reader(Journal(snapshot, self.keys))

        try:
            return await asyncio.to_thread(read)
        except asyncio.CancelledError:
            snapshot.interrupt()
            raise

    async def settle(self) -> None:
        """Finish what was handed in, and give deferred work a last while."""
        await self._drained()
        self._start_deferred()
        await wait_for_all(self._background, WAIT_SECONDS)

    async def close(self) -> None:
        self._closed = True
        self._start_deferred()
        if sum(task.cancel() for task in self._background):
            logger.warning("the store is unavailable, so the journal lacks this process's last entries")
        await self._drained()
        closing_database = self._thread.run(self._database.close)
        self._thread.close()
        await closing_database

    def _is_first_of_turn(self) -> bool:
        """Of the works that come in one turn of the loop, only the first commits by itself. The rest are one batch."""
        if self._turn_is_taken:
            return False
        self._turn_is_taken = True
        self._loop.call_soon(self._end_turn)
        return True

    def _end_turn(self) -> None:
        self._turn_is_taken = False

    def _run_inline(self, *jobs: Job) -> bool:
        """Run them now, after the deferred work. False if that would block the loop or jump the queue."""
        if self._database.remote or self._queue or self._closed:
            return False
        deferred = self._take_deferred(LARGEST_BATCH - len(jobs))
        run_batch(self._database, self._new_transaction, [*deferred, *jobs])
        self._follow_up(deferred)
        return True

    def _commit_deferred(self) -> None:
        self._run_inline()
        self._start_deferred()

    async def _drained(self) -> None:
        if self._drainer is not None:
            await asyncio.wait([self._drainer])

    async def _wait_for(self, job: Job) -> None:
        done = self._loop.create_future()
        patience = _RETRY_SECONDS if self._stuck else WAIT_SECONDS  # one lock is not sat out by each caller in turn
        self._queue.append(_Waiting(job, self._loop.time() + patience, done))
        if self._drainer is None or self._drainer.done():
            self._drainer = self._loop.create_task(self._drain())
        try:
            await done
        except asyncio.CancelledError:
            if not done.cancelled():
                self._withdraw(job, None)
            raise

    def _wake(self, waiting: _Waiting) -> None:
        if waiting.done.cancelled():
            self._withdraw(waiting.job, None)
        else:
            waiting.done.set_result(None)

    def _withdraw(self, job: Job, code: Code | None) -> None:
        """The caller will send nothing, yet the commit may have happened."""
        for call in job.opened:
            self.eventually(partial(Transaction.withdraw, call=call, code=code))

    async def _drain(self) -> None:
        while self._queue:
            deferred = self._take_deferred(LARGEST_BATCH // 2)
            batch = [self._queue.popleft() for _ in range(min(len(self._queue), LARGEST_BATCH - len(deferred)))]
            failure = await self._commit([*deferred, *(waiting.job for waiting in batch)])
            self._follow_up(deferred)
            now, again = self._loop.time(), []
            for waiting in batch:
                # A server queues the next attempt for the lock, and has its own limit on that wait.
                if isinstance(waiting.job.error, Contended) and (self._database.remote or now < waiting.deadline):
                    again.append(waiting)
                else:
                    self._wake(waiting)
            # Those that queued behind a slow failure have waited long enough for the same answer.
            while failure and self._queue and self._queue[0].deadline <= now:
                overdue = self._queue.popleft()
                overdue.job.error = failure
                self._wake(overdue)
            self._queue.extendleft(reversed(again))
            if again and not self._database.remote:
                await asyncio.sleep(random.uniform(0, _LOCK_POLL_SECONDS))

    async def _commit(self, jobs: list[Job]) -> StoreFailure | None:
        database = self._database
        if database.remote:
            watchdog = self._loop.call_later(SILENCE_SECONDS, database.interrupt)
            await self._thread.run(partial(run_batch, database, self._new_transaction, jobs))
            watchdog.cancel()
        else:
            run_batch(database, self._new_transaction, jobs)
            await self._flush([job for job in jobs if job.durable and job.error is None])
        return next((job.error for job in jobs if isinstance(job.error, StoreFailure)), None)

    async def _flush(self, jobs: list[Job]) -> None:
        try:
            if jobs:
                await self._thread.run(self._database.flush)
        except StoreFailure as error:
            for job in jobs:
                job.error = error

    def _take_deferred(self, most: int) -> list[Job]:
        taken, self._deferred = self._deferred[:most], self._deferred[most:]
        if self._delay and not self._deferred:
            self._delay.cancel()
            self._delay = None
        return taken

    def _follow_up(self, deferred: list[Job]) -> None:
        """One that failed goes on by itself, so that it can't fail every later batch."""
        for job in deferred:
            if job.error is None:
                self.appended |= job.appended
            else:
                self._start(job)

    def _start_deferred(self) -> None:
        for job in self._take_deferred(len(self._deferred)):
            self._start(job)

    def _start(self, job: Job) -> None:
        task = self._loop.create_task(self._until_committed(job.work))
        self._background.add(task)
        task.add_done_callback(self._background.discard)

    async def _until_committed(self, work: Callable[[Transaction], object]) -> None:
        while True:
            try:
                await self.transact(work)
                return
            except Unavailable:
                await asyncio.sleep(_RETRY_SECONDS)
            except Exception as error:
                logger.error("a deferred change to the store failed: %s", error)
                return
