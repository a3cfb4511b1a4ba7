"""Where each client keeps its servers."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import platformdirs


class Client(StrEnum):
    CLAUDE_CODE = "claude-code"
    CLAUDE_DESKTOP = "claude-desktop"
    CURSOR = "cursor"
    VSCODE = "vscode"
    CODEX = "codex"
    GEMINI = "gemini"


@dataclass(frozen=True)
class Location:
    """One table of servers in one file."""

    client: Client
    file: Path
    keys: tuple[str, ...] = ("mcpServers",)
    project: Path | None = None
    """None: it applies in all of the user's projects."""


def locations(projects: Sequence[Path], clients: Sequence[Client]) -> list[Location]:
    """Those whose file exists, each once. No `clients` means all."""
    found: dict[tuple[Path, tuple[str, ...]], Location] = {}
    for location in (*(each for project in projects for each in _of_project(project)), *_of_user()):
        if location.file.is_file() and location.client in (clients or Client):
            found.setdefault((location.file.resolve(), location.keys), location)
    return list(found.values())


def _of_project(project: Path) -> Iterator[Location]:
    yield Location(Client.CLAUDE_CODE, project / ".mcp.json", project=project)
    yield Location(Client.CLAUDE_CODE, _claude_state(), ("projects", str(project), "mcpServers"), project)
    yield Location(Client.CURSOR, project / ".cursor/mcp.json", project=project)
    yield Location(Client.VSCODE, project / ".vscode/mcp.json", ("servers",), project)
    yield Location(Client.CODEX, project / ".codex/config.toml", ("mcp_servers",), project)
    yield Location(Client.GEMINI, project / ".gemini/settings.json", project=project)


def _of_user() -> Iterator[Location]:
    home = Path.home()
    yield Location(Client.CLAUDE_CODE, _claude_state())
    for applications in (platformdirs.user_config_path(roaming=True), home / "Library/Application Support"):
        yield Location(Client.CLAUDE_DESKTOP, applications / "Claude/claude_desktop_config.json")
        yield Location(Client.VSCODE, applications / "Code/User/mcp.json", ("servers",))
    yield Location(Client.VSCODE, home / ".copilot/mcp-config.json")
    yield Location(Client.CURSOR, home / ".cursor/mcp.json")
    yield Location(Client.CODEX, Path(os.environ.get("CODEX_HOME") or home / ".codex", "config.toml"), ("mcp_servers",))
    yield Location(Client.GEMINI, home / ".gemini/settings.json")


def _claude_state() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json")
