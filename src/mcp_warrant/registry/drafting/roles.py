"""Whether an argument names a local path, a URL or a command."""

import re

from mcp_warrant.registry.drafting.language import vocabulary
from mcp_warrant.registry.drafting.outline import Argument, Outline

FOLDER_NOUNS = vocabulary("cwd dir directory dirpath folder root workdir")
_PATH_NOUNS = FOLDER_NOUNS | vocabulary("file filename filepath path")
_ENDS = vocabulary("dest destination dst source src")
_URL_NOUNS = vocabulary("endpoint href uri url webhook")
_REMOTE_KEYS = vocabulary("bucket owner")
_PATTERN = re.compile(r"\b(?:globs?|patterns?|regex\w*)\b")


def names_path(argument: Argument, tool: Outline) -> bool:
    if not argument.words or _PATTERN.search(argument.summary):
        return False
    if any(other.key in _REMOTE_KEYS for other in tool.arguments):
        return False
    return argument.words[-1] in _PATH_NOUNS or (argument.words[-1] in _ENDS and "file" in tool.description)


def names_url(argument: Argument) -> bool:
    return argument.format in ("uri", "url") or (bool(argument.words) and argument.words[-1] in _URL_NOUNS)


def names_command(argument: Argument) -> bool:
    return bool(argument.words) and argument.words[-1] in ("argv", "cmd", "command")
