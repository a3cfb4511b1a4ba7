"""Any shape of schema is followed, and no definition can stall or crash the drafter."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.definitions import TEXT, TEXTS, tool

from mcp_warrant.core.argument_path import select
from mcp_warrant.core.effects import Tier
from mcp_warrant.registry.drafting import draft


def reader(schema):
    return {"name": "read", "inputSchema": schema}


def holding(**members):
    return {"type": "object", "properties": members}


def arguments_of(definition):
    return [effect.arg for effect in draft(definition).effects]


@pytest.mark.parametrize(
    ("schema", "arguments"),
    [
        (holding(path={"anyOf": [TEXT, {"type": "null"}]}), ["path"]),
        (holding(path={"type": ["string", "null"]}), ["path"]),
        (holding(path={"oneOf": [TEXT, TEXTS]}), ["path[]"]),
        (holding(paths={"type": "array"}), ["paths[]"]),
        (holding(path={"type": "array", "items": {"type": "number"}}), []),
        ({"allOf": [holding(path=TEXT), holding(url=TEXT)]}, ["path", "url"]),
        ({**holding(job={"$ref": "#/$defs/a~1b"}), "$defs": {"a/b": holding(path=TEXT)}}, ["job.path"]),
        (holding(a={"anyOf": [holding(file=TEXT)]}, b={"$ref": "#/properties/a/anyOf/0"}), ["a.file", "b.file"]),
        (holding(path=TEXT, more={"type": "array", "items": {"$ref": "#"}}), ["path", "more[].path"]),
    ],
)
def test_unions_lists_and_references(schema, arguments):
    assert arguments_of(reader(schema)) == arguments
    assert draft(reader(schema)).tier is Tier.READ


def test_an_odd_key_still_selects_its_value():
    (path,) = arguments_of(tool("read", **{"in.put[0] file": TEXT}))
    assert list(select(path, {"in.put[0] file": "a"})) == [(("in.put[0] file",), "a")]


def doubling(levels):
    steps = {str(n): holding(a={"$ref": f"#/$defs/{n + 1}"}, b={"$ref": f"#/$defs/{n + 1}"}) for n in range(levels)}
    return {"$ref": "#/$defs/0", "$defs": {**steps, str(levels): TEXT}}


def nested(levels):
    schema = TEXT
    for _ in range(levels):
        schema = holding(a=schema)
    return schema


@pytest.mark.parametrize(
    "schema",
    [
        None,
        holding(job={"$ref": "#/$defs/missing"}),
        holding(job={"$ref": "https://example.test/job.json"}),
        holding(**{f"file{number}": TEXT for number in range(300)}),
        holding(**{f"word{number}": TEXT for number in range(6000)}),
        doubling(60),
        nested(5000),
    ],
    ids=["none", "dangling", "remote", "many effects", "wide", "doubling", "deep"],
)
def test_a_schema_that_cannot_be_read_whole_is_destructive(schema):
    drafted = draft({**reader(schema), "annotations": {"readOnlyHint": True}})
    assert (drafted.tier, drafted.doubtful) == (Tier.DESTRUCTIVE, True)
    assert "effects may be missing" in drafted.reasons[0]


KEYS = "name description inputSchema annotations readOnlyHint properties items anyOf $ref type enum required path url"
WORDS = st.sampled_from([*KEYS.split(), "", "#", "#/properties", "string", "array", "delete_file", "run", "[]", "\\"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=10,
)


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(name=JSON, description=JSON, hints=JSON, members=st.dictionaries(WORDS, JSON, max_size=3))
def test_any_json_gets_a_draft_with_a_reason(name, description, hints, members):
    definition = {"name": name, "description": description, "annotations": hints, "inputSchema": holding(**members)}
    assert draft(definition, [definition, name]).reasons
