"""The policy in force, and the host's protection of its own files."""

import logging
import math
import shlex
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from mcp_warrant.core import strict_json
from mcp_warrant.core.call import LOCAL, UNKNOWN, Principal, Tool
from mcp_warrant.core.errors import ConfigError
from mcp_warrant.core.refusal import Code, Refusal
from mcp_warrant.core.strict_json import Json
from mcp_warrant.policy.action import Context
from mcp_warrant.policy.allowances import Allowances
from mcp_warrant.policy.counters import Counter
from mcp_warrant.policy.evaluation import Policy
from mcp_warrant.policy.executable_files import asked_patterns, protected_patterns
from mcp_warrant.policy.extensions import origins
from mcp_warrant.policy.globs import PathSet, anchored, literal
from mcp_warrant.policy.loading import load_policy
from mcp_warrant.policy.roles import CallerRole
from mcp_warrant.system.changes import Stamps, have_changed, stamps_of
from mcp_warrant.system.held_files import records_folder

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Rules:
    policy: Policy
    source: str
    """Names the policy across its edits."""
    own_files: tuple[Path, ...]
    """The config, the lock and the policy's files."""
    protected: PathSet
    """No tool may write these."""
    executable: PathSet
    """Other programs run what these hold, so a write to one asks."""
    private: PathSet
    """No tool may read or write these."""
    monitor: bool
    by_risk: bool
    fixed_context: Mapping[str, Json]
    clock: Callable[[], float]
    roles: Sequence[CallerRole] | None = None
    role_policies: Mapping[str, Policy] = field(default_factory=dict)

    @property
    def policies(self) -> list[Policy]:
        return [self.policy, *self.role_policies.values()]

    @cached_property
    def counters(self) -> Mapping[str, Counter]:
        merged: dict[str, Counter] = {}
        for name, counter in (named for policy in self.policies for named in policy.counters.items()):
            earlier = merged[name].thresholds if name in merged else ()
            merged[name] = replace(counter, thresholds=(*earlier, *counter.thresholds))
        return merged

    @cached_property
    def screens_results(self) -> bool:
        return any(policy.origins or policy.detection for policy in self.policies)

    @cached_property
    def sources(self) -> list[str]:
        """The files whose change calls for a reload."""
        files = [file for policy in self.policies for file in policy.files]
        files += [self.policy.allowances.config] if self.policy.allowances else []
        return list(map(str, files))

    @cached_property
    def expires_at(self) -> float:
        """When the first of the policies' signatures does."""
        return min((policy.signature.expires_at for policy in self.policies if policy.signature), default=math.inf)

    def roles_of(self, principal: Principal) -> list[CallerRole] | None:
        """None where roles have no say: if there are none, and for whoever sits at the host's terminal."""
        if self.roles is None or principal == LOCAL or principal is UNKNOWN:
            return None
        return [role for role in self.roles if role.is_held_by(principal)]

    def for_roles(self, principal: Principal, tool: Tool) -> Sequence["Rules"]:
        roles = self.roles_of(principal) if tool.server else None
        if roles is None:
            return [self]
        policies = (self.role_policies.get(role.name) for role in roles if role.has(tool))
        return [self if policy is None else replace(self, policy=policy) for policy in policies]

    def context(
        self, principal: Principal, counters: Mapping[str, int], now: float, posture: str | None = None
    ) -> Context:
        user = {**principal.claims, "id": principal.id}
        return Context(now, {**self.fixed_context, "user": user}, counters, principal is not UNKNOWN, posture)


class Rulebook:
    """Reloads the policy when one of its files changes.

    `vet` may reject a policy with a `ConfigError`. `reread` gives the allowances and roles that the config has now.
    """

    def __init__(
        self,
        source: str | Path,
        project: Path,
        *,
        keys: Path | None = None,
        own_files: Sequence[Path] = (),
        state_folder: Path | None = None,
        protect: Sequence[str] | None = None,
        monitor: bool = False,
        by_risk: bool = False,
        context: Mapping[str, Json] | None = None,
        clock: Callable[[], float] = time.time,
        vet: Callable[[Policy], None] = lambda _: None,
        roles: Sequence[CallerRole] | None = None,
        allowances: Allowances | None = None,
        reread: Callable[[], tuple[Allowances, Sequence[CallerRole] | None]] | None = None,
    ) -> None:
        own_folders = (literal(folder) for folder in (state_folder, records_folder()) if folder)
        private = anchored([pattern for folder in own_folders for pattern in (folder, f"{folder}/**")], project)
        name = strict_json.digest([str(project), str(source)])

        def load(allowances: Allowances | None, roles: Sequence[CallerRole] | None) -> Rules:
            policy = load_policy(source, project, keys, clock(), allowances)
            by_role = {
                role.name: load_policy(role.policy, project, keys, clock()) for role in roles or () if role.policy
            }
            for loaded in (policy, *by_role.values()):
                vet(loaded)
                if loaded.origins and context and "origin" in context:
                    origins.require_valid(context["origin"])
                if loaded is not policy:
                    loaded.require_stateless("a role's policy can't keep state; move it to the config's policy")
            files = (*own_files, *(file for loaded in (policy, *by_role.values()) for file in loaded.files))
            patterns = [*map(literal, files), *(protected_patterns(project) if protect is None else protect)]
            executable = anchored(asked_patterns(project) if protect is None else [], project)
            protected = anchored(patterns, project)
            rules = Rules(policy, name, files, protected, executable, private, monitor, by_risk, context or {}, clock)
            return replace(rules, roles=roles, role_policies=by_role)

        self._check_command = shlex.join(["mcp-warrant", "policy", "check", str(source)])
        self._load: Callable[[], Rules] = lambda: load(*reread()) if reread else load(allowances, roles)
        began, self.last_good = time.time_ns(), load(allowances, roles)
        # The files that a policy extends are known only once it is read. One that changed meanwhile is read again.
        stamps = stamps_of(self.last_good.sources).items()
        self._stamps: Stamps = {path: each if each and each.changed_ns < began else None for path, each in stamps}

    def current(self) -> Rules:
        if have_changed(self._stamps) or self.last_good.clock() >= self.last_good.expires_at:
            # Stamped before the read, so that an edit during the read is seen by the next call.
            stamps = stamps_of(self.last_good.sources)
            try:
                self.last_good = self._load()
            except (ConfigError, OSError) as error:
                logger.error("Calls are refused until the policy is mended: %s", error)
                raise Refusal(
                    Code.TOOL_DENIED,
                    f"the policy does not load: {error}",
                    rule="policy",
                    next_step=f"Ask the user to mend it; `{self._check_command}` shows the problem.",
                ) from None
            self._stamps = {path: stamps.get(path) for path in self.last_good.sources}
        return self.last_good
