"""Checking arguments against the reviewed schema, after mending the slips that have one meaning."""

import copy
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import reduce
from itertools import islice
from operator import getitem
from typing import TypeAlias

import jsonschema_rs

from mcp_warrant.arguments.named import NamedArguments
from mcp_warrant.core import argument_path, strict_json
from mcp_warrant.core.argument_path import Place
from mcp_warrant.core.limits import Limits
from mcp_warrant.core.refusal import Code, Refusal
from mcp_warrant.core.strict_json import Json, JsonObject
from mcp_warrant.registry.schemas import compile_schema

_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]{1,99})?(?:[eE][+-]?[0-9]{1,3})?")
_TYPE_BY_START = {"[": "array", "{": "object", "t": "boolean", "f": "boolean"}
_QUOTABLE = 300
_PROBLEMS_SHOWN = 5
_MOST_READINGS = 256
_ROUNDS = 3
"""JSON that was sent as text may hold further slips."""
# Gemini CLI, Cline, n8n, CrewAI, Kiro and Antigravity add these for their own use.
_ADDED_BY_CLIENTS = frozenset(
    {"wait_for_previous", "task_progress", "toolCallId", "security_context", "__tool_use_purpose"}
    | {"waitForPreviousTools", "toolAction", "toolSummary"}
)
# Some model APIs refuse a tool without arguments, so clients invent one.
_FILLERS = frozenset({"random_string", "dummy", "_dummy", "placeholder", "_placeholder", "_noop", "_unused", "_", ""})

Repairs: TypeAlias = dict[Place, Json]
"""The value for each place that holds it as text, and None for each null to drop."""


class ArgumentSchema:
    def __init__(self, schema: JsonObject, depth: int = Limits.depth) -> None:
        self._depth = depth
        self._validator = compile_schema(schema)
        self._named = NamedArguments(schema)

    def accept(self, arguments: JsonObject) -> None:
        """Mends `arguments` in place, or refuses them."""
        added = arguments.keys() & (_ADDED_BY_CLIENTS | _FILLERS if self._named.lists_none else _ADDED_BY_CLIENTS)
        for name in added:
            if not self._named.has(name):
                del arguments[name]
        try:
            if not self._validator.is_valid(arguments):
                self._mend(arguments)
        except UnicodeEncodeError:
            raise invalid("the arguments do not fit the schema, and hold a lone surrogate") from None
        if (unnamed := self._named.first_unnamed(arguments)) is not None:
            raise invalid(f"the tool has no argument named {quotable(argument_path.describe(unnamed))}")

    def _mend(self, arguments: JsonObject) -> None:
        for _ in range(_ROUNDS):
            if not self._mend_once(arguments):
                break
        else:
            self._require_few_readings(arguments)
        if problems := list(islice(self._validator.iter_errors(arguments), _PROBLEMS_SHOWN)):
            raise invalid("; ".join(map(explain, problems)))

    def _mend_once(self, arguments: JsonObject) -> bool:
        self._require_few_readings(arguments)
        changed = False
        for error in self._validator.iter_errors(arguments):
            for place, value in (_repairs([error]) or {}).items():
                argument_path.put(arguments, place, value)
                changed = True
            if error.kind.name == "required":
                changed |= self._fill_in(arguments, (*error.instance_path, error.kind.as_dict()["property"]))
        try:
            strict_json.require_depth(arguments, self._depth)
        except strict_json.TooDeep as error:
            raise Refusal(Code.TOO_LARGE, f"the arguments are {error}", rule="limits.depth") from None
        return changed

    def _fill_in(self, arguments: Json, place: Place) -> bool:
        """A required member that has a default is sent with it."""
        for default in self._named.default_of(place):
            reduce(getitem, place[:-1], arguments)[place[-1]] = copy.deepcopy(default)
            return True
        return False

    def _require_few_readings(self, arguments: JsonObject) -> None:
        # The validator lists the errors of every reading, and a recursive union doubles those at each level.
        if self._named.readings(arguments) > _MOST_READINGS:
            raise invalid("the arguments do not fit the schema, and are nested too deeply in unions to say where")


def invalid(reason: str) -> Refusal:
    return Refusal(Code.INVALID_ARGUMENTS, reason, rule="inputSchema")


def quotable(text: str) -> str:
    # Never cut: half a secret would get past the scrubbing of the journal.
    return text if len(text) <= _QUOTABLE else f"({len(text):,} characters)"


def explain(error: jsonschema_rs.ValidationError) -> str:
    # Where one branch of a union alone has the value's type, as for anything optional, its error says more.
    branches = error.kind.as_dict().get("context", ())
    fitting = [branch for branch in branches if not any(_is_wrong_type(each, error) for each in branch)]
    if len(fitting) == 1 and fitting[0]:
        return explain(fitting[0][0])
    where = quotable(argument_path.describe(tuple(error.instance_path))) or "arguments"
    return f"{where}: {error.message}" if len(error.message) <= _QUOTABLE else f"{where} fails `{error.kind.name}`"


def _is_wrong_type(error: jsonschema_rs.ValidationError, union: jsonschema_rs.ValidationError) -> bool:
    return error.kind.name == "type" and error.instance_path == union.instance_path


def _repairs(errors: Iterable[jsonschema_rs.ValidationError]) -> Repairs | None:
    """What mends all of these errors, if anything does."""
    repairs: Repairs = {}
    for error in errors:
        mended = min(_ways_to_mend(error), key=_texts_parsed, default=None)
        if mended is None:
            return None
        repairs |= mended
    return repairs


def _ways_to_mend(error: jsonschema_rs.ValidationError) -> Iterator[Repairs]:
    place, value, kind = tuple(error.instance_path), error.instance, error.kind.as_dict()
    if (value is None or (value == "null" and "types" in kind)) and place and isinstance(place[-1], str):
        yield {place: None}
    elif isinstance(value, str) and _NUMBER.fullmatch(value) and _wants_a_number(kind):
        yield {place: strict_json.parse(value)}
    elif isinstance(value, str) and _TYPE_BY_START.get(value.lstrip()[:1]) in kind.get("types", ()):
        with suppress(strict_json.MalformedJson):
            yield {place: strict_json.parse(value)}
    else:
        yield from filter(None, map(_repairs, kind.get("context", ())))


def _wants_a_number(kind: JsonObject) -> bool:
    """By a `type`, an `enum` or a `const`."""
    choices = [*kind.get("options", ()), kind.get("expected_value")]
    return bool({"integer", "number"} & set(kind.get("types", ()))) or any(
        type(each) in (int, float) for each in choices
    )


def _texts_parsed(repairs: Repairs) -> int:
    """Of a union's branches, the one that leaves most strings alone is taken."""
    return sum(value is not None for value in repairs.values())
