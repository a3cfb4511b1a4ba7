import json
import re

import pytest

from mcp_warrant.config.editing import with_value
from mcp_warrant.config.files import save
from mcp_warrant.config.starter import name_for
from mcp_warrant.yaml_file import parse_yaml

KEYS = ("servers", "notes", "tools", "save", "effects")
EFFECTS = [{"kind": "file_read", "arg": "sources[].file"}]


def test_an_addition_leaves_every_other_character_alone():
    before = "# top\nservers:\n    notes:\n        args:\n        - 'a'   # why\n\n    # next\n    mail: {url: x}\n"
    added = "        tools:\n          save:\n            effects:\n"
    added += '              - {kind: file_read, arg: "sources[].file"}\n'
    assert with_value(before, KEYS, EFFECTS) == before.replace("# why\n", f"# why\n{added}")


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "text",
    [
        "version: 1",
        "\ufeffversion: 1  # one\n",
        "servers:  # none yet\nversion: 1\n",
        "servers: {}  # none yet\n",
        "servers: null\n",
        "servers:\n  notes:\n    env:  # empty\n# end\n",
        "servers:\n  notes:\n    args:\n      - |\n        text\n\n  # next\n  mail: {}\n",
        "servers:\n  notes: {command: x, }  # flow\n",
        "servers:\n  notes: {command: x, tools: {}}\n",
        "servers:\n  notes:\n    tools:\n      save:\n        effects: []  # none\n        tier: read\n",
        "servers:\n  notes:\n    tools:\n      save:\n        effects:  # old\n        - a: 1\n          b: 2\n# end\n",
        "servers:\n  notes:\n    tools:\n      save:\n        effects:\n"
        "          - a  # first\n          # own line\n          - b\n",
    ],
)
@pytest.mark.parametrize("value", [EFFECTS, [], "true"])
def test_any_layout_keeps_its_comments_and_line_ends(text, newline, value):
    edited = with_value(text.replace("\n", newline), KEYS, value)
    assert parse_yaml(edited.removeprefix("\ufeff"), "").data["servers"]["notes"]["tools"]["save"]["effects"] == value
    assert re.findall("#[ a-z]+", edited) == re.findall("#[ a-z]+", text)
    assert edited.startswith("\ufeff") == text.startswith("\ufeff")
    assert "\n" not in text or set(re.findall("\r?\n", edited)) == {newline}


def test_a_config_that_is_json_stays_json():
    edited = with_value(json.dumps({"servers": {"notes": {"command": "x"}}}, indent=2), KEYS, EFFECTS)
    assert json.loads(edited)["servers"]["notes"] == {"command": "x", "tools": {"save": {"effects": EFFECTS}}}


@pytest.mark.parametrize("name", ["a: b", "x\nversion: 2", "# no", "null", "1.0", "é\u200b😀", "*a", '"', "é😀"])
def test_a_name_from_a_server_stays_one_key(name):
    assert parse_yaml(with_value("a: 1\n", ("tools", name), name), "").data == {"a": 1, "tools": {name: name}}


def test_saving_keeps_permissions_and_links_and_leaves_no_litter(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.write_text("old")
    real.chmod(0o640)
    link.symlink_to(real)
    save(link, b"new")
    assert (real.read_text(), real.stat().st_mode & 0o777, link.is_symlink()) == ("new", 0o640, True)
    assert sorted(tmp_path.iterdir()) == [link, real]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("npx -y @modelcontextprotocol/server-filesystem@1.2.3 .", "filesystem"),
        ("uvx mcp-server-git==1.0 --repository .", "git"),
        ("/usr/bin/python3.11 notes/server.py", "notes"),
        ("node /opt/weather-mcp/dist/index.js", "weather"),
        ("python server.py", "server"),
    ],
)
def test_a_server_is_named_after_its_program(command, name):
    assert name_for(command.split()) == name
