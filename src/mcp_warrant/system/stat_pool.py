"""Helper processes that `lstat` many files at once. Threads would spend the time waiting for the interpreter's lock.

Each helper runs this file as a script, so it imports only the standard library.
"""

import ctypes
import hashlib
import logging
import marshal
import os
import subprocess
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import IO, Any, cast

_MOST_HELPERS = 4
_STAT_BYTES, _STATS_AT_ONCE = 256, 64
"""Room for any system's `struct stat`. Its bytes are only hashed, so its layout does not matter."""

log = logging.getLogger(__name__)


def request_for(folder: str, names: Iterable[str]) -> bytes:
    return os.fsencode("\0".join([folder, os.curdir, *names]))


class StatPool:
    """For one thread at a time. The helpers start at the first use, and end when their input does."""

    def __init__(self) -> None:
        self._helpers: list[subprocess.Popen[bytes]] = []
        self._has_failed = False

    def digests(self, requests: Sequence[bytes]) -> list[bytes | None]:
        """Each differs once the status of the folder or of a named entry does. None where that is not known."""
        found: list[bytes | None] = [None] * len(requests)
        if self._has_failed:
            return found
        try:
            while len(self._helpers) < min(os.cpu_count() or 1, _MOST_HELPERS):
                self._helpers.append(_start())
            count = len(self._helpers)
            for number, helper in enumerate(self._helpers):
                _send(cast(IO[bytes], helper.stdin), requests[number::count])
            for number, helper in enumerate(self._helpers):
                found[number::count] = _receive(cast(IO[bytes], helper.stdout))
        except (OSError, EOFError) as error:
            log.warning("checkpoints are slower from now on, since a helper process failed: %s", error)
            self._has_failed = True
            self.close()
        except BaseException:
            self.close()  # Or the next caller would get these answers.
            raise
        return found

    def close(self) -> None:
        while self._helpers:
            with suppress(OSError), self._helpers.pop() as helper:
                helper.kill()


def _start() -> subprocess.Popen[bytes]:
    command, pipe = [sys.executable, "-I", "-S", __file__], subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, start_new_session=True)


def _send(pipe: IO[bytes], value: Iterable[bytes | None]) -> None:
    marshal.dump(marshal.dumps(list(value)), pipe)  # Wrapped, so that the reader takes it in one piece.
    pipe.flush()


def _receive(pipe: IO[bytes]) -> Any:
    return marshal.loads(marshal.load(pipe))


def _serve() -> None:
    lstat, stats = ctypes.PyDLL(None).lstat, ctypes.create_string_buffer(_STAT_BYTES * _STATS_AT_ONCE)
    slots = [ctypes.byref(stats, offset) for offset in range(0, len(stats), _STAT_BYTES)]

    def digest_of(request: bytes) -> bytes | None:
        folder, *names = request.split(b"\0")
        try:
            os.chdir(folder)
        except OSError:
            return None
        digest = hashlib.sha256()
        for start in range(0, len(names), _STATS_AT_ONCE):
            some = names[start : start + _STATS_AT_ONCE]
            if any(map(lstat, some, slots)):
                return None
            digest.update(memoryview(stats)[: _STAT_BYTES * len(some)])
        return digest.digest()

    while True:
        digests = list(map(digest_of, _receive(sys.stdin.buffer)))
        os.chdir(os.sep)  # Or the project could not be unmounted.
        _send(sys.stdout.buffer, digests)


if __name__ == "__main__":
    _serve()
