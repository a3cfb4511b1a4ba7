"""The entry with which a client starts the gateway."""

import shutil
import sys
import sysconfig
from pathlib import Path, PurePath

from mcp_warrant.core.strict_json import Json, JsonObject

# Short and without underscores: clients build tool names from it, and cut or split them.
NAME = "warrant"


def gateway_entry(config_file: Path) -> JsonObject:
    """Absolute paths, since a client has its own PATH and working folder."""
    script = shutil.which("mcp-warrant", path=sysconfig.get_path("scripts"))
    command, *args = [script] if script else [sys.executable, "-P", "-m", "mcp_warrant"]
    return {"command": command, "args": [*args, "run", "--config", str(config_file)]}


def gateway_in(servers: JsonObject) -> str | None:
    return next((name for name, entry in servers.items() if is_gateway(entry)), None)


def is_gateway(entry: Json) -> bool:
    if not isinstance(entry, dict) or not isinstance(entry.get("args"), list):
        return False
    words = [PurePath(str(word)).stem for word in (entry.get("command"), *entry["args"])]
    return "run" in words and not {"mcp-warrant", "mcp_warrant"}.isdisjoint(words[: words.index("run")])
