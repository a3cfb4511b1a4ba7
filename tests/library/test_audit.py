import asyncio
import json
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcp_warrant import Effect, Host, ToolError, WarrantError
from mcp_warrant.core.fingerprint import Fingerprint

MARK = "\ue000"


def test_mypy_refuses_a_plain_string_in_a_fingerprint_field(tmp_path):
    program = tmp_path / "program.py"
    program.write_text(
        "from mcp_warrant.core.fingerprint import fingerprint\n"
        "from mcp_warrant.core.journal import Entry, Event\n"
        "Entry(event=Event.INTENT, time=0, warrant=fingerprint('wrt_sample'))\n"
        "Entry(event=Event.INTENT, time=0, warrant='wrt_sample')\n"
    )
    mypy = [sys.executable, "-m", "mypy", "--strict", "--no-error-summary", "--follow-imports=silent", program]
    (error,) = subprocess.run(mypy, capture_output=True, text=True, cwd=Path(__file__).parents[2]).stdout.splitlines()
    assert ':4: error: Argument "warrant" to "Entry" has incompatible type "str"' in error


def test_no_other_code_can_make_a_fingerprint():
    with pytest.raises(TypeError):
        Fingerprint("wrt_sample", object())


padding = st.one_of(st.text(max_size=5), st.sampled_from(["wrt_", "wrt_" + "a" * 20, "x" * 150, "x" * 990, MARK]))
marked = st.tuples(padding, padding).map(MARK.join)
values = st.recursive(
    marked, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(marked, inner, max_size=2), max_leaves=4
)
arguments = st.dictionaries(st.sampled_from(["value", "path", "url", "command"]) | marked, marked | values, max_size=2)
mutations = st.fixed_dictionaries({"op": st.just("keep") | marked, "arguments": arguments})
calls = st.one_of(
    st.tuples(st.sampled_from(["look", "keep"]) | marked, arguments),
    st.tuples(st.just("propose_write"), st.fixed_dictionaries({"mutation": mutations | values})),
    st.tuples(
        st.just("execute_write"), st.fixed_dictionaries({"warrant": st.just(MARK) | values, "mutation": mutations})
    ),
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(calls, min_size=1, max_size=6), st.booleans())
def test_no_warrant_reaches_the_state_wherever_in_a_call_it_is_placed(sent, says_yes):
    with tempfile.TemporaryDirectory() as folder:
        state = Path(folder, "state")
        warrant = asyncio.run(play(Host("shop", state=state, root=folder), sent, says_yes))
        stored = b"".join(file.read_bytes() for file in state.rglob("*") if file.is_file())
    assert b"proposal" in stored
    # Not even its first half, which a cut could have left, nor in the lower case of a host name.
    assert warrant[4:32].encode() not in stored.lower()


async def play(host, sent, says_yes):
    def handler(value: Any = None, path: str = "a", url: str = "", command: str = "") -> None:
        raise ToolError(json.dumps([value, path, url, command]))

    effects = [Effect("egress", "url"), Effect("shell_command", "command")]
    host.tool(tier="read", name="look", effects=[Effect("file_read", "path"), *effects])(handler)
    host.tool(tier="destructive", name="keep", effects=[Effect("file_write", "path", "value"), *effects])(handler)

    async with host:
        proposal = await host.call("propose_write", {"mutation": {"op": "keep", "arguments": {}}})
        warrant = proposal["structuredContent"]["warrant"]
        for name, each in json.loads(json.dumps(sent, ensure_ascii=False).replace(MARK, warrant)):
            with suppress(WarrantError):
                result = await host.call(name, each)
                if name == "propose_write" and not result.get("isError"):
                    warranted = {**each, "warrant": result["structuredContent"]["warrant"]}
                    await host.call("execute_write", warranted, confirm=lambda question: says_yes)
    return warrant
