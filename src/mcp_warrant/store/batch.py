"""Several works in one transaction, each of them atomic by itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from mcp_warrant.store.database import Contended, Database, Memo, StoreFailure
from mcp_warrant.store.transaction import Transaction

LARGEST_BATCH = 64
"""PostgreSQL slows down for everyone while a transaction has more savepoints than this."""


@dataclass(eq=False, slots=True)
class Job:
    work: Callable[[Transaction], Any]
    durable: bool
    result: Any = None
    error: Exception | None = None
    locks: set[str] = field(default_factory=set)
    """Those that it found taken. Its next transaction waits for them first."""
    opened: Sequence[str] = ()
    appended: bool = False


def run_batch(database: Database, new_transaction: Callable[[], Transaction], jobs: Sequence[Job]) -> None:
    """Leaves each job with its result or its error. A failure of the database is the error of them all."""
    committed = False
    try:
        database.begin({lock for job in jobs for lock in job.locks}, len(jobs))
        if not database.is_as_left():
            database.memo = Memo()
        transaction, durable = new_transaction(), False
        for job in jobs:
            if _run_job(job, transaction, alone=len(jobs) == 1):
                # An outcome that a server's crash lost would leave the intent of a live writer open for good.
                durable |= job.durable or (database.remote and transaction.closed_intent)
            else:
                database.memo, transaction = Memo(), new_transaction()  # the old ones remember what was rolled back
        if jobs[0].error is None or len(jobs) > 1:
            database.commit(durable)
            committed = True
    except Exception as error:
        for job in jobs:
            job.error = error if isinstance(error, Contended) else StoreFailure(error)
    finally:
        if not committed:
            database.memo = Memo()
            database.rollback()


def _run_job(job: Job, transaction: Transaction, alone: bool) -> bool:
    database = transaction.database
    job.error, transaction.opened = None, []
    if not alone:
        database.run("SAVEPOINT job")  # The commit releases them all.
    try:
        job.result = job.work(transaction)
        job.opened, job.appended = transaction.opened, transaction.appended
    except StoreFailure:
        raise
    except Exception as error:
        job.error = error
        if isinstance(error, Contended):
            job.locks.add(error.lock)
        if not alone:
            database.run("ROLLBACK TO SAVEPOINT job")
    return job.error is None
