"""The secrets known so far: those in the project's forbidden files, and those handed to servers."""

import logging
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from mcp_warrant.policy.evaluation import Policy
from mcp_warrant.secrecy.reading import secrets_of_file, secrets_of_value
from mcp_warrant.secrecy.scrubber import Scrubber
from mcp_warrant.secrecy.watch import FileWatch, Stamp
from mcp_warrant.system.plain_files import open_plain

FILE_BYTES = 1024 * 1024
BYTES_AT_ONCE = 32 * FILE_BYTES
_LEAST_FILE_BYTES = 4096
MOST_VALUES = 20_000

log = logging.getLogger(__name__)


class Secrets:
    """A value that was seen once stays secret. The first `scrubber` lists the roots; any thread may call it."""

    def __init__(self, roots: Sequence[Path], handed: Iterable[str]) -> None:
        self._roots = roots
        self._root_names = "\0".join(f"{root}\0{os.path.realpath(root)}" for root in roots)
        self._lock = threading.Lock()
        self._values: set[str] = set()
        self._policy: Policy | None = None
        self._watch: FileWatch | None = None
        self._files: Mapping[str, Stamp] = {}
        self._read_at: dict[str, Stamp] = {}
        self._unsettled: dict[str, bytes] = {}
        """What each file held that was read so soon after a change that its stamp might hide the next one."""
        self._scrubber: Scrubber | None = None
        self._learn({secret for value in handed for secret in secrets_of_value("secret", value)})

    def scrubber(self, policy: Policy) -> Scrubber:
        with self._lock:
            files = self._watch_for(policy).current()
            if files is not self._files:
                self._unsettled = {path: held for path, held in self._unsettled.items() if path in files}
                due = [path for path, stamp in files.items() if self._read_at.get(path) != stamp]
            else:
                due = list(self._unsettled)
            if due:
                self._read_all({path: files[path] for path in due})
            self._files = files
            if self._scrubber is None:
                self._scrubber = Scrubber(self._values, policy.secret_patterns)
            return self._scrubber

    def close(self) -> None:
        if self._watch:
            self._watch.close()

    def _watch_for(self, policy: Policy) -> FileWatch:
        if policy is not self._policy or self._watch is None:
            self.close()
            matching = policy.forbidden_patterns.matcher()
            self._watch = FileWatch(self._roots, lambda path: bool(matching(path) and policy.forbidden(path)))
            self._policy, self._scrubber = policy, None
        return self._watch

    def _read_all(self, files: dict[str, Stamp]) -> None:
        """Dotenv files first, then the shallowest, since a policy may forbid a whole tree."""
        paths = sorted(files, key=lambda path: (".env" not in os.path.basename(path), path.count(os.sep)))
        room = BYTES_AT_ONCE
        for index, path in enumerate(paths):
            room -= min(max(files[path].size, _LEAST_FILE_BYTES), FILE_BYTES)
            if room < 0:
                log.warning("too many forbidden files to read; secrets in %d are not scrubbed", len(paths) - index)
                self._read_at |= {unread: files[unread] for unread in paths[index:]}
                return
            self._read(path, files[path])

    def _read(self, path: str, stamp: Stamp) -> None:
        settled = stamp.is_settled
        content = _head(path)
        # A ref in .git looks like a token, and is printed by every git command.
        if content != self._unsettled.pop(path, None) and (".git" not in Path(path).parts or b"://" in content):
            self._learn(secrets_of_file(path, content.decode("utf-8-sig", "replace")))
        if settled:
            self._read_at[path] = stamp
        else:
            self._unsettled[path] = content

    def _learn(self, values: set[str]) -> None:
        # A password that is also the project's name would refuse every path.
        new = [value for value in values - self._values if value not in self._root_names]
        room = MOST_VALUES - len(self._values)
        if len(new) > room:
            log.warning("over %d secret values were found; %d are not scrubbed", MOST_VALUES, len(new) - room)
        if new and room:
            self._values.update(new[:room])
            self._scrubber = None


def _head(path: str) -> bytes:
    try:
        with open_plain(path, follow=True) as file:
            return file.read(FILE_BYTES)
    except OSError:  # What the gateway can't read, the servers that it starts can't either.
        return b""
