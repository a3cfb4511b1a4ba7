import asyncio
import datetime
import json
import subprocess
import sys
from dataclasses import dataclass
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field
from support.project import COMMAND
from support.raw_client import code, refusal, text

from mcp_warrant import ConfigError, Effect, Host, ToolError, WarrantError

pytestmark = pytest.mark.anyio


class Address(BaseModel):
    street: str


@dataclass
class Parcel:
    to: Address
    day: datetime.date


class Locked(Exception):
    pass


def even(number):
    if number % 2:
        raise ValueError("has to be even")
    return number


@pytest.fixture
def host(tmp_path):
    return Host("shop", state=":memory:", root=tmp_path, writes="inline", floor=Locked)


async def test_schemas_come_from_annotations_and_functions_get_typed_values(host):
    @host.tool(tier="read")
    async def quote(
        to: Address, day: datetime.date, schema: Annotated[int, Field(ge=1)] = 2, *, _id: str = ""
    ) -> Parcel:
        """Price a parcel."""
        return Parcel(to, day + datetime.timedelta(schema))

    @host.tool(tier="read", name="streets")
    def list_streets() -> list[Address]:
        return [Address(street="Sample Row")]

    async with host:
        first, second = host.tools()
        result = await host.call("quote", {"to": {"street": "Sample Row"}, "day": "2030-01-01"})
        listed = await host.call("streets")
    assert (first["description"], first["inputSchema"]["required"]) == ("Price a parcel.", ["to", "day"])
    assert first["inputSchema"]["properties"]["schema"].items() >= {"minimum": 1, "default": 2}.items()
    assert (
        result["structuredContent"] == json.loads(text(result)) == {"to": {"street": "Sample Row"}, "day": "2030-01-03"}
    )
    assert (second["outputSchema"]["required"], "$defs" in second["outputSchema"]) == (["result"], True)
    assert listed["structuredContent"] == {"result": [{"street": "Sample Row"}]}


async def test_what_only_the_annotations_rule_out_is_refused_before_anyone_is_asked(host):
    ran, asked = [], []

    @host.tool(tier="destructive")
    def pack(count: Annotated[int, AfterValidator(even)]) -> None:
        ran.append(count)

    async with host:
        result = await host.call("pack", {"count": 3}, confirm=asked.append)
    assert (code(result), "has to be even" in text(result)) == ("invalid_arguments", True)
    assert ran == asked == []


async def test_a_sentence_a_preview_and_only_true_as_a_yes(host):
    stock, asked = {"pears": 3}, []

    @host.tool(
        tier="destructive", sentence="Drop {why}: {count} {item}?", preview=lambda it: f"{stock[it['item']]} left"
    )
    def drop(item: str, why: str, count: int = 1) -> None:
        stock[item] -= count

    async def restocks_then_agrees(question):
        stock["pears"] = 9
        return True

    arguments = {"item": "pears", "why": "{item}\n" + "x" * 5000}
    async with host:
        assert code(await host.call("drop", arguments)) == "approval_required"
        assert (
            code(await host.call("drop", arguments, confirm=lambda question: asked.append(question) or "yes"))
            == "declined"
        )
        assert code(await host.call("drop", arguments, confirm=restocks_then_agrees)) == "stale"
        assert stock == {"pears": 9}
        assert text(await host.call("drop", arguments, confirm=lambda question: True)) == "Done."
    assert stock == {"pears": 8}
    sentence = asked[0].split("\n")[0]
    assert sentence.startswith(r"Drop {item}\nxx")
    assert sentence.endswith(": 1 pears?")
    assert "3 left" in asked[0]


async def test_a_sentence_can_format_an_optional_argument(host):
    @host.tool(tier="destructive", sentence="Tip {amount:.2f}?")
    def tip(amount: float | None = None) -> None: ...

    asked = []
    async with host:
        for arguments in ({"amount": 3}, {}):
            await host.call("tip", arguments, confirm=asked.append)
    assert [question.split("\n")[0] for question in asked] == ["Tip 3.00?", "Tip None?"]


async def test_the_floor_a_tool_error_and_a_crash_each_reach_the_model_in_their_own_way(host):
    failures = {"floor": Locked("the ledger is closed"), "told": ToolError("no such pear"), "crash": KeyError("inner")}

    @host.tool(tier="reversible")
    def fail(how: str) -> None:
        raise failures[how]

    async with host:
        floor, told, crash = [await host.call("fail", {"how": how}) for how in failures]
    assert (refusal(floor), "the ledger is closed" in text(floor)) == ({"code": "floor", "rule": "Locked"}, True)
    assert told == {"content": [{"type": "text", "text": "no such pear"}], "isError": True}
    assert (crash["isError"], text(crash)) == (True, "fail failed with KeyError.")


async def test_the_floor_can_refuse_in_a_preview_before_anyone_is_asked(host):
    def look_up(arguments):
        raise Locked("the ledger is closed")

    happened = []
    host.tool(tier="destructive", name="book", preview=look_up)(lambda: happened.append("ran"))
    async with host:
        result = await host.call("book", confirm=happened.append)
    assert (refusal(result), happened) == ({"code": "floor", "rule": "Locked"}, [])


async def test_a_blocking_function_holds_up_no_other_call(host):
    loop, everyone = asyncio.get_running_loop(), asyncio.Barrier(40)

    @host.tool(tier="read")
    def meet() -> int:
        return asyncio.run_coroutine_threadsafe(everyone.wait(), loop).result(30)

    async with host:
        results = await asyncio.gather(*(host.call("meet") for _ in range(40)))
    assert {result["structuredContent"]["result"] for result in results} == set(range(40))


@pytest.mark.parametrize("ttl", [0, -1, float("inf"), float("nan"), True, "120", None])
def test_a_ttl_that_is_not_finite_and_positive_stops_construction(ttl):
    with pytest.raises(ConfigError, match="warrant_ttl"):
        Host("shop", state=":memory:", warrant_ttl=ttl)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"writes": "two_step"}, "writes"),
        ({"state": "mysql://db"}, "state"),
        ({"policy": "absent.yaml"}, "absent.yaml"),
    ],
)
def test_other_mistakes_stop_construction(options, cause):
    with pytest.raises(ConfigError, match=cause):
        Host("shop", **{"state": ":memory:", **options})


def annotated(path: str) -> None: ...
def bare(path): ...
def starred(*paths: str) -> None: ...


@pytest.mark.parametrize(
    ("function", "options", "cause"),
    [
        (annotated, {"tier": "safe"}, "unknown tier"),
        (annotated, {"effects": [Effect("file_read", "pth")]}, "no argument `pth`"),
        (annotated, {"effects": [Effect("file_write", "path")]}, "can't have the tier read"),
        (annotated, {"sentence": "{path.__class__}"}, "none of its arguments"),
        (annotated, {"sentence": "{path"}, "no template"),
        (annotated, {"name": "execute_write"}, "keeps this name"),
        (annotated, {"name": "taken"}, "twice"),
        (annotated, {"preview": asyncio.sleep}, "can't be async"),
        (bare, {}, "needs an annotation"),
        (starred, {}, "one named value"),
    ],
)
def test_a_mistaken_registration_is_an_error(host, function, options, cause):
    host.tool(tier="read", name="taken")(annotated)
    with pytest.raises(ConfigError, match=cause):
        host.tool(**{"tier": "read", **options})(function)


async def test_a_host_has_to_be_open_and_knows_only_its_tools(host):
    with pytest.raises(ConfigError, match="async with"):
        await host.call("anything")
    async with host:
        with pytest.raises(WarrantError, match="Unknown tool"):
            await host.call("anything")


async def test_the_default_state_is_sqlite_that_the_operators_commands_can_open(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    host, ran = Host("shop"), []

    @host.tool(tier="reversible")
    def restock() -> None:
        ran.append(True)

    def operator(*words):
        config = tmp_path / "mcp-warrant/hosts/shop/warrant.yaml"
        return subprocess.run([*COMMAND, *words, "--config", config]).returncode

    mutation = {"op": "restock", "arguments": {}}
    async with host:
        warrant = (await host.call("propose_write", {"mutation": mutation}))["structuredContent"]["warrant"]
    assert operator("halt") == 0
    async with host:
        execute = {"warrant": warrant, "mutation": mutation}
        assert (code(await host.call("execute_write", execute)), ran) == ("halted", [])
        assert operator("resume") == 0
        assert (code(await host.call("execute_write", execute)), ran) == (None, [True])
    assert operator("log", "verify") == 0


def test_plain_function_calling_loads_no_mcp():
    program = """
import asyncio, sys
from mcp_warrant import Host
host = Host("shop", state=":memory:", writes="inline")
@host.tool(tier="reversible")
def restock() -> str:
    return "restocked"
async def main():
    async with host:
        print((await host.call("restock"))["content"][0]["text"], {"mcp", "mcp_types"} & sys.modules.keys())
asyncio.run(main())
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "restocked set()\n"
