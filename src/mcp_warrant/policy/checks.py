"""The rule blocks, compiled. Each decision that a block can give is built once, here, and only picked per action.

A check takes the action and its normalised path, and returns None where it has nothing to say. With a `project`,
patterns mean what they should on this machine; without one, exactly what the specification says.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

from mcp_warrant.core.secret_detection import is_sample
from mcp_warrant.policy import document
from mcp_warrant.policy.action import Action, Decision, Verdict
from mcp_warrant.policy.bundled import BUILTIN
from mcp_warrant.policy.globs import PathSet, anchored, path_matcher
from mcp_warrant.policy.hosts import HostSet, parsed_host, spec_host, spec_pattern
from mcp_warrant.policy.matching import Regex, RegexSet, compile_regex, nfc, utf8
from mcp_warrant.policy.merging import Rule
from mcp_warrant.policy.regexes import to_re2

Check: TypeAlias = Callable[[Action, bytes], Decision | None]
Layers: TypeAlias = Sequence[Rule[Any]]
"""A block, then an origin profile's overlay on it. Either may be absent."""

ALLOW, WARN, DENY = Verdict.ALLOW, Verdict.WARN, Verdict.DENY
NOT_APPLICABLE = Decision(ALLOW, None, "the block has nothing to judge in this action")
_SEVERITIES = ("critical", "error", "warn")
_SINGLING_OUT = ((DENY, "the tool is blocked", "block"), (WARN, "the tool needs confirmation", "require_confirmation"))


def decided(rule: Rule[Any], verdict: Verdict, reason: str, *keys: str) -> Decision:
    return Decision(verdict, rule.path(*keys), reason, rule.source.place(*keys))


def listed(rule: Rule[Any], verdict: Verdict, reason: str, key: str) -> dict[str, Decision]:
    """A decision for each entry of a list, placed at that entry's line. `{}` in the reason stands for the entry."""
    return {
        entry: Decision(verdict, rule.path(key), reason.format(entry), rule.source.place(key, index))
        for index, entry in enumerate(getattr(rule.block, key) or ())
    }


def _by_default(layers: Layers, subject: str, without_base: str) -> Decision:
    """`block` from any layer wins. An overlay can't make the default looser than it is without a base."""
    blocking = [layer for layer in layers if layer.block.default == "block"]
    rule = (blocking or layers)[0]
    default = "block" if blocking else "allow" if rule.within == "rules" else without_base
    if default == "allow" and rule.block.default is None:
        rule = replace(rule, within="rules")
    reason = f"the {subject} is not listed, and the default is {default}"
    return decided(rule, ALLOW if default == "allow" else DENY, reason, "default")


def host_readers(project: Path | None) -> tuple[Callable[[str], str | None], Callable[[str], str | None]]:
    """For targets, and for entries."""
    return (spec_host, spec_pattern) if project is None else (parsed_host, parsed_host)


def _paths(patterns: Sequence[str], project: Path | None, *, follow_last_link: bool = True) -> PathSet:
    return PathSet(patterns) if project is None else anchored(patterns, project, follow_last_link=follow_last_link)


class ForbiddenPaths:
    def __init__(self, rule: Rule[document.ForbiddenPaths], project: Path | None) -> None:
        block = rule.block
        self.patterns = _paths(block.patterns, project)
        # If `./.env.example` is a link to `.env`, the exception must not follow it there.
        exceptions = _paths(block.exceptions, project, follow_last_link=False)
        self._first = path_matcher(exceptions.expressions + self.patterns.expressions)
        excepted = listed(rule, ALLOW, "the path matches the exception {}", "exceptions")
        forbidden = listed(rule, DENY, "the path matches {}, which is forbidden", "patterns")
        self._decisions = [*map(excepted.get, exceptions.written), *map(forbidden.get, self.patterns.written)]

    def check(self, action: Action, path: bytes) -> Decision | None:
        index = self._first(path)
        return None if index is None else self._decisions[index]


class AllowedPaths:
    """One of the lists of `path_allowlist`."""

    def __init__(self, rule: Rule[document.PathAllowlist], key: str, project: Path | None) -> None:
        self.patterns = _paths(getattr(rule.block, key), project)
        self._first = self.patterns.first_index
        name = rule.path()
        self._outside = Decision(DENY, name, f"the path is not in the {key} allowlist", rule.source.place(key))
        inside = listed(rule, ALLOW, "the path matches {}", key)
        self._inside = [replace(inside[entry], rule=name) for entry in self.patterns.written]

    def check(self, action: Action, path: bytes) -> Decision:
        index = self._first(path)
        return self._outside if index is None else self._inside[index]


class _Hosts:
    """One list of one layer of `egress`."""

    def __init__(self, rule: Rule[Any], key: str, verdict: Verdict, reason: str, project: Path | None) -> None:
        self._decisions = listed(rule, verdict, reason, key)
        self.entries = HostSet(list(self._decisions), host_readers(project)[1])

    def decision(self, host: str) -> Decision | None:
        entry = self.entries.first_match(host)
        return None if entry is None else self._decisions[entry]


class Egress:
    def __init__(self, layers: Layers, project: Path | None) -> None:
        self.host_of = host_readers(project)[0]
        blocked = "the host matches {}, which is blocked"
        self._blocking = [_Hosts(each, "block", DENY, blocked, project) for each in layers if each.block.block]
        self._allowing = [
            _Hosts(each, "allow", ALLOW, "the host matches {}", project) for each in layers if each.block.allow
        ]
        self.named_hosts = {host for hosts in self._allowing for host in hosts.entries.exact}
        self._default = self._no_host = _by_default(layers, "host", "block")
        if project is not None:
            self._no_host = decided(layers[0], DENY, "the target names no valid host", "default")

    def check(self, action: Action, path: bytes) -> Decision:
        host = self.host_of(action.target)
        if host is None:
            return self._no_host
        for hosts in self._blocking:
            if blocked := hosts.decision(host):
                return blocked
        decision = self._default
        for hosts in self._allowing:
            if not (allowed := hosts.decision(host)):
                return self._default
            decision = allowed
        return decision


@dataclass(frozen=True)
class SecretPattern:
    name: str
    severity: str
    regex: Regex
    spares_samples: bool
    """The built-in patterns let documentation's sample keys pass."""

    def occurs_in(self, text: bytes) -> bool:
        return any(not (self.spares_samples and is_sample(match[0])) for match in self.regex.finditer(text))


class Secrets:
    def __init__(self, rule: Rule[document.SecretPatterns], project: Path | None) -> None:
        # In this order, the first pattern that matches is the first of the worst severity.
        ranked = sorted(enumerate(rule.block.patterns), key=lambda pair: _SEVERITIES.index(pair[1].severity))
        expressions = [to_re2(each.pattern) for _, each in ranked]
        self.patterns = [
            SecretPattern(each.name, each.severity, compile_regex(expression), rule.source.path == f"{BUILTIN}coding")
            for (_, each), expression in zip(ranked, expressions, strict=True)
        ]
        self._first = RegexSet(expressions).first
        self._found = [
            Decision(
                WARN if each.severity == "warn" else DENY,
                rule.path("patterns", each.name),
                f"the content holds what looks like a secret ({each.name})",
                rule.source.place("patterns", index),
            )
            for index, each in ranked
        ]
        self._skip_paths = _paths(rule.block.skip_paths, project, follow_last_link=False)
        self._skipped = decided(rule, ALLOW, "the path is not scanned for secrets", "skip_paths")

    def check_file(self, action: Action, path: bytes) -> Decision | None:
        if self._skip_paths.patterns and self._skip_paths.first_index(path) is not None:
            return self._skipped
        return self._worst(utf8(action.content or ""))

    def check_sent(self, action: Action, path: bytes) -> Decision | None:
        if action.content is None:
            return NOT_APPLICABLE
        return self._worst(utf8(action.content))

    def _worst(self, text: bytes) -> Decision | None:
        if (first := self._first(text)) is None:
            return None
        ranks = range(first, len(self.patterns))
        return next((self._found[rank] for rank in ranks if self.patterns[rank].occurs_in(text)), None)


def _forbidding(rule: Rule[document.ShellCommands | document.PatchIntegrity], subject: str) -> list[Decision]:
    return [
        Decision(
            DENY,
            rule.path("forbidden_patterns", index),
            f"the {subject} matches the forbidden pattern {pattern}",
            rule.source.place("forbidden_patterns", index),
        )
        for index, pattern in enumerate(rule.block.forbidden_patterns)
    ]


class ShellCommands:
    def __init__(self, rule: Rule[document.ShellCommands]) -> None:
        self._first = RegexSet([to_re2(pattern) for pattern in rule.block.forbidden_patterns]).first
        self._forbidden = _forbidding(rule, "command")

    def check(self, action: Action, path: bytes) -> Decision | None:
        index = self._first(utf8(action.target))
        return None if index is None else self._forbidden[index]


class PatchIntegrity:
    def __init__(self, rule: Rule[document.PatchIntegrity], project: Path | None) -> None:
        self._block = block = rule.block
        # The specification matches "any line", its reference evaluator the whole patch. A host refuses on either.
        anchors = "" if project is None else "(?m)"
        self._first = RegexSet([anchors + to_re2(pattern) for pattern in block.forbidden_patterns]).first
        self._forbidden = _forbidding(rule, "patch")
        self._adds = decided(rule, DENY, f"the patch adds more than {block.max_additions} lines", "max_additions")
        self._deletes = decided(rule, DENY, f"the patch deletes more than {block.max_deletions} lines", "max_deletions")
        lopsided = f"the patch's additions and deletions differ by more than {block.max_imbalance_ratio:g} to 1"
        self._lopsided = decided(rule, DENY, lopsided, "max_imbalance_ratio")

    def check(self, action: Action, path: bytes) -> Decision | None:
        patch, block = action.content or "", self._block
        if self._forbidden and (index := self._first(utf8(patch))) is not None:
            return self._forbidden[index]
        lines = "\n" + patch
        added, deleted = lines.count("\n+") - lines.count("\n+++"), lines.count("\n-") - lines.count("\n---")
        if added > block.max_additions:
            return self._adds
        if deleted > block.max_deletions:
            return self._deletes
        if not block.require_balance or added == deleted == 0:
            return None
        fewer, more = sorted((added, deleted))
        return self._lopsided if fewer == 0 or more / fewer > block.max_imbalance_ratio else None


class ToolAccess:
    def __init__(self, layers: Layers) -> None:
        def named(rule: Rule[Any], verdict: Verdict, reason: str, key: str) -> dict[str, Decision]:
            return {nfc(entry): decision for entry, decision in listed(rule, verdict, reason, key).items()}

        tightest = min(layers, key=lambda rule: rule.block.max_args_size or math.inf)
        self._limit = tightest.block.max_args_size or math.inf
        self._too_large = decided(tightest, DENY, f"the arguments exceed {self._limit} bytes", "max_args_size")
        self._singled_out = [
            named(rule, verdict, reason, key)
            for verdict, reason, key in _SINGLING_OUT
            for rule in layers
            if getattr(rule.block, key)
        ]
        self._allowlists = [
            (named(rule, ALLOW, "the tool is in the allowlist", "allow"), outside)
            for rule in layers
            if rule.block.allow and (outside := decided(rule, DENY, "the tool is not in the allowlist", "allow"))
        ]
        self._default = _by_default(layers, "tool", "allow")

    def check(self, action: Action, path: bytes) -> Decision:
        if (action.args_size or 0) > self._limit:
            return self._too_large
        names = (nfc(action.target), *map(nfc, action.aliases))
        for entries in self._singled_out:
            for name in names:
                if name in entries:
                    return entries[name]
        decision = self._default
        for entries, outside in self._allowlists:
            decision = next((entries[name] for name in names if name in entries), outside)
            if decision is outside:
                break
        return decision
