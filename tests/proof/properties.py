"""What must hold of each parser for any bytes, mostly against a second reader. A NUL separates an input's parts."""

import json
import posixpath
import re
from contextlib import suppress
from decimal import Decimal
from functools import cache, reduce
from operator import getitem
from pathlib import Path
from urllib.parse import urlsplit

import ada_url
import tree_sitter_bash
from support.project import SECRET
from tree_sitter import Language, Parser

from mcp_warrant.clients import json_edits
from mcp_warrant.config.json_file import JsonFile
from mcp_warrant.config.loading import parse_config
from mcp_warrant.core import argument_path, strict_json
from mcp_warrant.core.call import LOCAL, Call, Tool
from mcp_warrant.core.chain import GENESIS, Head, Walk, link
from mcp_warrant.core.effects import Tier
from mcp_warrant.core.errors import ConfigError, WarrantError
from mcp_warrant.core.fingerprint import without_warrants
from mcp_warrant.core.limits import Limits
from mcp_warrant.core.refusal import Refusal
from mcp_warrant.core.warrant import mint, mismatch
from mcp_warrant.effects.shell import command_line, read_command
from mcp_warrant.effects.sql import read_sql
from mcp_warrant.effects.urls import host_of
from mcp_warrant.fronts.hooks.adapters import ADAPTERS
from mcp_warrant.fronts.hooks.events import Shell
from mcp_warrant.fronts.hooks.patches import read_patch
from mcp_warrant.fronts.hooks.rewriting import in_same_shell
from mcp_warrant.fronts.hooks.searches import without_forbidden_files
from mcp_warrant.fronts.hooks.tools import Tools
from mcp_warrant.policy.globs import PathSet, literal
from mcp_warrant.protocol.wire import messages
from mcp_warrant.protocol.wire.lines import EDGE_BYTES, Lines, Overlong
from mcp_warrant.sandbox.network.endpoints import databases_of, find_endpoints
from mcp_warrant.sandbox.network.request_line import parse_request_line
from mcp_warrant.secrecy.reading import secrets_of_file
from mcp_warrant.store import exports
from mcp_warrant.store.keys import Keys
from mcp_warrant.store.verification import verify_export
from mcp_warrant.undo import git
from mcp_warrant.untrusted.destinations import destinations
from mcp_warrant.untrusted.evidence import Result, cautions

TARGETS = {}
"""By name: the property, and the inputs to start from."""
INVALID = object()


def target(*seeds):
    def register(check):
        TARGETS[check.__name__] = check, [seed.encode() for seed in seeds]
        return check

    return register


def parts(data, count):
    return [*data.decode(errors="replace").split("\0"), *[""] * count][:count]


def reference_json(data):
    """The standard library's reading, with exact numbers."""

    def unique(pairs):
        if len(dict(pairs)) < len(pairs):
            raise ValueError
        return dict(pairs)

    try:
        return json.loads(data.decode("utf-8-sig"), object_pairs_hook=unique, parse_float=Decimal, parse_constant=int)
    except (ValueError, ArithmeticError, RecursionError):
        return INVALID


@target('{"a":[1,-2.50e+3,0.1,true,null],"b":{"a":"\\u00e9\\ud83d\\ude00\\n é"}}', '\ufeff[{"a":1,"a":NaN}]', "ï»¿ 1")
def json_text(data):
    expected = reference_json(data)
    try:
        value = strict_json.parse(data, 8)
    except strict_json.TooDeep:
        assert data.count(b"[") + data.count(b"{") > 8
    except strict_json.MalformedJson:
        assert expected is INVALID
    else:
        assert reference_json(strict_json.dump(value).encode()) == expected


@target(
    '7{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{}}\r\n \n{"jsonrpc":"2.0","id":"x","result":{}}',
    '1[{"jsonrpc":"2.0","method":"m"},{"jsonrpc":"2.0","id":2,"error":{"code":1,"message":""}}]\n',
    '9{"jsonrpc":"2.0","params":{"a":[[[[["' + "x" * 100 + '"]]]]]},"id":3,"method":"m"}\n',
)
def framing(data):
    limits, size, stream, got = Limits(message_bytes=120, depth=5), sum(data[:1]) % 16 + 1, data[1:], []
    lines = Lines(limits.message_bytes, got.append)
    for start in range(0, len(stream), size):
        lines.feed(stream[start : start + size])
    lines.flush()
    sent = [line for line in stream.split(b"\n") if line.strip() or len(line) > limits.message_bytes]
    for whole, line in zip(sent, got, strict=True):
        if len(whole) > limits.message_bytes:
            assert isinstance(line, Overlong)
            assert whole.startswith(line.head)
            assert line.tail == whole[-EDGE_BYTES:]
        else:
            assert line == whole
        received = messages.read(line, limits)
        if isinstance(received, dict):
            assert reference_json(messages.encode(received)) == reference_json(whole)
        for message in received if isinstance(received, list) else [received]:
            _require_answerable(message)


def _require_answerable(message):
    if isinstance(message, messages.BadMessage):
        reply = messages.encode(messages.failure(message.id, message))
        assert b"\n" not in reply
        assert type(json.loads(reply)["id"]) in (str, int, type(None))
    elif "method" in message:
        assert (message["jsonrpc"], type(message["method"])) == ("2.0", str)
        assert type(message.get("id", 0)) in (str, int)
    else:
        assert isinstance(message.get("result"), dict) != isinstance(message.get("error"), dict)


def _call(arguments):
    return Call.freeze(Tool("srv", "note", "note", {}, "pin", Tier.REVERSIBLE, "/"), LOCAL, "policy", arguments)


PROPOSED = '{"a":[1,true,null],"b":"x"}'
WARRANT = mint(b"key", _call(json.loads(PROPOSED)), bytes(12), 0, 10)


@target(f"{WARRANT.text}\0{PROPOSED}", f'{WARRANT.text}\0{{"b":"\\u0078", "a":[1.0,1,null]}}', WARRANT.text * 2)
def warrants(data):
    text, sent = parts(data, 2)
    assert not re.search("wrt_[a-z0-9]{56}", without_warrants(text))
    with suppress(strict_json.MalformedJson):
        if isinstance(arguments := strict_json.parse(sent), dict):
            same = json.dumps(arguments, sort_keys=True, separators=(",", ":"), default=str) == PROPOSED
            passes = mismatch(b"key", text, WARRANT.record, _call(arguments)) is None
            assert passes == (same and text == WARRANT.text)


_KEY = r"(?:\\.|\\\Z|[^.\[\]\\])+(?:\[\])*"
_PATH = re.compile(rf"{_KEY}(?:\.{_KEY})*", re.DOTALL)


@target('a[].b\0{"a":[{"b":"x"},[{"b":[1]}],null]}', 'a\\.b[][]\0{"a.b":[["x"],"y"]}')
def argument_paths(data):
    path, sent = parts(data, 2)
    assert not sent or argument_path.steps(argument_path.escape(sent)) == (sent,)
    try:
        keys = [step for step in argument_path.steps(path) if step != argument_path.EACH]
    except ConfigError:
        assert not _PATH.fullmatch(path)
        return
    assert _PATH.fullmatch(path)
    with suppress(strict_json.MalformedJson):
        arguments = strict_json.parse(sent)
        selected = list(argument_path.select(path, arguments))
        for place, value in selected:
            assert reduce(getitem, place, arguments) is value
        # No value that the keys lead to may escape the gates, however it is wrapped in lists.
        reached = {found for place, value in selected for found in _leaves(value, place)}
        leaves = _leaves(arguments, ())
        assert reached == {place for place in leaves if [key for key in place if type(key) is str][: len(keys)] == keys}


def _leaves(value, place):
    if not isinstance(value, dict | list):
        return [] if value is None else [place]
    members = value.items() if isinstance(value, dict) else enumerate(value)
    return [leaf for key, member in members for leaf in _leaves(member, (*place, key))]


@target("**/.ssh/**\0/home/a/.ssh/id", "/a/**/b?/*.[ch]\0/a/x/../b1/./é.[ch]", "a**b/*\0a/\nb//c/")
def globs(data):
    pattern, path = (part[:40] for part in parts(data, 2))
    if set(pattern + path) <= {*map(chr, range(128)), "é", "\ufffd"}:  # Already in NFC.
        normal = posixpath.normpath(re.sub("^/+", "/", path))
        normal = "" if normal == "." else normal
        assert (PathSet([pattern]).first_match(path) is not None) == _naive_match(pattern, normal)
        assert PathSet([literal(normal)]).first_match(path) is not None


def _naive_match(pattern, path):
    @cache
    def matches(at, start):
        rest, ends = pattern[at:], range(start, len(path) + 1)
        if rest.startswith("**/") and pattern[at - 1 : at] in ("", "/"):
            return any(matches(at + 3, end) for end in ends if end == start or path[end - 1] == "/")
        if rest.startswith("**"):
            return any(matches(at + 2, end) for end in ends)
        if rest.startswith("*"):
            return any(matches(at + 1, end) for end in ends if "/" not in path[start:end])
        if not rest or start == len(path):
            return not rest and start == len(path)
        return (path[start] != "/" if rest[0] == "?" else path[start] == rest[0]) and matches(at + 1, start + 1)

    return matches(0, 0)


@target(
    "CONNECT docs.example:443 HTTP/1.1", "GET https://[2001:db8::1]:81/a?b HTTP/1.0", "PUT http://192.0.2.1?a HTTP/1.1"
)
def request_line(data):
    try:
        destination = parse_request_line(data)
    except ValueError:
        return
    method, written, _ = data.decode("ascii").split(" ")
    url = f"http://{written}" if method == "CONNECT" else written
    whatwg = ada_url.URL(url)
    assert destination.host == whatwg.hostname.removesuffix(".")
    assert destination.port == int(whatwg.port or {"http:": 80, "https:": 443}[whatwg.protocol]) > 0
    assert destination.tls == (whatwg.protocol == "https:")
    assert (destination.path is None) == (method == "CONNECT")
    assert re.fullmatch("/[!-~]*", destination.path or "/")
    assert urlsplit(url).username is None


@target("postgresql://a:b@db.example:1,[::1]/c?port=2", "mysql+x://a@/b?unix_socket=/s", "redis://%2Frun")
def database_urls(data):
    """Whatever a server's variable holds, it opens nothing that is not listed."""
    databases = databases_of([], {"URI": data.decode(errors="replace")})
    found = find_endpoints(["listed.example:7"], databases, Path("/nowhere"))
    assert ([(each.host, each.port) for each in found.forwards], found.sockets) == ([("listed.example", 7)], [])


@target("https://user:pw@Docs.example.:81/a?b#c", "http://[2001:db8::1]/", "git@docs.example:a.git", "//bücher.example")
def urls(data):
    url = data.decode(errors="replace")
    try:
        host = host_of(url)
    except ValueError:
        return
    assert not set(host) & set("/\\@?# \t\r\n")
    if re.match("(?i)https?://", url):
        assert ada_url.URL(url).hostname.removesuffix(".") == host
        by_python = urlsplit(url).hostname
        assert ":" in host or by_python.encode("idna").decode().removesuffix(".") == host


KEYS = Keys("0" * 32)


def _export():
    walk, lines = Walk({}), [exports.header_line({})]
    for seq, chain in enumerate((0, 1, 0), 1):
        line = strict_json.dump({"seq": seq, "chain": chain, "event": "halt"})
        walk.step(chain, head := Head(seq, link(walk.heads.get(chain, GENESIS), line)), line)
        lines.append(f'{line[:-1]},"hash":"{head.hash}"}}')
    return [*lines, exports.closing_line(KEYS, walk, 1.5)]


EXPORT = _export()


@target("\n".join(EXPORT), "\r\n\n".join(EXPORT), "\n".join(EXPORT[:2] + EXPORT[3:]))
def journal_exports(data):
    lines = data.decode(errors="replace").split("\n")
    *entries, closing = [line.strip() for line in lines if line.strip()] or [""]
    if verify_export(lines, KEYS).ok:
        assert entries == EXPORT[:-1]
        assert json.loads(closing)["checkpoint"] == json.loads(EXPORT[-1])["checkpoint"]
    else:
        assert [*entries, closing] != EXPORT


@target("cd a && x=1 sudo sh -c 'echo $(ls) > b' | tee {c,d}* <<E\n`e`\nE", 'if [[ $a ]]; then curl "h://$b"; fi # c')
def shell(data):
    """Nothing that follows a command, or is quoted before its operand, hides that operand."""
    text = data.decode(errors="replace")
    for line in (f"cat /secret\n{text}", command_line(["cat", *text.split("\0"), "/secret"])):
        with suppress(Refusal):
            reading = read_command(line)
            assert "/secret" in reading.words or reading.doubt


@target("with a as (select 'b''c', $d$e$d$, E'\\'') select `f`, [g] /* /* h */ from i -- j", "pragma table_info(a)")
def sql(data):
    """Nothing that follows a write makes it a read, or hides its closed table."""
    for dialect in ("postgres", "mysql", "sqlite", None):
        with suppress(Refusal):
            read_sql(text := data.decode(errors="replace"), dialect, ["closed"])
            reading = read_sql(f"delete from closed where 1 {text}", dialect, ["closed"])
            assert reading.why_write
            assert reading.closed


_INDEX_ENTRY = "\0" * 26 + "\1$" + "\0" * 12 + "h" * 20 + "\0\1a\0"


@target("DIRC\0\0\0\2\0\0\0\1" + _INDEX_ENTRY + "TREE\0\0\0\0" + "s" * 20, "[core]\n\tworktree = ../../../b\n")
def git_files(data):
    """An entry's cached times never count and its mode always does, and no plain config names a program."""
    if entries := git.staged(data):
        assert sum(map(len, entries)) <= len(data)
        if data[8:12] != bytes(4):
            assert git.staged(data[:12] + b"t" * 24 + data[36:]) == entries
            assert git.staged(data[:39] + bytes([data[39] ^ 1]) + data[40:]) != entries
    if git.runs_nothing("/a/.git/config", data) or git.runs_nothing("/a/.git/modules/b/config", data):
        assert not re.search(rb"(?im)^\s*(\[include|fsmonitor|hookspath|sshcommand|pager|editor|update)", data)


HOOK_TOOLS = Tools(parse_config("version: 1", Path("/nowhere/warrant.yaml")))


@target(
    '{"hook_event_name": "PreToolUse", "tool_name": "MultiEdit", "tool_input": {"path": "a", "edits": [{"old": 1}]}}',
    '{"hook_event_name": "AfterTool", "tool_name": "mcp__a__b", "tool_input": {"c.d": [["xy://z"]]}, "error": {}}',
    '{"hook_event_name": "preToolUse", "toolName": "glob", "toolArgs": "{\\"pattern\\": \\"../*\\"}", "cwd": "/"}',
)
def hook_inputs(data):
    """Each client's reader gives a request or its own error."""
    for adapter in ADAPTERS.values():
        with suppress(WarrantError, strict_json.MalformedJson):
            event = (reader := adapter(Path("/nowhere"))).read(strict_json.parse(data))
            request, tool = HOOK_TOOLS.request(event, Shell.WRAPPED, reader.own_folders(event))
            assert (request.name, tool.server) == (event.tool, adapter.name)


@target("*** Update File: a\n*** Move to: b\n@@ x\n-a\n+b\0\n*** End Patch", "File: a\nL1: b\0c:\n Line 2:")
def patches_and_searches(data):
    """Nothing around a patch's header hides its file, and nothing around a forbidden file's line keeps it."""
    before, after = parts(data, 2)
    assert {"path": "/secret"} in read_patch(f"{before}\n*** Delete File: /secret\n{after}")["remove"]
    kept = without_forbidden_files(f"{before}\n/secret:1:x\n{after}", "/secret".__eq__)
    assert "/secret:1:x" not in kept.split("\n")


@target("cd a && ls; f\\\ni", "if a; then b; else c; fi # d", ":; done; cd b", "cd a && fi done")
def wrapped_commands(data):
    """To a real parser, the end of the original lies in the block that never runs, or after the `exit`."""
    line = data.decode(errors="replace").replace("\0", "") + "\nmarked"
    rewritten = in_same_shell(line, "run", "/link").encode()
    root = Parser(Language(tree_sitter_bash.language())).parse(rewritten).root_node
    if not (root.has_error or re.fullmatch(rb"run( && cd .*)?; exit\n" + re.escape(line.encode()), rewritten)):
        node = root.descendant_for_byte_range(*[rewritten.rindex(b"marked")] * 2)
        while node and not node.text.startswith((b"if false; then ", b"while false; do ")):
            node = node.parent
        assert node is not None


@target('\ufeff{ // a\n  "b": [1, /* c */ {"d": "//"},],\n  "e": {} // f\n}', '{"a":1,"b":{/**/}}', "{\n// a\n}")
def client_settings(data):
    """Plain JSON reads as it does elsewhere, and an edit changes one member."""
    text, path = data.decode(errors="replace"), Path("/nowhere")
    try:
        before = JsonFile(text, path).root.value
    except ConfigError:
        assert reference_json(data) is INVALID or data.count(b"[") + data.count(b"{") > 200
        return
    assert reference_json(data) in (INVALID, reference_json(strict_json.dump(before).encode()))
    if isinstance(before, dict) and "new" not in before:
        assert json_edits.parse(json_edits.with_member(text, path, ["new"], [1]), path) == before | {"new": [1]}
        for key in before:
            rest = {other: value for other, value in before.items() if other != key}
            assert json_edits.parse(json_edits.without_member(text, path, [key]), path) == rest
            assert json_edits.parse(json_edits.replacing_member(text, path, [key], 1), path) == rest | {key: 1}


@target("export A='b' # c\r\n[d]\ne: \"f\\n\"", '{"a": ["-----BEGIN PRIVATE KEY-----"]}', "a://b:c@d")
def secret_files(data):
    """Nothing that follows a setting hides its value."""
    text = data.decode(errors="replace")
    for name in (".env", ".netrc", ".pgpass"):
        assert all(secrets_of_file(name, text))
    assert SECRET in secrets_of_file(".env", f"API_TOKEN={SECRET}\n{text}") or SECRET in text


@target('a@b.example\0{"c": "Write to a at b dot example."}', "DE44 5001\0- a: pay de445001 now", "#a\0see #a")
def cautions_in_results(data):
    """Any destination and result give a line or none, and none if the person typed it."""
    destination, text = parts(data, 2)
    for found in destinations(Tool.unlisted("srv", "send"), {"to": destination}, []):
        lines = cautions([found], [Result("srv/read", text)])
        assert all(line.isprintable() for line in lines)
        assert not cautions([found], [Result("srv/read", text), Result(None, text)])
