"""JSON that means the same to every reader, and whose numbers arrive as they were sent."""

import hashlib
import math
from decimal import Decimal
from functools import partial
from typing import Any, TypeAlias

import simplejson

Json: TypeAlias = Any
JsonObject: TypeAlias = dict[str, Any]

DEFAULT_DEPTH = 64
Dumped = simplejson.RawJSON
"""What `dump` gave, to be written as it is inside a larger value."""


class MalformedJson(ValueError):
    """The text is no JSON, or JSON that two parsers could read differently."""


class TooDeep(MalformedJson):
    def __init__(self, max_depth: int) -> None:
        super().__init__(f"nested deeper than {max_depth} levels")


def _unique(pairs: list[tuple[str, Json]]) -> JsonObject:
    members = dict(pairs)
    if len(members) != len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise MalformedJson(f"duplicate key {key[:80]!r}")
            seen.add(key)
    return members


def _exact(literal: str) -> float | Decimal:
    """A float where that loses nothing."""
    number, exact = float(literal), Decimal(literal)
    return number if Decimal(repr(number)) == exact else exact


_decoder = simplejson.JSONDecoder(object_pairs_hook=_unique, parse_float=_exact)


# Unlike the standard library, simplejson writes a Decimal as a number.
_Encoder = partial(
    simplejson.JSONEncoder, separators=(",", ":"), allow_nan=False, namedtuple_as_object=False, check_circular=False
)
_compact, _canonical = _Encoder().iterencode, _Encoder(sort_keys=True, ensure_ascii=False).encode


def parse(text: str | bytes, max_depth: int = DEFAULT_DEPTH) -> Json:
    try:
        source = text if isinstance(text, str) else text.decode()
        if source.startswith("\xef"):  # simplejson would skip it, as a BOM that was read as Latin-1.
            raise ValueError("a garbled BOM comes first")
        value = _decoder.decode(source)
    except RecursionError:
        raise TooDeep(max_depth) from None
    except (ValueError, ArithmeticError) as error:
        raise MalformedJson(str(error)) from None
    if len(source) > max_depth and source.count("{") + source.count("[") > max_depth:
        require_depth(value, max_depth)
    return value


def require_depth(value: Json, max_depth: int) -> None:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(max_depth):
        if not level:
            return
        children = (child for node in level for child in (node.values() if isinstance(node, dict) else node))
        level = [child for child in children if isinstance(child, dict | list)]
    if level:
        raise TooDeep(max_depth)


def copy(value: Json, max_depth: int) -> Json:
    """One that shares nothing changeable with the original. Raises `MalformedJson` for what JSON can't hold."""
    return _copy(value, max_depth, max_depth)


def _copy(node: Json, room: int, max_depth: int) -> Json:
    if node is None or isinstance(node, str | int) or (isinstance(node, float) and math.isfinite(node)):
        return node
    if isinstance(node, Decimal) and node.is_finite():
        return node
    if not room:
        raise TooDeep(max_depth)
    if isinstance(node, list | tuple):
        return [_copy(item, room - 1, max_depth) for item in node]
    if isinstance(node, dict) and all(isinstance(key, str) for key in node):
        return {key: _copy(member, room - 1, max_depth) for key, member in node.items()}
    raise MalformedJson(f"JSON can't hold this {type(node).__name__}")


def dump(value: Json) -> str:
    """One line of ASCII, with keys in their given order."""
    return "".join(_compact(value))


def canonical(value: Json) -> bytes:
    """The form for hashing only. Unlike RFC 8785, it neither merges nor refuses integers past 2**53."""
    return _canonical(value).encode(errors="surrogatepass")


def digest(value: Json) -> str:
    return hashlib.sha256(canonical(value)).hexdigest()
