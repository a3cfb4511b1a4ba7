"""The rule blocks, compiled. Each decision that a block can give is built once, here, and only picked per action.

A check takes the action and its normalised path, and returns None where it has nothing to say. With a `project`,
patterns mean what they should on this machine; without one, exactly what the specification says.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

from mcp_warrant.policy import document
from mcp_warrant.policy.action import Action, Decision, Verdict
from mcp_warrant.policy.chain import Rule
from mcp_warrant.policy.globs import PathSet, anchored
from mcp_warrant.policy.hosts import HostSet, parsed_host, spec_host, spec_pattern
from mcp_warrant.policy.matching import Regex, RegexSet, compile_regex, nfc, utf8
from mcp_warrant.policy.regexes import to_re2
from mcp_warrant.policy.section import dotted

Check: TypeAlias = Callable[[Action, bytes], Decision | None]

ALLOW, WARN, DENY = Verdict.ALLOW, Verdict.WARN, Verdict.DENY
_SEVERITIES = ("critical", "error", "warn")


def _decision(rule: Rule[document.Block], verdict: Verdict, reason: str, key: str) -> Decision:
    return Decision(verdict, dotted("rules", rule.name, key), reason, rule.source.place(key))


def _listed(rule: Rule[document.Block], verdict: Verdict, reason: str, key: str) -> dict[str, Decision]:
    """A decision for each entry of a list, placed at that entry's line. `{}` in the reason stands for the entry."""
    name = dotted("rules", rule.name, key)
    return {
        entry: Decision(verdict, name, reason.format(entry), rule.source.place(key, index))
        for index, entry in enumerate(getattr(rule.block, key))
    }


def _by_default(rule: Rule[document.Egress | document.ToolAccess], subject: str) -> Decision:
    default = rule.block.default
    reason = f"the {subject} is not listed, and the default is {default}"
    return _decision(rule, ALLOW if default == "allow" else DENY, reason, "default")


def _paths(patterns: Sequence[str], project: Path | None, *, follow_last_link: bool = True) -> PathSet:
    return PathSet(patterns) if project is None else anchored(patterns, project, follow_last_link=follow_last_link)


class ForbiddenPaths:
    def __init__(self, rule: Rule[document.ForbiddenPaths], project: Path | None) -> None:
        block = rule.block
        self.patterns = _paths(block.patterns, project)
        # If `./.env.example` is a link to `.env`, the exception must not follow it there.
        exceptions = _paths(block.exceptions, project, follow_last_link=False)
        self._first = RegexSet(exceptions.expressions + self.patterns.expressions).first
        excepted = _listed(rule, ALLOW, "the path matches the exception {}", "exceptions")
        forbidden = _listed(rule, DENY, "the path matches {}, which is forbidden", "patterns")
        self._decisions = [*map(excepted.get, exceptions.written), *map(forbidden.get, self.patterns.written)]

    def check(self, action: Action, path: bytes) -> Decision | None:
        index = self._first(path)
        return None if index is None else self._decisions[index]


class AllowedPaths:
    """One of the lists of `path_allowlist`."""

    def __init__(self, rule: Rule[document.PathAllowlist], key: str, project: Path | None) -> None:
        self.patterns = _paths(getattr(rule.block, key), project)
        self._first = self.patterns.first_index
        name = dotted("rules", rule.name)
        self._outside = Decision(DENY, name, f"the path is not in the {key} allowlist", rule.source.place(key))
        inside = _listed(rule, ALLOW, "the path matches {}", key)
        self._inside = [replace(inside[entry], rule=name) for entry in self.patterns.written]

    def check(self, action: Action, path: bytes) -> Decision:
        index = self._first(path)
        return self._outside if index is None else self._inside[index]


class Egress:
    def __init__(self, rule: Rule[document.Egress], project: Path | None) -> None:
        block = rule.block
        self.host_of, pattern_of = (spec_host, spec_pattern) if project is None else (parsed_host, parsed_host)
        self.named_hosts = {host for host in map(pattern_of, block.allow) if host and "*" not in host}
        # With `block` first, one pass over both lists lets it win.
        self._first = HostSet([*block.block, *block.allow], pattern_of).first_match
        blocked = _listed(rule, DENY, "the host matches {}, which is blocked", "block")
        allowed = _listed(rule, ALLOW, "the host matches {}", "allow")
        self._decisions = allowed | blocked
        self._default = _by_default(rule, "host")
        self._no_host = self._default
        if project is not None:
            self._no_host = _decision(rule, DENY, "the target names no valid host", "default")

    def check(self, action: Action, path: bytes) -> Decision:
        host = self.host_of(action.target)
        if host is None:
            return self._no_host
        entry = self._first(host)
        return self._default if entry is None else self._decisions[entry]


@dataclass(frozen=True)
class SecretPattern:
    name: str
    severity: str
    regex: Regex


class Secrets:
    def __init__(self, rule: Rule[document.SecretPatterns], project: Path | None) -> None:
        # In this order, the first pattern that matches is the first of the worst severity.
        ranked = sorted(enumerate(rule.block.patterns), key=lambda pair: _SEVERITIES.index(pair[1].severity))
        expressions = [to_re2(each.pattern) for _, each in ranked]
        self.patterns = [
            SecretPattern(each.name, each.severity, compile_regex(expression))
            for (_, each), expression in zip(ranked, expressions, strict=True)
        ]
        self._first = RegexSet(expressions).first
        self._found = [
            Decision(
                WARN if each.severity == "warn" else DENY,
                dotted("rules", rule.name, "patterns", each.name),
                f"the content holds what looks like a secret ({each.name})",
                rule.source.place("patterns", index),
            )
            for index, each in ranked
        ]
        self._skip_paths = _paths(rule.block.skip_paths, project, follow_last_link=False)
        self._skipped = _decision(rule, ALLOW, "the path is not scanned for secrets", "skip_paths")

    def check_file(self, action: Action, path: bytes) -> Decision | None:
        if self._skip_paths.patterns and self._skip_paths.first_index(path) is not None:
            return self._skipped
        index = self._first(utf8(action.content or ""))
        return None if index is None else self._found[index]

    def check_sent(self, action: Action, path: bytes) -> Decision | None:
        index = None if action.content is None else self._first(utf8(action.content))
        return None if index is None else self._found[index]


def _forbidding(rule: Rule[document.ShellCommands | document.PatchIntegrity], subject: str) -> list[Decision]:
    return [
        Decision(
            DENY,
            dotted("rules", rule.name, "forbidden_patterns", index),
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
        self._adds = _decision(rule, DENY, f"the patch adds more than {block.max_additions} lines", "max_additions")
        self._deletes = _decision(
            rule, DENY, f"the patch deletes more than {block.max_deletions} lines", "max_deletions"
        )
        lopsided = f"the patch's additions and deletions differ by more than {block.max_imbalance_ratio:g} to 1"
        self._lopsided = _decision(rule, DENY, lopsided, "max_imbalance_ratio")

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
    def __init__(self, rule: Rule[document.ToolAccess]) -> None:
        block = rule.block
        self._limit = block.max_args_size
        self._too_large = _decision(rule, DENY, f"the arguments exceed {self._limit} bytes", "max_args_size")
        lists = (
            _listed(rule, ALLOW, "the tool is in the allowlist", "allow"),
            _listed(rule, WARN, "the tool needs confirmation", "require_confirmation"),
            _listed(rule, DENY, "the tool is blocked", "block"),
        )
        # Each name with its precedence: a later list overrides an earlier one.
        self._named = {
            nfc(entry): (rank, decision) for rank, listed in enumerate(lists) for entry, decision in listed.items()
        }
        outside = _decision(rule, DENY, "the tool is not in the allowlist", "allow")
        self._unlisted = (-1, outside if block.allow else _by_default(rule, "tool"))

    def check(self, action: Action, path: bytes) -> Decision:
        if self._limit is not None and (action.args_size or 0) > self._limit:
            return self._too_large
        name = action.target
        strictest = self._named.get(name if name.isascii() else nfc(name), self._unlisted)
        for alias in action.aliases:
            listing = self._named.get(nfc(alias), strictest)
            if listing[0] > strictest[0]:
                strictest = listing
        return strictest[1]
