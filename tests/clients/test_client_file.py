import re
from pathlib import Path

import pytest

from mcp_warrant.clients.client_file import ClientFile
from mcp_warrant.core.errors import ConfigError

ENTRY = {"command": "/bin/gateway", "args": ["two words", "é"], "env": {"KEY": "${KEY}"}}
JSON = [
    '{"s":{"a":{"command":"x"},"b":{"command":"y"}},"z":1.10}',
    '{\n\t"s": {\n\t\t"a": {"command": "x"}, // note one\n\t\t"b": {"command": "y"} // note two\n\t},\n}\n',
    '// note top\n{ "s": { /* note before */ "a": {\n // note inside\n "url": "http://x/*y*/",\n}, "b": {},},}',
    '\ufeff{\r\n  "s": {\r\n    "a": { // note windows\r\n    },\r\n    "b": {} /* note last */\r\n  }\r\n}\r\n',
]
TOML = [
    "# note top\nz = 1\n\n[s.a]\ncommand = 'x' # note beside\n[s.a.env]\nK = '#1'\n\n"
    "# note on next\n[next]\nk = 1\n\n[s.b]\n",
    "[s]\na = { command = 'x' } # note inline\nb = { command = 'y' }\n",
    "[s.a]\r\ncommand = 'x'\r\n\r\n# note windows\r\n[s.b]\r\ncommand = 'y'",
    "s = { a = { command = 'x' }, b = { command = 'y' } } # note all inline\n",
]


@pytest.mark.parametrize(("name", "text"), [*(("c.json", text) for text in JSON), *(("c.toml", text) for text in TOML)])
@pytest.mark.parametrize("removed", ["a", "b", "ab", "ba"])
def test_edits_keep_comments_and_line_ends(name, text, removed):
    file = original = ClientFile(Path(name), text)
    for server in removed:
        file = file.without(["s"], server)
    file = file.with_entry(["s"], "warrant", {"command": "old"}).with_entry(["s"], "warrant", ENTRY)
    kept = {server: entry for server, entry in original.servers(["s"]).items() if server not in removed}
    assert file.servers(["s"]) == kept | {"warrant": ENTRY}
    assert sorted(re.findall("note[ a-z]+[a-z]", file.text)) == sorted(re.findall("note[ a-z]+[a-z]", text))
    assert file.text.startswith("\ufeff") == text.startswith("\ufeff")
    assert "\r" not in text or "\n" not in file.text.replace("\r\n", "")


def test_a_toml_comment_stays_with_the_table_that_it_heads():
    file = ClientFile(Path("c.toml"), "[s.a]\nk = 1\n\n# On next\n[next]\nk = 2\n")
    edited = file.with_entry(["s"], "b", {"k": 3}).without(["s"], "a")
    assert edited.text == "# On next\n[next]\nk = 2\n\n[s.b]\nk = 3\n"


def test_plain_json_stays_plain_and_keeps_its_indentation():
    file = ClientFile(Path("c.json"), '{\n    "s": {\n        "a": 1,\n        "b": 2\n    }\n}\n')
    edited = file.with_entry(["s"], "c", {"d": 3}).without(["s"], "a")
    assert edited.text == '{\n    "s": {\n        "b": 2,\n        "c": {\n            "d": 3\n        }\n    }\n}\n'
    assert edited.without(["s"], "c").text == '{\n    "s": {\n        "b": 2\n    }\n}\n'


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.json", '{\n"s": {"a": 1 "b": 2}}', "c.json:2: expected `,` or `}`"),
        ("c.json", '{"s": {},\n"s": {}}', "c.json:2: duplicate key `s`"),
        ("c.json", '{"s": {}\n/* never closed }', "c.json:2: expected"),
        ("c.json", '{"s": "C:\\users"}', "c.json:1: expected a JSON value"),
        ("c.json", "[" * 5000, "nested deeper"),
        ("c.json", '{"s": ["a"]}', "`s` is not a table"),
        ("c.toml", "a = 1\n[s\n", "c.toml:2: invalid TOML"),
    ],
)
def test_a_file_that_does_not_parse_is_named_with_its_line(name, text, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        ClientFile(Path(name), text).servers(["s"])
