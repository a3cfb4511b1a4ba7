"""`${VAR}` placeholders. They stay text on disk, and are filled in only when a value is used."""

import os
import re

from mcp_warrant.core.errors import ConfigError

PLACEHOLDER = re.compile(r"\$\$\{|\$\{(?:env:)?(?P<name>[A-Za-z_][A-Za-z0-9_]*)(?::-(?P<default>[^{}]*))?\}")


class UnsetVariable(ConfigError):
    def __init__(self, name: str) -> None:
        super().__init__(f"the environment variable {name} is not set; set it, or write ${{{name}:-default}}")


def expand(text: str) -> str:
    return PLACEHOLDER.sub(_fill, text)


def _fill(placeholder: re.Match[str]) -> str:
    name, default = placeholder["name"], placeholder["default"]
    if name is None:
        return "${"
    if default is not None:
        return os.environ.get(name) or default
    if name not in os.environ:
        raise UnsetVariable(name)
    return os.environ[name]


def names_in(text: str) -> list[str]:
    return [found["name"] for found in PLACEHOLDER.finditer(text) if found["name"]]
