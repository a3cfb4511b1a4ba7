"""Run this file as a script to write the published schema again."""

import json
import re
from pathlib import Path

import pytest

from mcp_warrant.config.json_schema import json_schema
from mcp_warrant.config.launch import BASE_ENVIRONMENT
from mcp_warrant.config.loading import parse_config
from mcp_warrant.registry.schemas import compile_schema

DOCS = Path(__file__).parents[2] / "docs"
PUBLISHED = DOCS / "warrant.schema.json"


def test_the_published_schema_is_in_step():
    assert json.loads(PUBLISHED.read_text()) == json_schema(), f"run `python {__file__}`"


def test_the_manual_names_every_key_and_inherited_variable():
    schema, manual = json_schema(), (DOCS / "configuration.md").read_text()
    sections = [schema["$defs"][name] for name in ("Server", "ToolOverride", "Effect", "Limits", "ApprovalSettings")]
    keys = [key for section in (schema, *sections) for key in section["properties"]]
    assert [key for key in (*keys, *BASE_ENVIRONMENT) if not re.search(rf"[`.]{key}[`.]", manual)] == []


def test_the_examples_in_the_manual_load_and_fit_the_schema():
    examples = re.findall(r"```yaml\n(.*?)```", (DOCS / "configuration.md").read_text(), re.DOTALL)
    assert examples
    for example in examples:
        compile_schema(json_schema()).validate(parse_config(example, DOCS / "warrant.yaml").yaml.data)


@pytest.mark.parametrize(
    "wrong",
    [
        {"warant_ttl": 1},
        {"limits": {"depth": 0}},
        {"servers": {"a": {}}},
        {"servers": {"a/b": {"command": "x"}}},
        {"servers": {"a": {"command": "x", "tools": {"t": {"effects": [{"kind": "read", "arg": "a"}]}}}}},
    ],
)
def test_the_schema_flags_mistakes(wrong):
    assert not compile_schema(json_schema()).is_valid({"version": 1, **wrong})


if __name__ == "__main__":
    PUBLISHED.write_text(json.dumps(json_schema(), indent=2) + "\n")
