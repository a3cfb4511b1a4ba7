"""Child processes that end, with all their descendants, when this one does."""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from typing import IO, Any, cast

from mcp_warrant.system.pipes import ChildOutput, Outlet, outlet_to

_GRACE_SECONDS = 1
_LAST_OUTPUT_SECONDS = 0.25
# Its input ends without a line only if we were killed, and then nobody else is left to end the group.
_WATCHDOG = 'read -r done || { kill -s TERM -- "-$1"; sleep 1; kill -s KILL -- "-$1"; }'


class Child(asyncio.SubprocessProtocol):
    """Hands on what a process writes. `on_end` is called, maybe twice, when it can give no more output.

    While `wanted` is clear its stdout is left unread, so that the process blocks instead of filling our memory.
    """

    def __init__(
        self,
        on_stdout: Callable[[bytes], None],
        on_stderr: Callable[[bytes], None],
        on_end: Callable[[], None],
        wanted: asyncio.Event | None = None,
    ) -> None:
        self._readers, self._on_end, self._wanted = {1: on_stdout, 2: on_stderr}, on_end, wanted
        self._pause: asyncio.Task[object] | None = None
        self.exited, self.silent = asyncio.Event(), asyncio.Event()
        self.status: int | None = None
        """Set once it has been stopped, if it had ended by itself."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        if stdout := cast(asyncio.SubprocessTransport, transport).get_pipe_transport(1):
            self._stdout = cast(asyncio.ReadTransport, stdout)

    @contextmanager
    def outputs(self) -> Iterator[list[IO[bytes]]]:
        """Its stdout and stderr, to be closed once it has them. On Windows the loop makes its own."""
        if sys.platform == "win32":
            yield []
            return
        with closing(ChildOutput(self, 1)) as stdout, closing(ChildOutput(self, 2)) as stderr:
            self._stdout = stdout
            yield [stdout.theirs, stderr.theirs]

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._readers[fd](data)
        if fd == 1 and self._wanted and not (self._wanted.is_set() or self._pause or self.exited.is_set()):
            self._stdout.pause_reading()
            self._pause = asyncio.create_task(self._wanted.wait())
            self._pause.add_done_callback(self._resume)

    def _resume(self, _: object) -> None:
        self._pause = None
        if not self._stdout.is_closing():
            self._stdout.resume_reading()

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self._on_end()
        elif fd == 2:
            self.silent.set()

    def process_exited(self) -> None:
        self.exited.set()
        if self._pause:
            self._pause.cancel()
        # A descendant may hold the pipe open.
        asyncio.get_running_loop().call_later(_LAST_OUTPUT_SECONDS, self._on_end)


@asynccontextmanager
async def running(
    child: Child, argv: Sequence[str], env: Mapping[str, str], cwd: str, pass_fds: Sequence[int] = ()
) -> AsyncIterator[Outlet]:
    """Yields the child's input. Its own session also keeps it from the terminal, where approvals are typed."""
    program = shutil.which(argv[0], path=env.get("PATH")) if sys.platform == "win32" else None  # finds `npx.cmd`
    with child.outputs() as outputs:
        options: dict[str, Any] = dict(zip(("stdout", "stderr"), outputs, strict=False))
        options |= {"env": dict(env), "cwd": cwd, "pass_fds": pass_fds, "start_new_session": True}
        start = asyncio.get_running_loop().subprocess_exec
        transport, _ = await start(lambda: child, program or argv[0], *argv[1:], **options)
        for output in outputs:
            output.close()
        async with _until_stopped(child, transport) as outlet:
            yield outlet


@asynccontextmanager
async def _until_stopped(child: Child, transport: asyncio.SubprocessTransport) -> AsyncIterator[Outlet]:
    stdin, pid = cast(asyncio.WriteTransport, transport.get_pipe_transport(0)), transport.get_pid()
    try:
        with _watched(pid):
            try:
                yield outlet_to(stdin)
            finally:
                stdin.close()
                await _within(_GRACE_SECONDS, child.exited)
                child.status = transport.get_returncode()
                _signal_group(pid, force=False)
                await _within(_GRACE_SECONDS, child.exited)
                await _within(_LAST_OUTPUT_SECONDS, child.silent)
    finally:
        _signal_group(pid, force=True)
        try:
            await _within(_GRACE_SECONDS, child.exited)
        finally:
            transport.close()


async def _within(seconds: float, event: asyncio.Event) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


def _signal_group(pid: int, *, force: bool) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/T", "/PID", str(pid), *["/F"] * force], capture_output=True, check=False)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL if force else signal.SIGTERM)


@contextmanager
def _watched(group: int) -> Iterator[None]:
    if sys.platform == "win32":
        yield
        return
    watchdog = subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG, "mcp-warrant-watchdog", str(group)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={"PATH": os.defpath},
        cwd="/",
        start_new_session=True,
    )
    try:
        yield
    finally:
        watchdog.communicate(b"\n")


@contextmanager
def on_termination(stop: Callable[[], object]) -> Iterator[None]:
    """Calls `stop` on the loop, instead of dying, when this process is asked to end."""
    loop = asyncio.get_running_loop()
    signals = () if sys.platform == "win32" else (signal.SIGTERM, signal.SIGHUP)
    for number in signals:
        loop.add_signal_handler(number, stop)
    try:
        yield
    finally:
        for number in signals:
            loop.remove_signal_handler(number)
