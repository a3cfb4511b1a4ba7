"""Our evaluator against hushspec 1.0.0, on seeded random policies and actions.

POLICY_CASES sets how many cases are compared, and POLICY_SEED which.
"""

import json
import os
import random
from collections import Counter
from datetime import UTC, datetime

import hushspec
import pytest
from hushspec.conditions import RuntimeContext

from mcp_warrant.policy.action import Action, Context
from mcp_warrant.policy.chain import follow, pin_of, read_source
from mcp_warrant.policy.evaluation import Policy

CASES = int(os.environ.get("POLICY_CASES", "6000"))
SEED = int(os.environ.get("POLICY_SEED", "1"))
CASES_PER_POLICY = 50

NAMES = ["a", "b", "A", ".env", "x.pem", "é", "e\u0301", "[a]", "a+b", "😀", "a b"]
LABELS = ["a", "b", "api", "API", "example", "com", "bücher", "BÜCHER", "xn--bcher-kva", "a-1", "a_b", "10"]
ADDRESSES = ["10.0.0.1", "010.0.0.1", "10.0.0.256", "[::1]", "[FE80::1]", "::1"]
TOOLS = ["read", "Read", "deploy", "fs/read", "danger_*", "danger_x", "caf\u00e9", "cafe\u0301", ""]
TEXT = [*"abAkKsS01 _-./+", "\n", "\n", "\t", "\v", "\r", "\0", "é", "É", "\u212a", "\u017f", "\u0663", "\u00a0", "😀"]
ATOMS = [*"abAkKs01 _-/é😀", ".", r"\.", r"\+", r"\d", r"\D", r"\w", r"\W", r"\s", r"\S", r"\n", r"\v", r"\x41"]
SETS = ["[ab]", "[^a]", "[a-k]", "[^A-Z]", r"[\s\d]", r"[^\w-]", "[kK]", "[é-ü]", r"[\]a]", "[+-/]", "[Z-a]", "[aA]"]
VALUES = ["admin", "dev", "1", 1, 1.0, 0.5, True, False, ["admin", "ops"], [1, True], []]


class Maker(random.Random):
    def some(self, make, most=3):
        return [make() for _ in range(self.randint(0, most))]

    def keys(self, chance=0.6, /, **makers):
        return {key.removesuffix("_"): make() for key, make in makers.items() if self.random() < chance}

    def one_of(self, *options):
        return lambda: self.choice(options)

    def glob(self):
        parts = self.choices([*NAMES, "*", "*", "**", "**", "?", "*.pem", "a**", "**b", "."], k=self.randint(1, 3))
        return self.choice(["", "/", "**/", "**/"]) + "/".join(parts)

    def path(self):
        parts = self.choices([*NAMES, ".", "..", "", "a\0"], k=self.randint(0, 4))
        return self.choice(["", "/", "/"]) + self.choice("///\\").join(parts)

    def host_pattern(self):
        name = ".".join(self.choices([*LABELS, "*", "*", "**", "**", "a*"], k=self.randint(1, 3)))
        return self.choice([name, name, name, name + ".", name + ":80", f" {name}", self.choice(ADDRESSES)])

    def url(self):
        name = ".".join(self.choices(LABELS, k=self.randint(1, 3)))
        host = self.choice([name, name, name, name + ".", name + "..", name + " ", self.choice(ADDRESSES), ""])
        before = self.choice(["", "", "https://", "HTTP://u:p@", "a.com@", " ", "//"])
        return before + host + self.choice(["", "", ":443", ":", "/x", "?a@b", "\\@a", "#", "/?to=http://b", "\n"])

    def regex(self):
        return self.choice(["", "", "(?i)", "(?m)", "(?s)", "(?is)"]) + self.branches(nested=False)

    def branches(self, nested):
        return "|".join(self.sequence(nested) for _ in range(self.choice([1, 1, 2, 3])))

    def sequence(self, nested):
        repeats = ["", "", "", "", "?", "{2}", "{1,2}?"] + ([] if nested else ["*", "+", "+?", "{2,}"])
        atoms = [self.atom(nested) + self.choice(repeats) for _ in range(self.randint(1, 3))]
        return self.choice(["", "", "", "^", r"\b"]) + "".join(atoms) + self.choice(["", "", "", "$", r"\b"])

    def atom(self, nested):
        if not nested and self.random() < 0.15:
            return self.choice(["(", "(?:"]) + self.branches(nested=True) + ")"
        return self.choice(ATOMS + SETS)

    def text(self):
        return "".join(self.choices(TEXT, k=self.randint(0, 8)))

    def patch(self):
        return "\n".join(self.some(lambda: self.choice(["+", "+", "-", "-", "+++", "---", " "]) + self.text(), 6))

    def condition(self, depth=0):
        clock = self.one_of("00:00", "06:30", "12:00", "22:00", "23:59")
        zone = self.one_of("UTC", "Asia/Kolkata", "America/New_York", "+05:30", "-00:30")
        days = lambda: self.some(self.one_of("mon", "Tue", "WED", "thu", "fri", "sat", "sun"), 5)  # noqa: E731
        paths = self.one_of("environment", "user.role", "user.a.b", "custom.n", "user", "nowhere.x")
        makers = {
            "time_window": lambda: {"start": clock(), "end": clock(), **self.keys(timezone=zone, days=days)},
            "context": lambda: {path: self.choice(VALUES) for path in self.some(paths, 2)},
            "capability": self.one_of("shell"),
            "rate": lambda: {
                "counter": self.choice(["calls", "a.b"]),
                "threshold": self.randint(0, 3),
                "comparison": self.choice(["gte", "lt"]),
            },
        }
        if depth < 3:
            makers["not_"] = lambda: self.negatable(self.condition(depth + 1))
            makers["all_of"] = makers["any_of"] = lambda: self.some(lambda: self.condition(depth + 1))
        return self.keys(0.22, **makers)

    def negatable(self, condition):
        """Our pins cover a `not` of nothing, and the oracle's don't."""
        return condition if any(condition.values()) else {"all_of": [condition]}

    def block(self, **makers):
        def make():
            switch = {"enabled": self.random() < 0.93} if self.random() < 0.8 else {}
            return switch | self.keys(0.4, when=self.condition) | self.keys(0.75, **makers)

        return make

    def secret_patterns(self):
        severity = self.one_of("critical", "error", "warn", "warn")
        return [{"name": f"p{n}", "pattern": self.regex(), "severity": severity()} for n in range(self.randint(0, 4))]

    def document(self):
        globs, hosts, regexes, tools = (
            lambda make=make: self.some(make)
            for make in (self.glob, self.host_pattern, self.regex, self.one_of(*TOOLS))
        )
        default, small = self.one_of("allow", "block"), self.one_of(1, 2, 3)
        rules = self.keys(
            forbidden_paths=self.block(patterns=globs, exceptions=globs),
            path_allowlist=self.block(read=globs, write=globs, patch=globs),
            egress=self.block(allow=hosts, block=hosts, default=default),
            secret_patterns=self.block(patterns=self.secret_patterns, skip_paths=globs),
            shell_commands=self.block(forbidden_patterns=regexes),
            tool_access=self.block(
                allow=tools, block=tools, require_confirmation=tools, default=default, max_args_size=small
            ),
            patch_integrity=self.block(
                max_additions=small,
                max_deletions=small,
                forbidden_patterns=lambda: self.some(self.regex, 1),
                require_balance=self.one_of(True, False),
                max_imbalance_ratio=self.one_of(0.5, 1, 1.5, 2),
            ),
        )
        rules |= self.keys(0.1, computer_use=dict, code_execution=lambda: {"enabled": False, "max_scan_bytes": 9})
        metadata = self.one_of({}, {"author": "ops", "reviewers": [], "policy_version": 2})
        return {"hushspec": self.choice(["0.1.0", "0.2.7", "1.0.0"]), "rules": rules} | self.keys(
            0.3, metadata=metadata
        )

    def action(self):
        kind, target, content = self.choice(
            [
                ("file_read", self.path, self.text),
                ("file_write", self.path, self.text),
                ("patch_apply", self.path, self.patch),
                ("shell_command", self.text, self.text),
                ("egress", self.url, self.text),
                ("tool_call", self.one_of(*TOOLS), self.text),
            ]
            * 8
            + [(self.choice(["custom", "code_exec", "computer_use", "teleport"]), self.text, self.text)]
        )
        return {"type": kind, "target": target(), **self.keys(content=content, args_size=self.one_of(0, 1, 2, 3))}

    def context(self):
        value = self.one_of(*VALUES)
        return self.keys(
            environment=self.one_of("dev", "admin", ""),
            user=lambda: self.keys(**{"role": value, "a.b": value}),
            custom=lambda: self.keys(n=value),
            counters=lambda: self.keys(**dict.fromkeys(["calls", "a.b"], self.one_of(0, 1, 2, 3))),
        )

    def moment(self):
        """A half hour of 2026, or the second before it, so that windows are met at their edges."""
        return 1_767_225_600 + 1800 * self.randrange(365 * 48) - self.choice([0, 0, 1])


def write_chain(maker, folder):
    """One to three documents, each extending the one before, some by a pin that the oracle computed."""
    reference = None
    for level in range(maker.choice([1, 1, 2, 3])):
        document, file = maker.document(), folder / f"level{level}.yaml"
        own_hash = hushspec.content_hash(hushspec.parse_or_raise(json.dumps(document, ensure_ascii=False)))
        if reference:
            document |= {"extends": reference} | maker.keys(
                merge_strategy=maker.one_of("merge", "deep_merge", "replace")
            )
        file.write_text(json.dumps(document, ensure_ascii=False), encoding="utf-8")
        reference = file.name + maker.choice(["", f"#{own_hash}"])
    return file, own_hash


@pytest.mark.timeout(180 + CASES // 100)
def test_decisions_and_matched_rules_equal_those_of_hushspec(tmp_path):
    maker, seen = Maker(SEED), Counter()
    while seen.total() < CASES:
        file, own_hash = write_chain(maker, tmp_path)
        chain = follow(read_source(file))
        assert pin_of(chain[0]) == own_hash, chain[0].file.text
        loaded, theirs = hushspec.resolve_file(str(file))
        assert loaded, theirs
        ours, oracle = Policy(chain, None), hushspec.compile_policy(theirs)
        for _ in range(CASES_PER_POLICY):
            action, values, now = maker.action(), maker.context(), maker.moment()
            runtime = RuntimeContext(**values, current_time=datetime.fromtimestamp(now, UTC).isoformat())
            expected = oracle.evaluate(hushspec.EvaluationAction(**action, context=runtime))
            decision = ours.evaluate(Action(**action), Context(now, values, values.get("counters", {})))
            case = (action, values, now, [link.file.text for link in chain])
            assert (decision.verdict, decision.rule) == (expected.decision.value, expected.matched_rule), case
            seen[decision.verdict.value, ".".join((decision.rule or "").partition("[")[0].split(".")[:3])] += 1
    print(f"{seen.total():,} cases, no difference; {len(seen)} distinct outcomes")
    assert len(seen) >= 24, f"the cases reach too few of the rules: {sorted(seen)}"
