"""The keys of warrant.yaml, format version 1."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from mcp_warrant.config.addresses import secure_url
from mcp_warrant.core.call import Ask, Rate
from mcp_warrant.core.effects import Effect, Tier
from mcp_warrant.core.limits import Limits
from mcp_warrant.core.strict_json import JsonObject

Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
SecureUrl = Annotated[str, AfterValidator(secure_url)]
OAuthScope = Annotated[str, Field(pattern=r"^[!#-\[\]-~]+$")]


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
    issuer: SecureUrl | None = None
    """The only authorization server that gets the client's id and secret."""
    client_id: str | None = None
    client_secret: str | None = None
    scopes: tuple[OAuthScope, ...] = ()

    @model_validator(mode="after")
    def _names_its_client(self) -> Self:
        if self.grant == "client_credentials" and not self.client_secret:
            raise ValueError("the client_credentials grant needs issuer, client_id and client_secret")
        if (self.client_id or self.client_secret) and not (self.client_id and self.issuer):
            raise ValueError("a registered client needs both client_id and the issuer that it is registered with")
        return self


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


class Approvers(Section):
    client_id: str
    """The console, registered with the issuer as a public client."""
    role: str
    claim: str = "roles"
    """The claim that lists a person's roles; `a.b` names a nested one."""


class Auth(Section):
    issuer: SecureUrl
    resource: SecureUrl
    """The URL at which clients reach /mcp."""
    audience: str | None = None
    """What a token's `aud` must hold, if not `resource`."""
    scopes: tuple[OAuthScope, ...] = ()
    """Advertised to clients, and required of every token."""
    approvers: Approvers | None = None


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
    auth: Auth | None = None
    limits: Limits = Limits()
    servers: dict[str, Server] = {}
