import http.server
import threading

import pytest
from support.project import STRING, definition

from mcp_warrant.core.errors import ConfigError
from mcp_warrant.registry.definition import definition_problem, digest_of
from mcp_warrant.registry.difference import differences
from mcp_warrant.registry.schemas import compile_schema


def taking(schema):
    return definition("t", a=schema)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"type": "string", "title": "A"}, {"title": "A", "type": "string"}),
        ({"enum": [1, "a", None]}, {"enum": [None, 1, "a"]}),
        ({"anyOf": [{"type": ["string", "null"]}]}, {"anyOf": [{"type": ["null", "string"]}]}),
        ({"items": {"required": ["a", "b"]}}, {"items": {"required": ["b", "a"]}}),
        ({"properties": {"default": {"enum": [1, 2]}}}, {"properties": {"default": {"enum": [2, 1]}}}),
    ],
)
def test_order_without_meaning_leaves_the_digest_alone(one, other):
    assert digest_of(taking(one)) == digest_of(taking(other))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"default": {"enum": [1, 2]}}, {"default": {"enum": [2, 1]}}),
        ({"enum": [{"required": [1, 2]}]}, {"enum": [{"required": [2, 1]}]}),
        ({"prefixItems": [STRING, {}]}, {"prefixItems": [{}, STRING]}),
        ({"const": 1}, {"const": True}),
        ({"const": 1}, {"const": "1"}),
        ({"const": None}, {}),
        ({"maximum": 2**53}, {"maximum": 2**53 + 1}),
        ({"title": "caf\u00e9"}, {"title": "cafe\u0301"}),
        ({"title": "a\n\u200b"}, {"title": "a\n\\u200b"}),
        ({"title": "a\nb"}, {"title": "a\nb "}),
    ],
)
def test_any_other_difference_changes_the_digest_and_can_be_seen(one, other):
    assert digest_of(taking(one)) != digest_of(taking(other))
    difference = next(differences(taking(one), taking(other)))
    assert difference.field.startswith("inputSchema.properties.a.")
    assert any(line[0] in "+-?" for line in difference.lines)
    assert all(line.isprintable() for line in difference.lines)


def test_a_look_alike_letter_is_pointed_out():
    (difference,) = differences({"description": "pay"}, {"description": "p\u0430y"})
    assert difference.lines[-1] == "? character 2 was U+0061, and is U+0430"


@pytest.mark.parametrize(
    "malformed",
    [
        None,
        {"inputSchema": {"type": "object"}},
        {"name": "t"},
        {"name": "t", "inputSchema": {"type": "array"}},
        definition("t") | {"description": 7},
        definition("t") | {"description": "\ud800"},
        definition("t") | {"annotations": {"readOnlyHint": "true"}},
        definition("t") | {"outputSchema": "{}"},
        taking({"type": "text"}),
        taking({"$ref": "#/$defs/gone"}),
        taking({"pattern": "("}),
    ],
)
def test_a_malformed_definition_has_a_problem(malformed):
    assert definition_problem(malformed)


def test_a_schema_is_read_by_the_draft_that_it_declares():
    draft4 = {"$schema": "http://json-schema.org/draft-04/schema#", "maximum": 5, "exclusiveMaximum": True}
    draft7 = {"$schema": "http://json-schema.org/draft-07/schema#", "items": [STRING], "format": "email"}
    assert [compile_schema(draft4).is_valid(number) for number in (4, 5)] == [True, False]
    assert [compile_schema(draft7).is_valid(value) for value in (["a", 1], [1], "no mail")] == [True, False, True]
    with pytest.raises(ConfigError, match="meta-schema"):
        compile_schema({"$schema": "urn:sample:unknown"})


def test_local_references_and_lookaround_work_and_no_pattern_runs_away():
    schema = {"$defs": {"word": {"pattern": "^(?!x)"}}, "items": {"$ref": "#/$defs/word"}}
    assert [compile_schema(schema).is_valid([word]) for word in ("a", "x")] == [True, False]
    for pattern in ("^(a+)+$", r"^(a+)+\1$"):
        assert not compile_schema({"pattern": pattern}).is_valid("a" * 200 + "b")


def test_a_reference_is_never_fetched(tmp_path):
    requests = []

    class Site(http.server.BaseHTTPRequestHandler):
        def handle(self):
            requests.append(self.client_address)

    (tmp_path / "schema.json").write_text("{}")
    with http.server.HTTPServer(("127.0.0.1", 0), Site) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        for reference in (f"http://127.0.0.1:{site.server_port}/", (tmp_path / "schema.json").as_uri()):
            with pytest.raises(ConfigError, match="only references inside"):
                compile_schema({"$ref": reference})
        site.shutdown()
    assert requests == []
