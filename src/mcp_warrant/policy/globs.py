"""Path globs: `*` and `?` within a name, `**` across folders, everything else literal."""

import os
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property, lru_cache
from pathlib import Path

from mcp_warrant.policy.matching import RegexSet, nfc, quoted, utf8
from mcp_warrant.system.filenames import IGNORE_CASE

_PATHS_CACHED, _CACHED_BYTES = 64, 4096
# HushSpec's globs have no escape. No path holds a NUL, so one marks the character after it as literal.
_ESCAPE = "\0"
_TOKEN = re.compile(r"\0.|(?<![^/])\*\*/|\*\*|[*?]|[^*?\0]+", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def normal_path(path: str) -> bytes:
    """The form for matching: NFC, `.`, `..` and repeated slashes resolved, and one more slash in front."""
    if not path.isascii():
        path = "/".join(map(nfc, path.split("/")))
    if os.sep != "/":
        path = path.replace(os.sep, "/")
    if "//" in path or "./" in path or path.endswith((".", "/")):
        path = _without_dots(path)
    return utf8("/" + path)


def _without_dots(path: str) -> str:
    root = "/" if path.startswith("/") else ""
    names: list[str] = []
    for name in path.split("/"):
        if name == ".." and names and names[-1] != "..":
            names.pop()
        elif name not in ("", ".") and not (name == ".." and root):
            names.append(name)
    return root + "/".join(names)


def literal(path: str | Path) -> str:
    """A pattern that matches this path alone, whatever characters its names hold."""
    return str(path).replace(os.sep, "/").replace("*", _ESCAPE + "*").replace("?", _ESCAPE + "?")


def split_fixed(pattern: str) -> tuple[str, str]:
    """The path before the first name that has a wildcard, and the rest: `/a/b/*.c` gives `/a/b` and `*.c`."""
    wildcard = next((token for token in _TOKEN.finditer(pattern) if token[0] in _WILDCARDS), None)
    if wildcard is None:
        return pattern.replace(_ESCAPE, ""), ""
    folder, slash, _ = pattern[: wildcard.start()].rpartition("/")
    return folder.replace(_ESCAPE, "") or slash, pattern[len(folder + slash) :]


def _expression(pattern: str, ignore_case: bool, begin: str = r"\A", end: str = r"\z") -> str:
    """A leading `**/` becomes a search for the next slash, so that RE2 shares its work between many patterns."""
    start, rest = ("/", pattern[3:]) if pattern.startswith("**/") else (begin + "/", pattern)
    tokens = _TOKEN.findall(unicodedata.normalize("NFC", rest))
    body = "".join(_WILDCARDS.get(token) or quoted(token.removeprefix(_ESCAPE)) for token in tokens)
    return f"{'(?si)' if ignore_case else '(?s)'}{start}{body}{end}"


def path_matcher(expressions: Sequence[str]) -> Callable[[bytes], int | None]:
    """The first that matches a `normal_path`. An agent keeps coming back to a few files, so the latest are cached."""
    first = RegexSet(expressions).first
    cached = lru_cache(_PATHS_CACHED)(first)
    return lambda path: cached(path) if len(path) <= _CACHED_BYTES else first(path)


class PathSet:
    def __init__(
        self, patterns: Iterable[str], *, written: Sequence[str] | None = None, ignore_case: bool = False
    ) -> None:
        self.patterns = tuple(patterns)
        """As they are matched, so after anchoring."""
        self.written = self.patterns if written is None else tuple(written)
        """For each of `patterns`, the entry that it came from."""
        self._ignore_case = ignore_case
        self.expressions = [_expression(pattern, ignore_case) for pattern in self.patterns]

    @cached_property
    def first_index(self) -> Callable[[bytes], int | None]:
        """Takes a `normal_path`, for callers that try one path on several sets."""
        return path_matcher(self.expressions)

    def first_match(self, path: str) -> str | None:
        index = self.first_index(normal_path(path))
        return None if index is None else self.written[index]

    def joined(self, other: "PathSet") -> "PathSet":
        written = (*self.written, *other.written)
        return PathSet((*self.patterns, *other.patterns), written=written, ignore_case=self._ignore_case)

    def candidates(self, folder: str, names: Collection[str]) -> list[str]:
        """Of the names in a folder, which ends in a separator, all that match and perhaps a few more.

        A call to RE2 costs more than listing a file does, so the folder's paths are first searched as one text.
        """
        text = f"\n/{folder}".join(["", *names])
        if text.isascii() and os.sep == "/" and self._first_line(text.encode()) is None:
            return []
        return [name for name in names if self._first_line(normal_path(folder + name)) is not None]

    @cached_property
    def _first_line(self) -> Callable[[bytes], int | None]:
        return RegexSet(
            [_expression(pattern, self._ignore_case, "(?m:^)", "(?m:$)") for pattern in self.patterns]
        ).first


def anchored(patterns: Iterable[str], project: Path, *, follow_last_link: bool = True) -> PathSet:
    """The patterns as they apply on this machine, where a path is judged both as written and with links resolved.

    One that starts with `**` applies in every folder; any other relative one starts at the project.
    """
    pairs = [(form, pattern) for pattern in patterns for form in _forms(pattern, project, follow_last_link)]
    return PathSet([form for form, _ in pairs], written=[pattern for _, pattern in pairs], ignore_case=IGNORE_CASE)


def is_relative(pattern: str) -> bool:
    """True if it says nowhere to start: not at the root, the home folder or the project, nor in any folder."""
    return not (pattern.startswith(("**", "/")) or os.path.isabs(pattern) or pattern.partition("/")[0] in (".", "~"))


def absolute(path: str, project: Path) -> str:
    return os.path.join(project, os.path.expanduser(path) if path.partition("/")[0] == "~" else path)


def _forms(pattern: str, project: Path, follow_last_link: bool) -> list[str]:
    if pattern.startswith("**"):
        return [pattern]
    fixed, rest = split_fixed(pattern)
    path = Path(os.path.abspath(absolute(fixed, project)))
    real = Path(os.path.realpath(path)) if rest or follow_last_link else Path(os.path.realpath(path.parent), path.name)
    forms = dict.fromkeys((literal(path), literal(real)))
    return [f"{form.removesuffix('/')}/{rest}" if rest else form for form in forms]
