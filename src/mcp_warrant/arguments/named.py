"""Which arguments a schema names. JSON Schema lets others through by default; a guard can't."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import urljoin

import jsonschema_rs

from mcp_warrant.core.argument_path import Place
from mcp_warrant.core.strict_json import Json, JsonObject
from mcp_warrant.registry.schemas import BASE_URI, compile_schema, referent


@dataclass
class _Shape:
    """All that some alternative schemas for one value say of its members."""

    members: dict[str, list[Json]] = field(default_factory=dict)
    patterns: dict[str, Json] = field(default_factory=dict)
    others: list[Json] = field(default_factory=list)
    items: list[Json] = field(default_factory=list)
    free_form: bool = False


class NamedArguments:
    def __init__(self, schema: JsonObject) -> None:
        self._schema = _with_absolute_references(schema, BASE_URI)
        self._referenced: dict[str, Json] = {}
        self._shapes: dict[frozenset[int], _Shape] = {}
        self._patterns: dict[str, jsonschema_rs.Validator] = {}

    def first_unnamed(self, arguments: JsonObject) -> Place | None:
        return self._first_unnamed(arguments, [self._schema], ())

    def _first_unnamed(self, value: Json, schemas: list[Json], place: Place) -> Place | None:
        shape = self._shape(schemas)
        # Below the top, an object whose schema lists no members is meant to hold any.
        is_open = bool(place) and (shape.free_form or not (shape.members or shape.patterns))
        for key, member in _members(value):
            described = self._describing(key, shape)
            if not described and isinstance(key, str) and not is_open:
                return (*place, key)
            if described and isinstance(member, dict | list):
                unnamed = self._first_unnamed(member, described, (*place, key))
                if unnamed is not None:
                    return unnamed
        return None

    def default_of(self, place: Place) -> list[Json]:
        """The one default that the schema states for this place, if there is one."""
        schemas = [self._schema]
        for step in place:
            schemas = self._describing(step, self._shape(schemas))
        defaults = [schema["default"] for schema in self._alternatives(schemas) if "default" in schema]
        return defaults[:1] if all(default == defaults[0] for default in defaults) else []

    def has(self, name: str) -> bool:
        """At the top level."""
        return bool(self._describing(name, self._shape([self._schema])))

    @cached_property
    def lists_none(self) -> bool:
        return not self._shape([self._schema]).members

    def readings(self, arguments: JsonObject) -> int:
        """The most routes through the schema's alternatives that lead to one nested value."""
        return self._readings(arguments, [self._schema])

    def _readings(self, value: Json, schemas: list[Json]) -> int:
        shape, most = self._shape(schemas), 1
        for key, member in _members(value):
            if isinstance(member, dict | list) and (described := self._describing(key, shape)):
                most = max(most, len(described) * self._readings(member, described))
        return most

    def _describing(self, key: str | int, shape: _Shape) -> list[Json]:
        if isinstance(key, int):
            return shape.items
        if key in shape.members:
            return shape.members[key]
        return [schema for pattern, schema in shape.patterns.items() if self._fits(pattern, key)] or shape.others

    def _fits(self, pattern: str, key: str) -> bool:
        if pattern not in self._patterns:
            self._patterns[pattern] = compile_schema({"pattern": pattern})
        return self._patterns[pattern].is_valid(key)

    def _shape(self, schemas: list[Json]) -> _Shape:
        identity = frozenset(map(id, schemas))
        if identity not in self._shapes:
            shape = self._shapes[identity] = _Shape()
            for schema in self._alternatives(schemas):
                _add(shape, schema)
        return self._shapes[identity]

    def _alternatives(self, schemas: list[Json]) -> list[JsonObject]:
        found, unread, followed = [], list(schemas), set()
        while unread:
            schema = unread.pop()
            if not isinstance(schema, dict):
                continue
            found.append(schema)
            if isinstance(reference := schema.get("$ref"), str) and reference not in followed:
                followed.add(reference)
                unread.append(self._follow(reference))
            unread += [branch for keyword in ("allOf", "anyOf", "oneOf") for branch in schema.get(keyword, ())]
            unread += [schema.get("then"), schema.get("else")]
            unread += [*schema.get("dependentSchemas", {}).values(), *schema.get("dependencies", {}).values()]
        return found

    def _follow(self, reference: str) -> Json:
        """Always the same object, so that a recursive schema has finitely many shapes."""
        if reference not in self._referenced:
            self._referenced[reference] = referent(self._schema, reference)
        return self._referenced[reference]


def _members(value: Json) -> Iterable[tuple[str | int, Json]]:
    return value.items() if isinstance(value, dict) else enumerate(value)


def _with_absolute_references(schema: Json, base: str) -> Json:
    """A `$ref` is relative to the nearest `$id` above it."""
    if isinstance(schema, list):
        return [_with_absolute_references(item, base) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if isinstance(schema.get("$id"), str):
        base = urljoin(base, schema["$id"])
        schema = {**schema, "$id": schema["$id"] if schema["$id"].startswith("#") else base}
    return {
        key: urljoin(base, value)
        if key == "$ref" and isinstance(value, str)
        else _with_absolute_references(value, base)
        for key, value in schema.items()
    }


def _add(shape: _Shape, schema: JsonObject) -> None:
    for name, member in schema.get("properties", {}).items():
        shape.members.setdefault(name, []).append(member)
    for name in schema.get("required") or ():
        shape.members.setdefault(name, [True])
    shape.patterns |= schema.get("patternProperties", {})
    more = [schema.get(keyword, False) for keyword in ("additionalProperties", "unevaluatedProperties")]
    shape.others += [extra for extra in more if extra is not False]
    items = schema.get("items", [])
    shape.items += [*schema.get("prefixItems", ()), *(items if isinstance(items, list) else [items])]
    composed = {"properties", "patternProperties", "$ref", "allOf", "anyOf", "oneOf"} & schema.keys()
    shape.free_form |= schema.get("type") == "object" and not composed
