"""Finding the few paths that match a rule among the many that a project holds."""

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from mcp_warrant.core.errors import WarrantError
from mcp_warrant.policy.globs import PathSet
from mcp_warrant.secrecy.watch import MOST_ENTRIES, FileWatch, Stamp
from mcp_warrant.system.changes import FolderChanges

_NOT_PLAIN = re.compile(r"[*?]|[^ -~]")
_ENDING = 4


def matcher(patterns: Collection[str]) -> Callable[[str], bool]:
    """For absolute, normal paths. A call into RE2 costs more than listing the file did, so most are spared it.

    A match has to end as its pattern does or, where that ends in a wildcard, to hold its longest plain stretch.
    """
    stretches = [_NOT_PLAIN.split(pattern) for pattern in patterns]
    endings = {plain[-1][-_ENDING:] for plain in stretches if len(plain[-1]) >= _ENDING}
    needles = {max(plain, key=len) for plain in stretches if len(plain[-1]) < _ENDING}
    holds_needle = re.compile("|".join(map(re.escape, needles)) if needles else r"\A\Z").search
    first_match = PathSet(patterns).first_match

    def matches(path: str) -> bool:
        if path[-_ENDING:] in endings or holds_needle(path) or not path.isascii():
            return first_match(path) is not None
        return False

    return matches


class Search(FileWatch):
    def __init__(self, roots: Sequence[Path], patterns: Collection[str]) -> None:
        super().__init__(roots, matcher(patterns))

    def matches(self) -> Mapping[str, Stamp]:
        """All of them, or an error."""
        found = self.current()
        if not self.complete:
            raise WarrantError(
                f"the folders open to the server hold over {MOST_ENTRIES:,} entries, too many to search for secrets; "
                "narrow `path_allowlist`"
            )
        return found

    def _note(self, path: str, stamp: Stamp, changes: FolderChanges) -> bool:
        """A closed folder counts as a match, since it may hold one."""
        if stamp.is_folder and is_closed(path):
            self._found[path] = stamp
        return super()._note(path, stamp, changes)


def is_closed(folder: str | Path) -> bool:
    """A server could close a folder, wait for the search to pass it by, and open it again."""
    return not os.access(folder, os.R_OK | os.X_OK)
