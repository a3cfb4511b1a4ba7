"""Put a tier and effects together into a draft."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mcp_warrant.core.call import Ask
from mcp_warrant.core.effects import Effect, EffectKind, Tier
from mcp_warrant.core.strict_json import JsonObject
from mcp_warrant.registry.drafting import roles
from mcp_warrant.registry.drafting.outline import outline
from mcp_warrant.registry.drafting.verbs import Act, verbs_of


@dataclass(frozen=True)
class Draft:
    tier: Tier
    effects: tuple[Effect, ...]
    ask: Ask
    reasons: tuple[str, ...]
    doubtful: bool


def draft(definition: JsonObject, siblings: Sequence[JsonObject] = ()) -> Draft:
    tool = outline(definition)
    verb = max(verbs_of(tool), key=lambda verb: list(Act).index(verb.act), default=None)
    tier = verb.act.tier if verb else Tier.READ if tool.read_only_hint else Tier.DESTRUCTIVE
    keys = {argument.path for argument in tool.arguments}
    effects = []
    for argument in tool.arguments:
        if not argument.is_free_text:
            continue
        if roles.names_command(argument):
            effects.append(Effect(EffectKind.SHELL_COMMAND, argument.path))
            tier = Tier.DESTRUCTIVE
        elif roles.names_url(argument):
            effects.append(Effect(EffectKind.EGRESS, argument.path))
        elif roles.names_path(argument, tool):
            within = argument.path == "repo_path" or "directory" in tool.name
            base = "repo_path" if "repo_path" in keys and not within else None
            kind = EffectKind.FILE_READ if tier is Tier.READ or base else EffectKind.FILE_WRITE
            content = "content" if "content" in keys else None
            removes = argument.path == "source"
            effects.append(Effect(kind, argument.path, content, base, removes=removes, within=within))
    ask = Ask.OVERWRITE if verb and verb.act is Act.WRITE and effects else Ask.ALWAYS
    reason = f"`{verb.word}` in {verb.source} {verb.act.value}" if verb else "it has no known verb"
    return Draft(tier, tuple(dict.fromkeys(effects)), ask, (reason,), verb is None)


def draft_prompt(arguments: Mapping[str, str]) -> tuple[Effect, ...]:
    return draft({"name": "get", "inputSchema": {"properties": {key: {} for key in arguments}}}).effects
