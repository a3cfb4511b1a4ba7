"""A program that steps into a sandbox's namespaces, to cover files and to open the proxy's port there.

Only a single-threaded process may join a user namespace, so the host runs this file with `python -I -S`. It imports
little, to start quickly, and nothing once it stands among the server's files. The job arrives on standard input.
"""

import _socket
import ctypes
import marshal
import os
import stat
import sys
import time

STORE = "/.mcp-warrant/locked/store"
"""A tmpfs behind a folder that only this program's capabilities open."""
PROXY_PORT = 3128
HIDE, STAND_IN, FREEZE, PIN = "hide", "stand-in", "freeze", "pin"

_NOTICE = b"hidden by mcp-warrant\n"
_NS_GET_USERNS = 0xB701
_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 428, 429, 442
_CLONE_TREE, _AT_EMPTY_PATH, _AT_RECURSIVE, _BOTH_PATHS_EMPTY = 0x1, 0x1000, 0x8000, 0x44
_READ_ONLY = (ctypes.c_uint64 * 4)(1, 0, 0, 0)


def _call(function: str, *arguments: object) -> int:
    result: int = getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _join(process: int) -> None:
    mounts, network = (os.open(f"ns/{kind}", os.O_RDONLY, dir_fd=process) for kind in ("mnt", "net"))
    owner = _call("ioctl", mounts, ctypes.c_ulong(_NS_GET_USERNS))
    # bubblewrap leaves the owning user namespace for a powerless one when it has finished mounting.
    while os.path.samestat(os.fstat(owner), os.stat("ns/user", dir_fd=process)):
        time.sleep(0.001)
    for namespace in (owner, network, mounts):
        _call("setns", namespace, 0)


def _hand_over_port(channel: int) -> None:
    listener = _socket.socket()
    listener.bind(("127.0.0.1", PROXY_PORT))
    listener.listen(128)
    rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, listener.fileno().to_bytes(4, sys.byteorder))
    _socket.socket(fileno=channel).sendmsg([b"."], [rights])


def _make_read_only(mount: int, flags: int) -> None:
    _call("syscall", _MOUNT_SETATTR, mount, b"", flags, _READ_ONLY, ctypes.c_size_t(ctypes.sizeof(_READ_ONLY)))


def _unlock_root() -> None:
    os.chmod("/", 0o755)
    _make_read_only(os.open("/", os.O_PATH), _AT_EMPTY_PATH)


def _bind(source: str, target: str) -> None:
    """Mount `source` on `target`, read-only from the first instant, following a link at neither end."""
    ends = [os.open(path, os.O_PATH | os.O_NOFOLLOW) for path in (source, target)]
    whole = _AT_EMPTY_PATH | _AT_RECURSIVE
    tree = _call("syscall", _OPEN_TREE, ends[0], b"", _CLONE_TREE | whole)
    _make_read_only(tree, whole)
    _call("syscall", _MOVE_MOUNT, tree, b"", ends[1], b"", _BOTH_PATHS_EMPTY)
    for descriptor in (tree, *ends):
        os.close(descriptor)


def _blank(name: str, like: os.stat_result) -> str:
    """A file that nobody may open, or an empty folder. One that can't be listed would end a server's walk."""
    path = f"{STORE}/{name}"
    if os.path.lexists(path):
        return path
    if stat.S_ISDIR(like.st_mode):
        os.mkdir(path, 0o500)
    else:
        os.mknod(path, 0)
    return path


def _lid(like: os.stat_result) -> str:
    return _blank("folder" if stat.S_ISDIR(like.st_mode) else "file", like)


def _pin(path: str, status: os.stat_result) -> None:
    """The kernel refuses to rename or remove what is a mount point anywhere in the namespace.

    Making it one out of sight, on an alias, leaves no boundary in the project for a rename to trip over.
    """
    name = f"pin-{status.st_dev}-{status.st_ino}"
    if not os.path.lexists(f"{STORE}/{name}"):
        alias = _blank(name, status)
        _bind(path, alias)
        _bind(_lid(status), alias)


def _stand_in(status: os.stat_result) -> str:
    """A file that git takes for the original by its size and mode."""
    path = f"{STORE}/stand-in-{time.monotonic_ns()}"
    with open(path, "xb") as file:
        file.write(_NOTICE)
        file.truncate(max(status.st_size, 1))  # git skips its filters for an empty file
    os.chmod(path, status.st_mode & 0o500)
    return path


def _cover(path: str, kind: str) -> bool:
    """True if this took something away from the server. What is covered already is left alone."""
    status = os.lstat(path)
    if status.st_dev == os.stat(STORE).st_dev:
        return False
    _pin(path, status)
    if kind == PIN or stat.S_ISLNK(status.st_mode):
        return False
    if kind == FREEZE and os.statvfs(path).f_flag & os.ST_RDONLY:
        return False
    _bind(path if kind == FREEZE else _stand_in(status) if kind == STAND_IN else _lid(status), path)
    return True


def _held_open() -> list[str]:
    """The paths that the sandbox's processes can reach without looking them up."""
    held = []
    for process in filter(str.isdigit, os.listdir("/proc")):
        try:
            handles = ["cwd", *(f"fd/{number}" for number in os.listdir(f"/proc/{process}/fd"))]
        except (FileNotFoundError, ProcessLookupError):
            continue
        for handle in handles:
            try:
                held.append(os.readlink(f"/proc/{process}/{handle}"))
            except (FileNotFoundError, ProcessLookupError):
                continue
    return held


def _main() -> None:
    process, channel, covers = marshal.load(sys.stdin.buffer)
    _join(process)
    covered = []
    for path, kind in covers:
        try:
            if _cover(path, kind):
                covered.append(path + "/")
        except (FileNotFoundError, NotADirectoryError):
            continue  # gone since the host saw it, or never shown
        except OSError as error:
            sys.exit(f"can't cover {path}: {error.strerror}")
    if channel is not None:
        _hand_over_port(channel)
        _unlock_root()
    elif covered and any((path + "/").startswith(tuple(covered)) for path in _held_open()):
        sys.exit("the server holds a forbidden or protected file open")


if __name__ == "__main__":
    try:
        _main()
    except OSError as failure:
        sys.exit(f"can't enter the sandbox: {failure}")
