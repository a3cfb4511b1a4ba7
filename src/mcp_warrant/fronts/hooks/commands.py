"""Running an admitted command for `exec`: confined or in place, with its output scrubbed, to its recorded end."""

import asyncio
import os
import shutil
import signal
import sysconfig
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from mcp_warrant.core import strict_json
from mcp_warrant.core.errors import WarrantError
from mcp_warrant.core.refusal import Code, Refusal
from mcp_warrant.fronts.hooks import builtin, runner
from mcp_warrant.fronts.hooks.calls import OpenCall
from mcp_warrant.fronts.hooks.connection import Connection
from mcp_warrant.fronts.hooks.output import OutputFilter
from mcp_warrant.pipeline.pipeline import Pipeline
from mcp_warrant.pipeline.ports import Admitted, Command
from mcp_warrant.pipeline.results import mount_notice
from mcp_warrant.sandbox.commands import CommandSandbox

BACKGROUND_SECONDS = 60
"""How long a call stays open once its client has put it in the background. The command itself runs on."""
_LONGEST_PATH = 4096
_WAY_OUTSIDE = "`mcp-warrant exec --outside -- COMMAND` asks the user"


class Execution:
    """One connection from `exec`, whose descriptors come in the order in which `runner.run` sends them."""

    def __init__(self, pipeline: Pipeline, connection: Connection, call: OpenCall, link: Path) -> None:
        self._pipeline, self._connection, self._call, self._link = pipeline, connection, call, link
        self._filters: list[OutputFilter] = []
        self._drained = asyncio.Semaphore(0)
        self.recorded = False

    async def run(self, admitted: Admitted, env: Mapping[str, str], sandbox: CommandSandbox | None) -> None:
        running = asyncio.create_task(self._to_its_end(self._command(admitted, env), sandbox))
        backgrounded = asyncio.create_task(self._backgrounded())
        try:
            with ExitStack() as network:
                stopped = network.enter_context(sandbox.call(admitted)) if sandbox else []
                await asyncio.wait([running, backgrounded], return_when=asyncio.FIRST_COMPLETED)
            notes = [*map(str, stopped), await self._finish(admitted, running)]
            self.recorded = True
            status = await running
            if sandbox and status and (notice := mount_notice(self._output, _WAY_OUTSIDE)):
                notes.append(notice)
        finally:
            for task in (running, backgrounded):
                task.cancel()
            await self._pipeline.abandon(admitted.id)
        await self._connection.answer({"status": status, "say": "\n".join(filter(None, notes))})

    async def _backgrounded(self) -> None:
        await self._call.reported.wait()
        await asyncio.sleep(BACKGROUND_SECONDS)

    async def _finish(self, admitted: Admitted, running: asyncio.Task[int]) -> str:
        """Returns what the model should know besides the output."""
        if running.done() and (failure := running.exception()):
            await self._pipeline.finish(admitted.id, failure)  # It raises.
        return (await self._call.finish(self._pipeline, self._output, running.done() and running.result() != 0))[1]

    @property
    def _output(self) -> str:
        return "".join(each.text for each in self._filters)

    async def _to_its_end(self, command: Command, sandbox: CommandSandbox | None) -> int:
        """The exit status, or minus the signal that ended it."""
        stdout, stderr, output, errors, folder, *given = self._connection.descriptors
        self._filter(output, stdout)
        if not os.path.sameopenfile(output, errors):
            self._filter(errors, stderr)
        try:
            status = await (self._confined(sandbox, command, given) if sandbox else self._in_place(command))
        finally:
            for each in self._filters:
                each.command_ended()
        for _ in self._filters:
            await self._drained.acquire()
        self._follow(folder)
        return status

    def _command(self, admitted: Admitted, given: Mapping[str, str]) -> Command:
        """In bash, whatever the client's own shell is: that is the language in which the line was judged."""
        arguments, env = admitted.call.arguments(), {**given, runner.NESTED: "1"}
        line, script = arguments["command"], []
        if "mcp-warrant" in line and not shutil.which("mcp-warrant", path=env.get("PATH")):
            env["PATH"] = os.pathsep.join([env.get("PATH", os.defpath), sysconfig.get_path("scripts")])
        if self._link.is_symlink():
            script = [f"trap 'pwd -P >&{runner.FINAL_FOLDER}' EXIT; eval \"shift; $1\"", "bash"]
        shell = shutil.which("bash", path=os.defpath) or shutil.which("bash") or "/bin/sh"
        return Command((shell, "-c", *script, line), env, arguments[builtin.CWD])

    def _filter(self, source: int, sink: int) -> None:
        parts, loop = self._pipeline.parts, asyncio.get_running_loop()

        def drained() -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(self._drained.release)

        scrubber = partial(parts.secrets.scrubber, parts.rulebook.last_good.policy)
        self._filters.append(OutputFilter(os.dup(source), os.dup(sink), scrubber, drained))

    async def _in_place(self, command: Command) -> int:
        await self._connection.answer({"argv": command.argv, "env": command.env, "cwd": command.cwd})
        self._release_descriptors()
        if not (ended := await self._connection.line()):
            raise Refusal(Code.OUTCOME_UNKNOWN, "the client ended the command")
        return int(strict_json.parse(ended)["status"])

    async def _confined(self, sandbox: CommandSandbox, command: Command, given: list[int]) -> int:
        try:
            process = await sandbox.start(command, dict(zip((0, 1, 2, runner.FINAL_FOLDER), given, strict=True)))
        except (WarrantError, OSError) as error:
            step = "Ask the user to run `mcp-warrant doctor`."
            raise Refusal(Code.FLOOR, f"its sandbox does not start: {error}", next_step=step) from None
        self._release_descriptors()

        async def forward_signals() -> None:
            await self._connection.answer({"started": True})
            while line := await self._connection.line():
                process.send_signal(int(strict_json.parse(line)["signal"]))
            process.send_signal(signal.SIGKILL)

        forwarding = asyncio.create_task(forward_signals())
        try:
            return await process.wait()
        finally:
            forwarding.cancel()

    def _release_descriptors(self) -> None:
        """A copy of the output pipe's reading end would keep a closed reader from being felt."""
        descriptors = self._connection.descriptors
        kept = descriptors.pop(4)
        while descriptors:
            os.close(descriptors.pop())
        descriptors.append(kept)

    def _follow(self, folder: int) -> None:
        """Points the link, into which the client's shell changes next, to where the command ended."""
        os.set_blocking(folder, False)
        with suppress(OSError):
            final = os.fsdecode(os.read(folder, _LONGEST_PATH)).removesuffix("\n")
            if self._link.is_symlink() and os.path.isabs(final) and os.path.isdir(final):
                self._link.unlink()
                self._link.symlink_to(final)
