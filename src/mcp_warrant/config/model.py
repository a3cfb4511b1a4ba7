"""The keys of warrant.yaml, format version 1."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from mcp_warrant.core.call import Ask, Rate
from mcp_warrant.core.effects import Effect, Tier
from mcp_warrant.core.limits import Limits
from mcp_warrant.core.strict_json import JsonObject

Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True)


class ToolOverride(Section):
    tier: Tier | None = None
    ask: Ask | None = None
    effects: tuple[Effect, ...] | None = None
    only_if: JsonObject | None = None
    ask_unless: JsonObject | None = None
    rate: Rate | None = None


class SandboxExtras(Section):
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()


class UpstreamOAuth(Section):
    grant: Literal["client_credentials", "browser"]
    client_id: str | None = None
    client_secret: str | None = None
    scopes: tuple[str, ...] = ()


class Server(Section):
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = {}
    oauth: UpstreamOAuth | None = None
    prefix: str = ""
    root: str | None = None
    sandbox: bool | SandboxExtras = False
    tools: dict[str, ToolOverride] = {}


class ApprovalSettings(Section):
    via: tuple[Literal["client", "operator"], ...] = ("client", "operator")
    wait: Seconds = 50
    lifetime: Seconds = 900
    """Seconds for which a question stays open, and a yes stays usable."""
    allow_own: bool = True
    """False: nobody approves their own call."""


class Settings(Section):
    version: Literal[1]
    policy: str = "builtin:coding"
    mode: Literal["enforce", "monitor"] = "enforce"
    context: JsonObject = {}
    """Fixed values for the policy's `when` conditions: environment, deployment, agent, custom."""
    state: str | None = None
    key: str | None = None
    """The secret that replicas share, as `${VAR}`. By default one is made in the state folder."""
    writes: Literal["inline", "two-step"] = "inline"
    warrant_ttl: Seconds = 120
    expose_audit: bool = False
    protect: tuple[str, ...] | None = None
    """Globs that no tool may write; replaces the default list."""
    approval: ApprovalSettings = ApprovalSettings()
    limits: Limits = Limits()
    servers: dict[str, Server] = {}
