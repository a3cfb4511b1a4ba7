"""A registered tool, who calls it, and the frozen call."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from mcp_warrant.core import strict_json
from mcp_warrant.core.effects import Effect, EffectKind, Tier
from mcp_warrant.core.strict_json import Json, JsonObject

SUBJECT_LENGTH = 255


class Ask(StrEnum):
    ALWAYS = "always"
    OVERWRITE = "overwrite"


@dataclass(frozen=True)
class Rate:
    calls: int
    per: float
    """Seconds."""


@dataclass(frozen=True, eq=False)
class Tool:
    """A registration that the host owns."""

    server: str
    """The operator's name for the server, never the server's own."""
    name: str
    """The upstream name."""
    listed_as: str
    """Empty for a request that is no tool call, such as the read of a resource: `tool_access` has no say in it."""
    definition: JsonObject
    pin: str
    """A digest of the server's identity, the definition and every field below that is data."""
    tier: Tier
    root: str
    """What relative paths are relative to."""
    effects: tuple[Effect, ...] = ()
    ask: Ask = Ask.ALWAYS
    only_if: JsonObject | None = None
    ask_unless: JsonObject | None = None
    rate: Rate | None = None
    sentence: Callable[[JsonObject], str] | None = None
    preview: Callable[[JsonObject], str] | None = None
    vet: Callable[[JsonObject], None] | None = None
    """Refuses arguments on grounds that the schema can't state."""
    tier_is_set: bool = False
    """The operator chose the tier, so its question is never dropped."""
    trusted: bool = False
    """The operator vouches that its results hold nobody else's instructions."""
    remote: bool = False
    """It runs on another machine, so a copy of this one's files undoes nothing."""
    database: Callable[[], str] | None = None
    """Gives a connection that only reads, to count the rows that its SQL would change."""

    @classmethod
    def unlisted(cls, server: str, name: str, root: str = "/", effects: tuple[Effect, ...] = ()) -> "Tool":
        """Stands for a request that only reads and is no tool call."""
        definition = {"inputSchema": {"type": "object", "additionalProperties": True}}
        return cls(server, name, "", definition, "", Tier.READ, root, effects)

    @cached_property
    def qualified_name(self) -> str:
        return f"{self.server}/{self.name}" if self.server else self.name

    @cached_property
    def writes(self) -> bool:
        return self.tier is not Tier.READ

    @cached_property
    def may_write(self) -> bool:
        """A statement can make a write of any tool that takes SQL."""
        return self.writes or any(effect.kind == EffectKind.SQL for effect in self.effects)


@dataclass(frozen=True)
class Principal:
    id: str
    claims: Mapping[str, Json] = field(default_factory=dict, compare=False)
    """Verified attributes, which the policy sees as `user`."""

    def values(self, claim: str) -> list[Json]:
        """What a claim holds. `a.b` names a nested one."""
        value = _nested(self.claims, claim)
        if isinstance(value, str) and claim in ("scope", "scp"):
            return value.split()
        return [item for item in (value if isinstance(value, list) else [value]) if item is not None]


def _nested(value: Json, path: str) -> Json:
    """A name may have dots of its own, as a URL or a client's id does. The longest that fits is taken."""
    name = path
    while name and isinstance(value, Mapping):
        if name in value:
            return value[name] if name == path else _nested(value[name], path[len(name) + 1 :])
        name = name.rpartition(".")[0]
    return None


LOCAL = Principal("local")
UNKNOWN = Principal("unknown")
"""For an act that can't be tied to a caller. Rules that depend on the caller all apply to it."""


def remote_principal(subject: str, claims: Mapping[str, Json]) -> Principal:
    """Raises ValueError. A token must not inherit the grants and entries of whoever sits at the host's terminal."""
    if not 0 < len(subject) <= SUBJECT_LENGTH or not subject.isprintable() or subject == LOCAL.id:
        raise ValueError("the token's subject can't name a caller")
    return Principal(subject, claims)


@dataclass(frozen=True)
class Call:
    """What is checked, shown, bound and sent. The arguments are held as text, so nobody can change them."""

    tool: Tool
    principal: Principal
    policy_digest: str
    frozen_arguments: str
    arguments_digest: str
    arguments_size: int
    """In bytes of canonical JSON."""

    @classmethod
    def freeze(cls, tool: Tool, principal: Principal, policy_digest: str, arguments: JsonObject) -> "Call":
        canonical = strict_json.canonical(arguments)
        digest = hashlib.sha256(canonical).hexdigest()
        return cls(tool, principal, policy_digest, strict_json.dump(arguments), digest, len(canonical))

    def arguments(self) -> JsonObject:
        """A copy for the caller to keep."""
        copy: JsonObject = strict_json.parse(self.frozen_arguments, len(self.frozen_arguments))
        return copy

    @cached_property
    def key(self) -> str:
        """What a warrant or a yes is bound to."""
        tool = self.tool
        bound = [tool.server, tool.name, tool.pin, self.arguments_digest, self.principal.id, self.policy_digest]
        return strict_json.digest(bound)

    @cached_property
    def repeat_key(self) -> str:
        """The same for every repeat of this write, whoever makes it and whatever was edited since."""
        return strict_json.digest([self.tool.server, self.tool.name, self.arguments_digest])
