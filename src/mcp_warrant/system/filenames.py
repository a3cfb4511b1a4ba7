"""How this system compares file names, and resolves them."""

import ctypes
import os
import sys

IGNORE_CASE = sys.platform in ("darwin", "win32")

if sys.platform == "linux":
    _Path = ctypes.c_char * 4096
    _realpath = ctypes.CDLL(None).realpath
    _realpath.restype = ctypes.c_char_p

    def real_path(path: str) -> str:
        """As `os.path.realpath`, which takes three times as long. The C library resolves only what exists."""
        found = "\0" not in path and _realpath(os.fsencode(path), _Path())
        return os.fsdecode(found) if found else os.path.realpath(path)
else:
    real_path = os.path.realpath
