"""Finds the arguments that an override names and the tool does not have."""

from collections.abc import Iterator

import jsonschema_rs

from mcp_warrant.config.model import ToolOverride
from mcp_warrant.core.argument_path import EACH, Place, steps
from mcp_warrant.core.effects import arguments_of
from mcp_warrant.core.strict_json import Json, JsonObject
from mcp_warrant.core.text import excerpt
from mcp_warrant.policy.section import suggestion
from mcp_warrant.registry.schemas import referent

_UNIONS = ("allOf", "anyOf", "oneOf")
_CONDITIONALS = ("if", "then", "else", "not")
Steps = tuple[str, ...]


def unknown_arguments(override: ToolOverride, input_schema: JsonObject) -> Iterator[tuple[Place, str]]:
    """Each problem, with its place inside the override."""
    named: list[tuple[Place, Steps]] = [
        (("effects", index), steps(path))
        for index, effect in enumerate(override.effects or ())
        for path in arguments_of(effect)
    ]
    named += _named_by(override.only_if, ("only_if",), ())
    named += _named_by(override.ask_unless, ("ask_unless",), ())
    for place, path in named:
        if problem := _problem(path, input_schema):
            yield place, problem


def _named_by(rule: Json, place: Place, path: Steps) -> Iterator[tuple[Place, Steps]]:
    if not isinstance(rule, dict):
        return
    for name in rule.get("required", ()):
        yield (*place, "required"), (*path, name)
    for name, child in rule.get("properties", {}).items():
        yield (*place, "properties", name), (*path, name)
        yield from _named_by(child, (*place, "properties", name), (*path, name))
    for keyword in ("items", "contains"):
        yield from _named_by(rule.get(keyword), (*place, keyword), (*path, EACH))
    for keyword in _CONDITIONALS:
        yield from _named_by(rule.get(keyword), (*place, keyword), path)
    for keyword in _UNIONS:
        for index, arm in enumerate(rule.get(keyword, ())):
            yield from _named_by(arm, (*place, keyword, index), path)


def _problem(path: Steps, root: JsonObject) -> str | None:
    """Like `argument_path.select`, this looks through a list whether or not the path says `[]`."""
    schemas: list[Json] = [root]
    for depth, step in enumerate(step for step in path if step != EACH):
        shapes = _shapes(schemas, root)
        schemas = [shape["properties"][step] for shape in shapes if step in shape.get("properties", ())]
        if not schemas:
            known = [name for shape in shapes for name in shape.get("properties", ())]
            if any(map(_takes_any_key, shapes)) or (depth and not known and not all(map(_is_scalar, shapes))):
                return None
            return f"the tool has no argument `{excerpt(step)}`{suggestion(step, known)}"
    return None


def _takes_any_key(shape: JsonObject) -> bool:
    return shape.get("additionalProperties", False) is not False or "patternProperties" in shape


def _is_scalar(shape: JsonObject) -> bool:
    return shape.get("type") in ("string", "number", "integer", "boolean", "null")


def _shapes(schemas: list[Json], root: JsonObject) -> list[JsonObject]:
    """The schemas, with all that their references, unions and items lead to."""
    found: dict[int, JsonObject] = {}
    waiting, followed = list(schemas), set()
    while waiting:
        schema = waiting.pop()
        if isinstance(schema, list):
            waiting += schema
        elif isinstance(schema, dict) and id(schema) not in found:
            found[id(schema)] = schema
            waiting += [schema.get(keyword) for keyword in (*_UNIONS, *_CONDITIONALS, "items", "prefixItems")]
            if isinstance(reference := schema.get("$ref"), str) and reference not in followed:
                followed.add(reference)
                waiting.append(_followed(reference, root))
    return list(found.values())


def _followed(reference: str, root: JsonObject) -> Json:
    try:
        return referent(root, reference)
    except jsonschema_rs.ReferencingError:  # It is relative to an inner `$id`, and may name anything.
        return {"additionalProperties": True}
