"""Every file that a path could mean to the server."""

import fnmatch
import os
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator
from urllib.parse import unquote

from mcp_warrant.core.refusal import Code, Refusal
from mcp_warrant.system.filenames import real_path

MAX_PATH_LENGTH = 4096

_LOCAL_FILE_URI = re.compile(r"file:(?://(?:localhost)?)?(/(?!/).*)", re.IGNORECASE | re.DOTALL)
_NUL_OR_SURROGATE = re.compile(r"[\0\ud800-\udfff]")
_WILDCARD = re.compile(r"[*?\[]")


def is_file_uri(value: str) -> bool:
    return value.lstrip()[:5].lower() == "file:"


def is_usable(path: str) -> bool:
    return len(path) <= MAX_PATH_LENGTH and not _NUL_OR_SURROGATE.search(path)


def absolute(value: str, folder: str) -> str:
    """The path that a value names. Raises ValueError where that is open to doubt."""
    path = _from_file_uri(value) if is_file_uri(value) else value
    if not is_usable(path):
        raise ValueError(f"a path has at most {MAX_PATH_LENGTH:,} characters, and no NUL or lone surrogate")
    if os.path.isabs(path):
        return path
    joined = os.path.join(folder, os.path.expanduser(path))
    # After a link, `..` means one thing as text and another to the kernel, so it stays for `forms` to judge.
    return joined if ".." in path.split("/") else os.path.normpath(joined) + ("/" if path.endswith("/") else "")


def _from_file_uri(uri: str) -> str:
    local = _LOCAL_FILE_URI.fullmatch(uri)
    path = unquote(local[1]) if local else ""
    if not local or ".." in path.split("/") or set(uri) & set("\\?#") or not uri.isprintable():
        raise ValueError("a file URI has to be file:///path, with no `..`, query, fragment or backslash")
    return path


def forms(path: str) -> list[str]:
    """An absolute path as written, then as each kind of server resolves it."""
    return list(dict.fromkeys([os.path.normpath(path), *map(real_path, [path, *_respellings(path)])]))


def meanings(path: str) -> list[str]:
    """The path, and each existing file that a server could take it for: `missing/../a` is new only to the kernel."""
    existing = list(filter(os.path.lexists, _respellings(path)))
    return list({real_path(each): each for each in (path, *existing)}.values()) if existing else [path]


def _respellings(path: str) -> list[str]:
    """Servers resolve `..` as text, trim, or look for a name in its other Unicode form."""
    tidy = os.path.normpath(path)
    return [each for each in dict.fromkeys([tidy, path.rstrip(" \t\r\n\"'"), _as_on_disk(tidy)]) if each != path]


def _as_on_disk(path: str) -> str:
    if path.isascii():
        return path
    names = path.split(os.sep)
    for index, name in enumerate(names):
        if not name.isascii():
            folder = os.sep.join(names[:index]) + os.sep
            equivalents = (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))
            names[index] = next((each for each in equivalents if os.path.lexists(folder + each)), name)
    return os.sep.join(names)


def is_under(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


class Explorer:
    """Lists what folders hold and what globs match, within one call's allowance of entries."""

    def __init__(self, allowance: int, forbidden: Collection[str] | None = None) -> None:
        self.forbidden = forbidden
        """The project's forbidden files and private folders, if they are known."""
        self._allowance = self._left = allowance

    def holdings(self, folder: str, skipped: Callable[[str], bool] = lambda _: False) -> Iterator[str]:
        """Everything beneath a folder, relative to it. Links are not followed."""
        unvisited = [""]
        while unvisited:
            below = unvisited.pop()
            for entry in self._entries(os.path.join(folder, below)):
                yield os.path.join(below, entry.name)
                if entry.is_dir(follow_symlinks=False) and not skipped(entry.path):
                    unvisited.append(os.path.join(below, entry.name))

    def placed_in(self, folder: str, paths: Iterable[str]) -> Iterator[str]:
        """Where each path would lie if it were moved into the folder."""
        for path in paths:
            self._spend()
            yield os.path.join(folder, os.path.basename(path))

    def matches(self, pattern: str) -> list[str]:
        """What a shell would expand an absolute glob to."""
        if not _WILDCARD.search(pattern):
            return []
        first, *names = pattern.split(os.sep)
        found = [first + os.sep]
        for name in names:
            found = [path for folder in found for path in self._matches_in(folder, name)]
        return found

    def _matches_in(self, folder: str, glob: str) -> list[str]:
        if not _WILDCARD.search(glob):
            self._spend()
            return [os.path.join(folder, glob)]
        if not (os.path.isdir(folder) and os.access(folder, os.R_OK)):
            return []
        shown = [entry.name for entry in self._entries(folder) if glob[0] == "." or entry.name[0] != "."]
        return [os.path.join(folder, name) for name in fnmatch.filter(shown, glob)]

    def _entries(self, folder: str) -> Iterator[os.DirEntry[str]]:
        self._spend()
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    self._spend()
                    yield entry
        except OSError as error:
            reason = f"what {folder} holds can't be listed ({error.strerror})"
            raise Refusal(Code.EFFECT_DENIED, reason, rule="unreadable_folder") from None

    def _spend(self) -> None:
        self._left -= 1
        if self._left < 0:
            reason = f"the call reaches more than {self._allowance:,} files, too many to judge"
            raise Refusal(Code.TOO_LARGE, reason, rule="limits.folder_entries")
