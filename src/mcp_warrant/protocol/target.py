"""A configured server, as far as reaching it goes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from mcp_warrant.config.launch import Launch, Remote
from mcp_warrant.host.ports import Floor

if TYPE_CHECKING:
    import httpx2


@dataclass(frozen=True)
class Target:
    launch: Launch | Remote
    floor: Floor | None = None
    auth: "httpx2.Auth | None" = None
    prefix: str = ""
    """For its prompts' names; the registry names its tools."""
