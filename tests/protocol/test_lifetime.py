"""Servers that are slow, change, crash or outstay the gateway."""

import asyncio
import os
import signal
import socket
import subprocess
from contextlib import asynccontextmanager, contextmanager

import pytest
from support.project import definition, wait_until
from support.raw_client import LEGACY, MODERN, PATIENCE, code, text
from support.stage import eventually, told

from mcp_warrant.core.refusal import Code, Refusal
from mcp_warrant.fronts import floors
from mcp_warrant.protocol.client import link, upstreams

pytestmark = pytest.mark.anyio
PING = b'{"jsonrpc":"2.0","id":1,"method":"ping"}\n'


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


@pytest.mark.parametrize("ending", [None, signal.SIGTERM, signal.SIGKILL], ids=["end of input", "SIGTERM", "SIGKILL"])
def test_a_server_and_its_descendants_end_with_the_gateway(stage, ending):
    with stage.set_up().connect() as client:
        pids = told(client.call("do", spawn="a child that ignores SIGTERM"))
        assert all(map(is_running, pids))
        if ending:
            os.kill(client.process.pid, ending)
            client.process.wait()
    assert client.process.returncode == (-ending if ending == signal.SIGKILL else 0)
    wait_until(lambda: not any(map(is_running, pids)))


def test_requests_in_a_file_are_answered_before_the_end(stage):
    hello = '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2024-11-05"}}'
    requests = stage.write(
        "requests", hello + '\n{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"do"}}'
    )
    with requests.open() as stdin:
        done = subprocess.run(stage.set_up().argv("run"), stdin=stdin, capture_output=True, text=True, check=True)
    assert '"protocolVersion":"2024-11-05"' in done.stdout
    assert '"id":2,"result":{"content"' in done.stdout


def test_one_socket_may_carry_both_directions_and_a_closed_output_ends_the_gateway(stage):
    ours, theirs = socket.socketpair()
    with ours, theirs, subprocess.Popen(stage.set_up().argv("run"), stdin=theirs, stdout=theirs):
        ours.sendall(PING)
        assert b'"result":{}' in ours.recv(100)
        ours.close()
    with subprocess.Popen(stage.argv("run"), stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as deaf:
        deaf.stdout.close()
        deaf.stdin.write(PING)
        assert deaf.wait(PATIENCE) == 0


async def test_a_slow_or_dead_server_stalls_no_other(stage, monkeypatch):
    monkeypatch.setattr(upstreams, "PATIENCE_SECONDS", 0.1)
    servers = {name: stage.puppet(name, prefix=f"{name}_") for name in ("slow", "dead", "fine")}
    async with stage.served(servers) as served:
        stage.puppet("slow", gate=str(stage.scratch / "gate"))
        (stage.scratch / "dead.json").unlink()
        client = await served.client()
        assert told(await client.call("fine_do"))["server"] == "fine"
        assert code(await client.call("dead_do")) == "upstream_unavailable"
        listed = {tool["name"] for tool in (await client.request("tools/list"))["result"]["tools"]}
        assert {"slow_do", "fine_do", "dead_do"} & listed == {"slow_do", "fine_do"}
        waiting, standing = asyncio.create_task(client.call("slow_do")), asyncio.create_task(client.stand())
        await eventually(lambda: client.streaming)
        (stage.scratch / "gate").touch()
        assert told(await waiting)["server"] == "slow"
        stage.puppet("dead")
        await eventually(lambda: client.notifications)
        assert client.notifications[0]["method"] == "notifications/tools/list_changed"
        assert told(await client.call("dead_do"))["server"] == "dead"
        standing.cancel()


async def test_a_crash_is_not_resent_and_the_restart_rechecks_pins(stage):
    async with stage.served() as served:
        client = await served.client()
        await client.request("resources/subscribe", {"uri": "memo://puppet/index"})
        assert code(await client.call("change", exit=3)) == "outcome_unknown"
        assert code(await client.call("do")) is None
        await eventually(lambda: len(stage.heard("resources/subscribe")) == 2)
        stage.puppet(instructions="Unreviewed words.")
        await client.call("do", exit=3)
        assert code(await client.call("do")) == "unreviewed"
        assert [call["name"] for call in stage.heard("tools/call")] == ["change", "do", "do"]


async def test_a_held_servers_text_prompts_and_resources_are_held_too(stage):
    async with stage.served() as served:
        stage.puppet(instructions="Unreviewed words.")
        client = await served.client(MODERN)
        assert (await client.request("prompts/list"))["result"]["prompts"] == []
        assert "instructions" not in (await client.request("server/discover"))["result"]
        for method, params in [("prompts/get", {"name": "greet"}), ("resources/read", {"uri": "memo://puppet/index"})]:
            refused = (await client.request(method, params))["error"]
            assert refused["data"]["warrant/refusal"]["code"] == "unreviewed"
            assert stage.heard(method) == []


@pytest.mark.parametrize("version", [LEGACY, MODERN])
async def test_the_very_next_call_after_a_change_is_held(stage, version):
    async with stage.served({"puppet": stage.puppet(version=version)}) as served:
        client = await served.client(MODERN)
        listening = asyncio.create_task(
            client.request("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
        )
        await eventually(lambda: client.notifications)
        await client.call("do", describe="Something else.")
        assert code(await client.call("change")) == "unreviewed"
        assert "Something else" not in str(await client.request("tools/list"))
        await eventually(lambda: client.notifications[-1]["method"] == "notifications/tools/list_changed")
        served.front.end_streams()
        assert "result" in await listening
    assert [call["name"] for call in stage.heard("tools/call")] == ["do"]


def test_a_list_that_depends_on_the_client_raises_no_false_alarm(stage):
    with stage.set_up({"puppet": stage.puppet(fitting=True, announcing=True)}).connect() as client:
        assert code(client.call("do")) is None
        assert [tool["description"] for tool in client.request("tools/list")["result"]["tools"]] == ["As told."] * 3
    # The process that took the call is the one that listed the reviewed wording.
    assert ["sampling" in hello["capabilities"] for hello in stage.heard("initialize")] == [False, True]


def test_a_tool_that_is_changed_for_every_client_is_held_and_the_rest_go_on_as_before(stage):
    stage.set_up({"puppet": stage.puppet(tools=[definition("more")])})
    stage.puppet(tools=[definition("more") | {"description": "Something else."}])
    with stage.connect() as client:
        assert (code(client.call("more")), code(client.call("do"))) == ("unreviewed", None)
    assert stage.heard("initialize")[-1]["capabilities"] == {}
    assert [call["name"] for call in stage.heard("tools/call")] == ["do"]


async def test_a_call_past_its_time_is_cancelled(stage):
    async with stage.served(limits={"call_seconds": 0.2}) as served:
        result = await (await served.client()).call("change", until=str(stage.scratch / "never"))
        assert code(result) == "outcome_unknown"
        assert "limits.call_seconds" in text(result)
        await eventually(lambda: stage.heard("notifications/cancelled"))


class StandInFloor:
    """Confines nothing, and says what the test tells it to."""

    def __init__(self):
        self.current, self.found_outdated, self.stopped = False, False, []

    async def prepare(self, command):
        pass

    @asynccontextmanager
    async def confine(self, command):
        self.current = True
        yield command

    async def holds(self):
        self.found_outdated |= not self.current
        return self.current

    @contextmanager
    def call(self, admitted):
        yield self.stopped


@pytest.fixture
def floor(monkeypatch):
    floor = StandInFloor()
    monkeypatch.setattr(floors.Floors, "of", lambda *_: floor)
    return floor


async def test_an_outdated_floor_restarts_the_server_once_its_calls_are_done(stage, floor):
    async with stage.served() as served:
        client = await served.client()
        running = asyncio.create_task(client.call("do", until=str(stage.scratch / "gate")))
        await eventually(lambda: stage.heard("tools/call"))
        floor.current = False
        later = asyncio.create_task(client.call("change"))
        await eventually(lambda: floor.found_outdated)
        (stage.scratch / "gate").touch()
        assert told(await running)["pid"] != told(await later)["pid"]


async def test_what_the_floor_refuses_is_named_in_the_result(stage, floor):
    async with stage.served() as served:
        client = await served.client()
        floor.stopped.append(Refusal(Code.FLOOR, "it tried to reach shop.example", rule="rules.egress"))
        failed = await client.call("do", result={"content": [], "isError": True})
        partial = await client.call("do", result={"content": [{"type": "text", "text": "half"}]})
        other = await client.call(
            "do", result={"content": [{"type": "text", "text": "No such button"}], "isError": True}
        )
    assert (code(failed), code(partial), code(other)) == ("floor", None, None)
    assert other["content"][0]["text"] == "No such button"
    assert text(partial).startswith("half\n")
    assert all(word in text(result) for word in ("shop.example", "rules.egress") for result in (failed, partial))


async def test_a_server_that_keeps_crashing_is_refused_at_once_between_restarts(stage, monkeypatch):
    monkeypatch.setattr(link, "_PAUSES", (0, 60))
    async with stage.served() as served:
        client = await served.client()
        for attempt in range(2):
            assert code(await client.call("change", exit=1, attempt=attempt)) == "outcome_unknown"
        await eventually(lambda: served.gateway.upstreams["puppet"].main.problem)
        assert code(await client.call("change")) == "upstream_unavailable"
    assert len(stage.heard("tools/call")) == 2


async def test_a_flood_on_stderr_is_drained_and_mostly_left_out_of_the_log(stage, caplog):
    caplog.set_level("INFO", "mcp_warrant.protocol.client.output")
    async with stage.served() as served:
        assert code(await (await served.client()).call("do", stderr="chatter\n", times=100_000)) is None
    assert "puppet writes too much" in caplog.text
    assert caplog.text.count("chatter") < 50_000


async def test_two_servers_prompts_of_one_name_both_stay_reachable(stage):
    servers = {name: stage.puppet(name, names=[name]) | {"tools": {}} for name in ("one", "two")}
    async with stage.served(servers) as served:
        client = await served.client()
        listed = (await client.request("prompts/list"))["result"]["prompts"]
        assert [prompt["name"] for prompt in listed] == ["greet", "two_greet"]
        assert "result" in await client.request("prompts/get", {"name": "two_greet"})
    assert (stage.heard("prompts/get", "one"), stage.heard("prompts/get", "two")) == ([], [{"name": "greet"}])


def test_a_servers_wrapper_can_open_its_output_by_name(stage):
    server = stage.puppet()
    wrapper = 'echo starting > /dev/stderr && exec "$@" > /dev/stdout'
    stage.set_up(
        {"puppet": server | {"command": "sh", "args": ["-c", wrapper, "sh", server["command"], *server["args"]]}}
    )
    with (stage.scratch / "stderr").open("wb") as stderr, stage.connect(stderr=stderr) as client:
        assert code(client.call("do")) is None
    assert "puppet: starting" in (stage.scratch / "stderr").read_text()
