"""What is known of each conversation.

Whether it holds untrusted text, and the hosts that its person named, are in the store: no restart, other replica or
eviction makes it clean again. The text itself is only evidence for a question, and is kept in bounded memory.
"""

import asyncio
import json
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from itertools import islice
from pathlib import Path

from mcp_warrant.core import strict_json
from mcp_warrant.core.call import LOCAL
from mcp_warrant.core.request import CallContext
from mcp_warrant.core.strict_json import Json
from mcp_warrant.decision.facts import Conversation
from mcp_warrant.store.store import Store
from mcp_warrant.store.transaction import Transaction
from mcp_warrant.system.live_files import LiveFile
from mcp_warrant.untrusted.destinations import hosts_in
from mcp_warrant.untrusted.evidence import Result

NAMED_SECONDS = 90 * 86_400
"""A client can resume a conversation that it has named, so that is remembered for long."""
CHARS_EACH = 16 * 1024 * 1024
CHARS_IN_ALL = 4 * CHARS_EACH
_SHARED_CHARS = 512 * 1024
_SHARED_BYTES = 8 * 1024 * 1024
_OVERHEAD = 1000
"""What a result counts for beside its text, so that the number of them is bounded too."""
_MOST_TYPED_HOSTS = 100
_RENEWAL_SECONDS = 60
_BATCH_SECONDS = 0.02
_UNTRUSTED, _HOST = "untrusted", "host "


class View(Enum):
    """How much of what reaches the model passes through this process."""

    WHOLE = auto()
    HOOKS = auto()
    """The client's own tools. Their results are shared with the gateways of the same project."""
    PARTIAL = auto()
    """Some of the client's servers. Results are shared too, and no conversation counts as clean."""


@dataclass
class _Memory:
    results: deque[Result] = field(default_factory=deque)
    chars: int = _OVERHEAD
    heard: int = 0
    marked_at: float = float("-inf")
    """When this process last stored that the conversation holds untrusted text."""


class Conversations:
    def __init__(self, store: Store, idle_seconds: float, view: View, folder: Path | None) -> None:
        self._store, self._idle_seconds, self._view = store, idle_seconds, view
        self._shared = LiveFile(folder, ".results1") if folder else None
        self._memories: OrderedDict[tuple[str, str | None], _Memory] = OrderedDict()
        self._chars = 0
        self._unread: deque[tuple[CallContext, str | None, Json]] = deque()
        self._catching_up: asyncio.TimerHandle | None = None

    def close(self) -> None:
        self._unread.clear()
        if self._shared:
            self._shared.close()

    def read(self, context: CallContext, transaction: Transaction, now: float) -> Conversation:
        marks = transaction.conversation_marks(_key(context), now)
        hosts = frozenset(mark.removeprefix(_HOST) for mark in marks if mark.startswith(_HOST))
        shared = self._shared_with(context) if self._view is View.WHOLE else None
        unseen = self._view is View.PARTIAL or bool(shared and any(shared.others()))
        return Conversation(unseen or _UNTRUSTED in marks, hosts)

    def marking(self, context: CallContext, untrusted: bool) -> Callable[[Transaction], None] | None:
        """The work for a call's admission, which comes before any result. None if it was done within the minute."""
        is_recent = 0 <= self._store.clock() - self._memory(context).marked_at < _RENEWAL_SECONDS
        return None if is_recent else partial(self._mark, context, [_UNTRUSTED] * untrusted)

    def note_marked(self, context: CallContext, now: float) -> None:
        self._memory(context).marked_at = now

    def name_hosts(self, context: CallContext, hosts: Iterable[str]) -> None:
        """The person typed or approved them. If this is lost, they are only asked again."""
        if marks := [_HOST + host for host in hosts]:
            self._store.eventually(partial(self._mark, context, marks))

    def typed(self, context: CallContext, prompt: str) -> None:
        """What the person said to the model, where the front is told."""
        self.name_hosts(context, islice(hosts_in(prompt), _MOST_TYPED_HOSTS))
        self.remember(context, None, prompt)

    async def heard(self, context: CallContext, source: str, value: Json) -> None:
        """For untrusted text that reaches the model without a call of this pipeline. Scrub it first."""
        await self._store.transact(partial(self._mark, context, [_UNTRUSTED]))
        self.remember(context, source, value)

    def remember(self, context: CallContext, source: str | None, value: Json) -> None:
        """`source` names the tool that gave an untrusted value, and is None for a trusted one.

        Values are read later and in batches, so that calls do not wait for it. Other processes get theirs at once.
        """
        self._unread.append((context, source, value))
        delay = _BATCH_SECONDS if self._view is View.WHOLE else 0
        self._catching_up = self._catching_up or asyncio.get_running_loop().call_later(delay, self._catch_up)

    def results(self, context: CallContext) -> Callable[[], Sequence[Result]]:
        """The function that it returns reads files, and may be called from any thread."""
        self._catch_up()
        own, shared = list(self._memory(context).results), self._shared_with(context)
        return lambda: [*own, *(_shared_results(shared) if shared else ())]

    def _catch_up(self) -> None:
        self._catching_up = None
        while self._unread:
            self._keep(*self._unread.popleft())

    def _keep(self, context: CallContext, source: str | None, value: Json) -> None:
        memory = self._memory(context)
        memory.heard += source is not None
        result = Result.of(source and f"{source} (result {memory.heard})", value, CHARS_EACH - 2 * _OVERHEAD)
        memory.results.append(result)
        self._count(memory, len(result.text) + _OVERHEAD)
        while memory.chars > CHARS_EACH:
            self._count(memory, -len(memory.results.popleft().text) - _OVERHEAD)
        self._evict()
        if self._view is not View.WHOLE and (shared := self._shared_with(context)):
            _share(shared, result)

    def _shared_with(self, context: CallContext) -> LiveFile | None:
        return self._shared if context.principal == LOCAL and context.conversation else None

    def _mark(self, context: CallContext, marks: Sequence[str], transaction: Transaction) -> None:
        now, lifetime = self._store.clock(), NAMED_SECONDS if context.conversation else self._idle_seconds
        transaction.mark_conversation(_key(context), marks, now, now + lifetime + _RENEWAL_SECONDS)

    def _memory(self, context: CallContext) -> _Memory:
        key = context.principal.id, context.conversation
        if key not in self._memories:
            self._memories[key] = _Memory()
            self._chars += _OVERHEAD
            self._evict()
        self._memories.move_to_end(key)
        return self._memories[key]

    def _count(self, memory: _Memory, chars: int) -> None:
        memory.chars += chars
        self._chars += chars

    def _evict(self) -> None:
        while self._chars > CHARS_IN_ALL:
            self._chars -= self._memories.popitem(last=False)[1].chars


def _key(context: CallContext) -> str:
    return strict_json.digest([context.principal.id, context.conversation])


def _share(shared: LiveFile, result: Result) -> None:
    with suppress(OSError), shared.open().open("a") as file:  # It is only evidence.
        if file.tell() > _SHARED_BYTES:
            file.truncate(0)
        file.write(json.dumps([result.source, result.text[:_SHARED_CHARS]]) + "\n")


def _shared_results(shared: LiveFile) -> Iterator[Result]:
    for content in shared.contents_of_others():
        for line in content.splitlines():
            with suppress(ValueError):  # A line that is still being written.
                yield Result(*json.loads(line))
