"""How this system compares file names."""

import sys

IGNORE_CASE = sys.platform in ("darwin", "win32")
