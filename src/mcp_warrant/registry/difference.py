"""The fields in which two JSON values differ, as lines that are safe to show and that do look different."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest

from mcp_warrant.core import strict_json
from mcp_warrant.core.argument_path import Place, describe
from mcp_warrant.core.strict_json import Json
from mcp_warrant.core.text import visible

_ABSENT = object()
# difflib is quadratic, so a longer text is shown whole.
_MOST_LINES_TO_ALIGN = 300


@dataclass(frozen=True)
class Difference:
    field: str
    lines: tuple[str, ...]
    """Each starts with `-` (reviewed), `+` (now), a space (both) or `?` (a remark)."""


def addition(field: str, value: Json) -> Difference:
    return Difference(visible(field), tuple(_diff([], _lines(value))))


def differences(before: Json, after: Json, place: Place = ()) -> Iterator[Difference]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in after | before:
            yield from differences(before.get(key, _ABSENT), after.get(key, _ABSENT), (*place, key))
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for index, pair in enumerate(zip(before, after, strict=True)):
            yield from differences(*pair, (*place, index))
    elif before is _ABSENT or after is _ABSENT or _json(before) != _json(after):
        yield Difference(visible(describe(place)), (*_diff(_lines(before), _lines(after)), *_remark(before, after)))


def _json(value: Json) -> str:
    return strict_json.canonical(value).decode(errors="surrogatepass")


def _lines(value: Json) -> list[str]:
    if value is _ABSENT:
        return []
    return [visible(line) for line in (value if isinstance(value, str) and "\n" in value else _json(value)).split("\n")]


def _diff(before: list[str], after: list[str]) -> list[str]:
    if not before or not after or len(before) + len(after) > _MOST_LINES_TO_ALIGN:
        return [*(f"- {line}" for line in before), *(f"+ {line}" for line in after)]
    unified = list(difflib.unified_diff(before, after, n=_MOST_LINES_TO_ALIGN))[3:]
    return [f"{line[0]} {line[1:]}" for line in unified]


def _remark(before: Json, after: Json) -> Iterator[str]:
    """Names a first difference that the eye would miss: a look-alike letter, an accent, a space."""
    if isinstance(before, str) and isinstance(after, str):
        index = next(index for index, (old, new) in enumerate(zip_longest(before, after)) if old != new)
        old, new = before[index : index + 1], after[index : index + 1]
        if not (old + new).isascii() or "\\" in old + new or before.split() == after.split():
            old, new = (f"U+{ord(char):04X}" if char else "the end" for char in (old, new))
            yield f"? character {index + 1} was {old}, and is {new}"
