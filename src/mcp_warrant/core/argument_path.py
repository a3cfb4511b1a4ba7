"""Paths into a call's arguments, such as `path`, `paths[]` and `sources[].file`."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import takewhile
from typing import TypeAlias

from mcp_warrant.core.errors import ConfigError
from mcp_warrant.core.strict_json import Json

EACH = "[]"
Place: TypeAlias = tuple[str | int, ...]


@lru_cache(maxsize=4096)
def steps(path: str) -> tuple[str, ...]:
    """Split a path into keys and `EACH`. A backslash makes the next character part of a key."""
    found: list[str] = []
    key: list[str] = []
    characters, after_each = iter(path), False
    for char in characters:
        if char in ".[":
            if key:
                found.append("".join(key))
            elif not after_each:
                raise _malformed(path)
            key, after_each = [], char == "["
            if after_each:
                found.append(char + next(characters, ""))
                if found[-1] != EACH:
                    raise _malformed(path)
        elif after_each or char == "]":
            raise _malformed(path)
        else:
            key.append(next(characters, "\\") if char == "\\" else char)
    if not key and not after_each:
        raise _malformed(path)
    return (*found, "".join(key)) if key else tuple(found)


def _malformed(path: str) -> ConfigError:
    return ConfigError(f"{path[:80]!r} is no argument path; write it like `path`, `paths[]` or `sources[].file`")


def shared_steps(one: str, other: str) -> list[str]:
    pairs = zip(steps(one), steps(other), strict=False)
    return [step for step, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]


def escape(key: str) -> str:
    return "".join(f"\\{char}" if char in ".[]\\" else char for char in key)


def select(path: str, arguments: Json) -> Iterator[tuple[Place, Json]]:
    """Each value that the path names, with its place. A union may hold one value where a list is expected."""
    return _descend(steps(path), (), arguments)


def _descend(way: tuple[str, ...], place: Place, value: Json) -> Iterator[tuple[Place, Json]]:
    if not way:
        yield place, value
    elif isinstance(value, list):
        rest = way[1:] if way[0] == EACH else way
        for index, item in enumerate(value):
            yield from _descend(rest, (*place, index), item)
    elif way[0] == EACH:
        yield from _descend(way[1:], place, value)
    elif isinstance(value, dict) and value.get(way[0]) is not None:
        yield from _descend(way[1:], (*place, way[0]), value[way[0]])


def describe(place: Place) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place).removeprefix(".")


def put(arguments: Json, place: Place, value: Json) -> None:
    """Replace the value at a place. None removes it."""
    for step in place[:-1]:
        arguments = arguments[step]
    if value is None:
        arguments.pop(place[-1], None)
    else:
        arguments[place[-1]] = value
