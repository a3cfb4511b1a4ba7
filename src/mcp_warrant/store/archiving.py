"""Moving the oldest entries into an export, so that both it and the rest still verify."""

import asyncio
import os
from functools import partial
from pathlib import Path

from mcp_warrant.core.chain import Checkpoint, Walk
from mcp_warrant.core.errors import WarrantError
from mcp_warrant.store import schema
from mcp_warrant.store.journal import ARCHIVED
from mcp_warrant.store.keys import Purpose
from mcp_warrant.store.store import Store
from mcp_warrant.store.transaction import Transaction
from mcp_warrant.store.upkeep import PAUSE_SECONDS, write_checkpoint
from mcp_warrant.store.verification import Progress, export
from mcp_warrant.system.files import PRIVATE_FILE, flush_descriptor, flush_folder


async def archive(store: Store, file: Path, before: float, progress: Progress | None = None) -> int:
    """Returns how many entries were moved. None is deleted before the file is on disk."""
    await write_checkpoint(store)
    walk = await _write(store, file, before, progress)
    signed = store.keys.sign(Purpose.ARCHIVED, Checkpoint(store.clock(), walk.heads, {}))

    def start_after_archive(transaction: Transaction) -> None:
        transaction.database.lock(ARCHIVED)
        if transaction.journal.archived != walk.start:
            raise WarrantError(f"another archive was made meanwhile; delete {file}, and archive again")
        transaction.journal.require(walk.heads)
        schema.write_meta(transaction.database, ARCHIVED, signed)

    def delete_some(chain: int, transaction: Transaction) -> bool:
        # Oldest first, or a writer could take a leftover row for the head of its chain.
        transaction.database.lock(ARCHIVED)
        archived = "chain = ? AND seq <= ? ORDER BY seq"
        return transaction.delete_some("journal", "seq", archived, chain, walk.heads[chain].seq)

    await store.transact(start_after_archive, durable=True)
    for chain in walk.heads:
        while await store.transact(partial(delete_some, chain)):
            await asyncio.sleep(PAUSE_SECONDS)
    return walk.entries


async def _write(store: Store, file: Path, before: float, progress: Progress | None) -> Walk:
    try:
        descriptor = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, PRIVATE_FILE)
    except FileExistsError:
        raise WarrantError(f"{file} exists, and an archive is never overwritten; name a new file") from None
    try:
        with open(descriptor, "w", encoding="ascii") as out:
            walk = await export(store, out.write, progress, before)
            out.flush()
            flush_descriptor(descriptor)
        flush_folder(file.parent)
    except BaseException:
        file.unlink()
        raise
    return walk
