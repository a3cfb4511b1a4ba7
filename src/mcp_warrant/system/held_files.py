"""Changes to the host's own files that landed during a call, and wait for a person.

Until one is accepted, whoever reads the file through `open_in_force` gets the content from before the call. The records
are in the user's state folder and not the project's, since a swapped config could name another state folder.
"""

import errno
import hashlib
import io
import json
import logging
import mmap
import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeAlias

import platformdirs

from mcp_warrant.core.errors import WarrantError
from mcp_warrant.system.changes import Stamps, have_changed, stamps_of
from mcp_warrant.system.files import make_private_folder, replace_file
from mcp_warrant.system.locks import FileLock
from mcp_warrant.system.plain_files import open_plain

FORMAT = 1
_MOST_BYTES = 32 * 1024 * 1024
_RUNNING, _IDLE = b"R", b" "

log = logging.getLogger(__name__)


class Version(NamedTuple):
    digest: str
    """Of what is on disk."""
    accepted: str | None
    """What is in force instead, as Latin-1. None: that there is no such file."""


class HeldChange(NamedTuple):
    path: Path
    accepted: bytes | None
    landed: bytes | None


Versions: TypeAlias = Mapping[str, Version]

_watching: list["CallWatch"] = []
"""This process's own, which count also where the records can't be written."""
_outdated: dict[str, Version] = {}
"""The records that this process could not remove."""


def records_folder() -> Path:
    return platformdirs.user_state_path("mcp-warrant", appauthor=False) / "held"


def open_in_force(path: Path) -> BinaryIO:
    """What is read is compared, and not the file before it is read, so that no change can slip in between."""
    content = _content(os.path.abspath(path))
    if held := _held(path, content):
        log.warning("%s changed during a call; its earlier content holds until `mcp-warrant review` accepts that", path)
        if (content := held.accepted) is None:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
    return path.open("rb") if content is None else io.BytesIO(content)


def exists_in_force(path: Path) -> bool:
    held = held_change(path)
    return held.accepted is not None if held else path.is_file()


def held_change(path: Path) -> HeldChange | None:
    return _held(path, _content(os.path.abspath(path)))


def _held(path: Path, content: bytes | None) -> HeldChange | None:
    version = _in_force(os.path.abspath(path), content)
    accepted = _encoded(version.accepted) if version else content
    return None if accepted == content else HeldChange(path, accepted, content)


def accept(path: Path, content: bytes | None) -> None:
    """A person has read or written this content. It holds even if a call is running."""
    key = os.path.abspath(path)
    if _in_force(key, content) is not None:
        _record(key, Version(_digest(content), _decoded(content)))
        with suppress(OSError):
            os.utime(key)  # A running host reads a file again when its stamp changes.


class CallWatch:
    """One host's calls. With `durable`, what landed stays held after a restart, and for other processes."""

    def __init__(self, *, durable: bool, is_personal: bool) -> None:
        self.is_personal = is_personal
        """Whether it is a gateway with a config, whose user can accept a change with `review`."""
        self._file = records_folder() / f"{secrets.token_hex(8)}.calls" if durable else None
        self._alive: FileLock | None = None
        self._flag: mmap.mmap | None = None
        self._files: Sequence[Path] = ()
        self._stamps: Stamps = {}
        self._calls = 0
        self.before: dict[str, Version] = {}
        self.held: dict[str, Version] = {}

    @property
    def is_running(self) -> bool:
        return self._calls > 0

    def begin(self, files: Sequence[Path]) -> None:
        if self not in _watching:
            _watching.append(self)
        if self._calls == 0 and (files != self._files or have_changed(self._stamps)):
            self._look([os.path.abspath(file) for file in files])
            self._files = files
        self._calls += 1
        self._set_flag(_RUNNING)

    def end(self) -> list[str]:
        """The files whose change is held from now on."""
        landed = _landed(self.before) if have_changed(self._stamps) else {}
        news = [path for path, version in landed.items() if self.held.get(path) != version]
        for path in news:
            self.held[path] = landed[path]
            if self._file:
                with suppress(OSError):
                    _record(path, landed[path])
        self._calls -= 1
        if self._calls == 0:
            self._set_flag(_IDLE)
        return news

    def close(self) -> None:
        with suppress(ValueError):
            _watching.remove(self)
        self._close_flag()
        if self._alive and self._file:
            self._alive.release()
            _settle_ended(self._file)

    def _look(self, paths: list[str]) -> None:
        stamps = stamps_of(paths)
        # A stamp that is too fresh to show the next change is replaced by one that no file has.
        self._stamps = {path: each if not each or each.is_settled else each.identity for path, each in stamps.items()}
        before = {}
        for path in paths:
            content = _content(path)
            version = _in_force(path, content)
            if version is None:  # A person has edited it since, so what was recorded is out of date.
                self.held.pop(path, None)
                _forget(path)
            before[path] = Version(_digest(content), version.accepted if version else _decoded(content))
        if before != self.before:
            self.before = before
            self._publish()

    def _publish(self) -> None:
        if self._file is None:
            return
        try:
            make_private_folder(self._file.parent)
            self._alive = self._alive or FileLock(self._file.with_suffix(".lock"))
            self._alive.acquire()
            self._close_flag()
            replace_file(self._file, _IDLE + json.dumps({"version": FORMAT, "files": self.before}).encode())
            with self._file.open("r+b") as file:
                self._flag = mmap.mmap(file.fileno(), len(_IDLE))
        except OSError as error:
            log.warning("a change to the policy during a call is held only until a restart: %s", error)
            self._file = None

    def _set_flag(self, flag: bytes) -> None:
        """One mapped byte, so that it costs a call next to nothing, and still tells of a kill."""
        if self._flag is not None:
            self._flag[:] = flag

    def _close_flag(self) -> None:
        if self._flag is not None:
            self._flag.close()
            self._flag = None


def _in_force(path: str, content: bytes | None) -> Version | None:
    """None if this content is a person's own edit. A record goes first, since a person may accept one during a call."""
    digest = _digest(content)
    # Running calls are read first: one that ends meanwhile has by then recorded what landed.
    running = [each[path] for each in _running() if path in each]
    recorded = _recorded(path)
    known = (recorded, *(watch.held.get(path) for watch in _watching))
    held = [each for each in known if each and each.digest == digest]
    held += [each for each in running if (recorded or each).digest != digest]
    return (recorded or held[0]) if held else None


def _running() -> Iterator[Versions]:
    yield from (watch.before for watch in _watching if watch.is_running)
    for file in records_folder().glob("*.calls"):
        alive = FileLock(file.with_suffix(".lock"))
        try:
            if alive.acquire():
                _settle_ended(file)
            else:
                yield _versions_if_running(file)
        except OSError:
            yield _versions_if_running(file)
        finally:
            alive.release()


def _settle_ended(file: Path) -> None:
    """Its process has ended. If that was during a call, whatever differs now may be the call's doing."""
    for path, version in _landed(_versions_if_running(file)).items():
        _record(path, version)
    file.unlink(missing_ok=True)
    file.with_suffix(".lock").unlink(missing_ok=True)


def _landed(before: Versions) -> dict[str, Version]:
    landed = {}
    for path, version in before.items():
        latest, digest = _recorded(path) or version, _digest(_content(path))
        if digest not in (latest.digest, _digest(_encoded(latest.accepted))):
            landed[path] = Version(digest, latest.accepted)
    return landed


def _versions_if_running(file: Path) -> Versions:
    with suppress(FileNotFoundError):
        if (content := file.read_bytes()).startswith(_RUNNING):
            return {path: Version(*fields) for path, fields in _parsed(content[1:], file)["files"].items()}
    return {}


def _record(path: str, version: Version) -> None:
    make_private_folder(records_folder())
    replace_file(_record_file(path), json.dumps({"version": FORMAT, "path": path, "held": version}).encode())


def _recorded(path: str) -> Version | None:
    file = _record_file(path)
    version = Version(*_parsed(file.read_bytes(), file)["held"]) if os.path.exists(file) else None
    return None if version == _outdated.get(path) else version


def _forget(path: str) -> None:
    try:
        _record_file(path).unlink(missing_ok=True)
    except OSError:
        if version := _recorded(path):
            _outdated[path] = version


def _record_file(path: str) -> Path:
    return records_folder() / f"{_digest(os.fsencode(path))[:32]}.json"


def _parsed(content: bytes, file: Path) -> Any:
    with suppress(ValueError, AttributeError):
        if (record := json.loads(content)).get("version") == FORMAT:
            return record
    raise WarrantError(f"{file} is damaged or from a newer release; check your policy and config, then remove it")


def _content(path: str) -> bytes | None:
    try:
        with open_plain(path, follow=True) as file:
            return file.read() if os.fstat(file.fileno()).st_size <= _MOST_BYTES else None
    except OSError:
        return None


def _digest(content: bytes | None) -> str:
    return "" if content is None else hashlib.sha256(content).hexdigest()


def _encoded(text: str | None) -> bytes | None:
    return None if text is None else text.encode("latin-1")


def _decoded(content: bytes | None) -> str | None:
    return None if content is None else content.decode("latin-1")
