"""What a call changes in files: keeping what was there, learning what it did, and saying so."""

import asyncio
import os
from collections.abc import Iterable, Iterator, Sequence

from mcp_warrant.call_log import CallLog
from mcp_warrant.core.call import LOCAL
from mcp_warrant.core.effects import EffectKind
from mcp_warrant.core.journal import Entry
from mcp_warrant.core.strict_json import JsonObject
from mcp_warrant.core.text import clip, visible
from mcp_warrant.pipeline.admit import Moved
from mcp_warrant.pipeline.judge import Judged, Parts
from mcp_warrant.undo import git
from mcp_warrant.undo.history import Sealed, listed_first
from mcp_warrant.undo.recorder import CannotKeep
from mcp_warrant.undo.tree import is_folder

_NAMED_IN_A_NOTICE = 10
_PATH_CHARS = 1000
_NOTHING_CHANGED = Sealed()


class Recording:
    """For one call: `start`, then `finish` if it was admitted, and `close` in any case."""

    def __init__(self, parts: Parts, judged: Judged, log: CallLog) -> None:
        self._parts, self._judged, self._log = parts, judged, log
        self._is_open = self._is_watched = False
        self._sealed = _NOTHING_CHANGED
        self._held: Sequence[str] = ()

    async def start(self) -> None:
        parts, judged, effects = self._parts, self._judged, self._judged.snapshot.effects
        if judged.call.tool.remote:
            return
        if judged.ruling.writes and parts.undo and parts.undo.has_work(judged.facts):
            self._is_open = True
            try:
                await parts.undo.keep(self._log.id, effects, judged.facts)
            except CannotKeep:
                raise Moved("a file changed") from None
        # A service always has some call running, so there only those count that are known to write files.
        is_personal = parts.watch.is_personal and judged.call.principal == LOCAL
        if is_personal or judged.facts.changes or any(effect.kind is EffectKind.SHELL_COMMAND for effect in effects):
            parts.watch.begin(parts.rulebook.last_good.own_files)
            self._is_watched = True

    async def finish(self) -> None:
        if self._is_open and self._parts.undo:
            self._is_open = False
            self._sealed = await asyncio.to_thread(self._parts.undo.seal, self._log.id)
        self._end_watch()

    async def close(self) -> None:
        self._end_watch()
        if self._is_open and self._parts.undo:
            self._is_open = False
            await asyncio.to_thread(self._parts.undo.discard, self._log.id)

    def entry(self, outcome: Entry) -> Entry:
        if changes := self._sealed.changes:
            outcome.files, outcome.file_count = self._listed(change.path for change in changes), len(changes)
        if self._sealed.set_aside or self._held:
            outcome.set_aside, outcome.held = self._listed(self._sealed.set_aside), self._listed(self._held)
        if obstacle := self._judged.ruling.writes and self._judged.facts.why_irreversible:
            outcome.not_undoable = self._clean(obstacle)
        return outcome

    def result(self, result: JsonObject) -> JsonObject:
        """With a notice of whatever the model would otherwise take for done."""
        notice, content = "\n".join(self._notices()), result.get("content", [])
        if not (notice and isinstance(content, list)):
            return result
        return {**result, "content": [*content, {"type": "text", "text": self._log.clean(notice)}]}

    def _notices(self) -> Iterator[str]:
        if moved := self._sealed.set_aside:
            yield (
                "mcp-warrant set aside these protected or forbidden files, which the call created: "
                f"{_some(f'{path} (now {place})' for path, place in moved.items())}. "
                "Do not create them again; tell the user, who can move them back."
            )
        if self._held:
            yield (
                f"{_some(self._held)} changed during this call. The earlier content holds until the user "
                f"accepts the change with `mcp-warrant review{self._parts.settings.command_suffix}`."
            )
        if run_by_others := self._sealed.changes and self._run_by_others():
            yield f"This call changed files that other programs run, so tell the user: {_some(run_by_others)}."

    def _run_by_others(self) -> list[str]:
        rules, judged = self._parts.rulebook.last_good, self._judged.facts.changes
        own = set(map(os.path.abspath, rules.own_files))
        return [
            path
            for path, _, after in self._sealed.changes
            if after and not is_folder(after) and path not in judged and path not in own and not git.directory_of(path)
            if rules.executable.first_match(path) or rules.protected.first_match(path)
        ]

    def _end_watch(self) -> None:
        if self._is_watched:
            self._is_watched = False
            self._held = self._parts.watch.end()

    def _listed(self, paths: Iterable[str]) -> list[str] | None:
        return [self._clean(path) for path in listed_first(paths)] or None

    def _clean(self, text: str) -> str:
        return clip(self._log.clean(text), _PATH_CHARS)


def _some(items: Iterable[str]) -> str:
    listed = list(items)
    more = f" and {len(listed) - _NAMED_IN_A_NOTICE:,} more" * (len(listed) > _NAMED_IN_A_NOTICE)
    return visible(", ".join(listed[:_NAMED_IN_A_NOTICE])) + more
