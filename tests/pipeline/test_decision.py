"""The decision alone, from facts that are given: asking by risk, SQL, untrusted text, roles and grants."""

import json
from dataclasses import replace

import pytest

from mcp_warrant.core.call import LOCAL, Ask, Call, Principal, Tool
from mcp_warrant.core.effects import Effect, Tier
from mcp_warrant.core.records import Grant
from mcp_warrant.decision.decide import decide, decide_action, is_covered
from mcp_warrant.decision.facts import Access, Conversation, Facts, Reach, Role, State
from mcp_warrant.decision.ruling import Finding, denial, warning
from mcp_warrant.policy.action import Action
from mcp_warrant.policy.active import Rulebook
from mcp_warrant.policy.roles import CallerRole

READ, REVERSIBLE, DESTRUCTIVE = Tier.READ, Tier.REVERSIBLE, Tier.DESTRUCTIVE
SQL, COMMAND, WRITE = Effect("sql", "a"), Effect("shell_command", "a"), Effect("file_write", "a")
KIT = Principal("kit", {"groups": ["docs", "source"]})
FORBIDDEN, ALLOWLIST = "rules.forbidden_paths.patterns", "rules.path_allowlist"
DOUBT = Finding("shell_command", "x", warning("doubt", "it can't be read"))
AFTER_TEXT = State(conversation=Conversation(untrusted=True, hosts=frozenset({"typed.example"})))
ONLY_FOR_KIT = {"context": {"user.id": "kit"}}


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    folder = tmp_path_factory.mktemp("decision")

    def policy(name, **rules):
        (folder / name).write_text(json.dumps({"hushspec": "1.0.0", "rules": rules}))
        return folder / name

    def role(name, **more):
        reads = {"enabled": True, "read": [f"/{name}/**"], "when": ONLY_FOR_KIT}
        return CallerRole(name, {"groups": [name]}, ["srv/run"], policy=policy(name, path_allowlist=reads, **more))

    closed, hosts = {"patterns": ["**/.env"], "when": ONLY_FOR_KIT}, {"allow": ["listed.example", "**.**"]}
    own = policy("own", forbidden_paths=closed, egress={**hosts, "block": ["blocked.example"]})
    roles = [role("docs", tool_access={"require_confirmation": ["run"]}), role("source")]
    return {
        "risk": Rulebook(own, folder, by_risk=True).last_good,
        "tier": Rulebook(own, folder).last_good,
        "roles": Rulebook(own, folder, by_risk=True, roles=roles).last_good,
        "read-only": Rulebook("builtin:read-only", folder).last_good,
    }


def call(tier=DESTRUCTIVE, *effects, principal=KIT, **fields):
    return Call.freeze(Tool("srv", "run", "run", {}, "pin", tier, "/", effects, **fields), principal, "policy", {})


def facts(reach=Reach.FILES, **fields):
    return Facts(**{"reaches": {reach}, "undo_obstacle": None, **fields})


def reads(path, role=Role.NAMED):
    return [Access(Action("file_read", path), role)]


def verdict(rules, made, found, state=None):
    """The rule that refuses, or those that ask, or why nobody is asked."""
    ruling = decide(made, found, rules, state or State(), 0)
    assert not (ruling.unasked and (ruling.reasons or ruling.denial))
    return ruling.denial.decision.rule if ruling.denial else [each.rule for each in ruling.reasons] or ruling.unasked


@pytest.mark.parametrize(
    ("found", "why"),
    [
        (facts(Reach.NOTHING, undo_obstacle="no room"), "it only reads"),
        (facts(), "an undo copy is kept"),
        (facts(Reach.PROJECT), "its effects are known, and a checkpoint is kept"),
        (facts(Reach.ANYTHING, confined=True), "it is sandboxed, and a checkpoint is kept"),
    ],
)
def test_only_by_risk_drops_a_question_and_only_a_drafted_tiers(book, found, why):
    assert verdict(book["risk"], call(), found) == why
    assert verdict(book["tier"], call(), found) == verdict(book["risk"], call(tier_is_set=True), found) == ["tier"]
    assert decide(call(), found, book["tier"], State(), 0).reasons[0].text == "the tool is destructive"
    assert verdict(book["risk"], call(REVERSIBLE), found) is None
    assert verdict(book["risk"], call(), found, State(in_doubt=True, said_no=True)) == ["outcome_unknown", "declined"]


@pytest.mark.parametrize(
    ("found", "why"),
    [
        (facts(undo_obstacle="no room"), "no room"),
        (facts(Reach.ANYTHING, confined=True, undo_obstacle="no room"), "no room"),
        (facts(Reach.ANYTHING, sandboxed=True, unknown="it is a script"), "script, and it runs outside a sandbox"),
        (facts(Reach.OUTSIDE, confined=True, unknown="it mails"), "it mails"),
        (facts(reaches=set(), confined=True), "can't be undone from here"),
        (facts(Reach.NOTHING, assumed=reads("/a/.env", Role.IMPLIED)), "it may read /a/.env, which"),
    ],
)
def test_what_is_not_shown_to_be_harmless_asks_and_says_why(book, found, why):
    for tier, state, rule in ((DESTRUCTIVE, AFTER_TEXT, "tier"), (REVERSIBLE, AFTER_TEXT, "untrusted_input")):
        ruling = decide(call(tier), found, book["risk"], state, 0)
        (reason,) = ruling.reasons
        assert (reason.rule, why in reason.text, reason.about_tool) == (rule, True, True)
        assert ruling.after_untrusted_text
    assert verdict(book["risk"], call(READ), found, AFTER_TEXT) is None
    assert verdict(book["risk"], call(REVERSIBLE), found) is None
    assert verdict(book["tier"], call(REVERSIBLE), found, AFTER_TEXT) is None


def test_a_doubt_asks_unless_the_call_is_confined_and_can_be_undone(book):
    quiet = facts(Reach.PROJECT, confined=True, doubts=[DOUBT], assumed=reads("/a/.env"))
    assert "checkpoint" in verdict(book["risk"], call(), quiet)
    for rules, change in (("tier", {}), ("risk", {"confined": False}), ("risk", {"undo_obstacle": "no room"})):
        assert verdict(book[rules], call(REVERSIBLE), replace(quiet, **change)) == ["doubt"]


def test_a_word_that_may_be_a_secret_asks_unless_a_sandbox_hides_it(book):
    doubtful = facts(accesses=reads("/a/.env", Role.DOUBTFUL))
    assert verdict(book["risk"], call(READ), doubtful) == [FORBIDDEN]
    assert decide(call(READ), doubtful, book["risk"], State(), 0).findings[-1].decision.verdict == "warn"
    assert verdict(book["risk"], call(READ), replace(doubtful, sandboxed=True)) is None
    assert verdict(book["risk"], call(READ), facts(accesses=reads("/a/.env", Role.MENTIONED))) == FORBIDDEN
    assert verdict(book["risk"], call(READ, principal=LOCAL), doubtful) is None


def test_ask_overwrite_spares_only_a_named_write_of_new_files(book):
    assert verdict(book["tier"], call(DESTRUCTIVE, WRITE, ask=Ask.OVERWRITE), facts()) == "it overwrites nothing"
    assert verdict(book["tier"], call(DESTRUCTIVE, WRITE, ask=Ask.OVERWRITE), facts(overwrites=True)) == ["tier"]
    assert verdict(book["tier"], call(DESTRUCTIVE, COMMAND, ask=Ask.OVERWRITE), facts()) == ["tier"]


def test_after_untrusted_text_a_host_that_nobody_named_asks_for_this_call_alone(book):
    hosts = [Access(Action("egress", f"{name}.example")) for name in ("listed", "typed", "other")]
    (reason,) = decide(call(READ), facts(accesses=[*hosts, *reads("/a")]), book["risk"], AFTER_TEXT, 0).reasons
    assert (reason.text.endswith("named other.example"), reason.about_tool) == (True, False)


def test_sql_that_writes_asks_unless_the_operator_made_its_tool_reversible(book):
    writing = facts(Reach.OUTSIDE, sql_writes="it deletes")
    for made in (call(READ, SQL), call(REVERSIBLE, SQL), call(READ, SQL, tier_is_set=True)):
        ruling = decide(made, writing, book["risk"], State(), 0)
        (reason,) = ruling.reasons
        assert (ruling.tier, reason.rule, reason.about_tool) == (DESTRUCTIVE, "tier", True)
        assert "it deletes" in reason.text
    assert verdict(book["risk"], call(REVERSIBLE, SQL, tier_is_set=True), writing) is None


def test_a_read_only_policy_admits_a_query_and_no_other_call_of_a_writing_tool(book):
    rules, query = book["read-only"], facts(Reach.NOTHING)
    assert verdict(rules, call(DESTRUCTIVE, SQL), query) == "it only reads"
    assert verdict(book["tier"], call(DESTRUCTIVE, SQL), query) == ["tier"]
    for made, found in (
        (call(READ, SQL), facts(Reach.OUTSIDE, sql_writes="it deletes")),
        (call(DESTRUCTIVE, SQL), facts()),
        (call(DESTRUCTIVE, SQL, COMMAND), query),
        (call(REVERSIBLE), query),
    ):
        refusal = decide(made, found, rules, State(), 0).denial.refusal()
        assert (refusal.code, refusal.rule) == ("tool_denied", rules.policy.refuses_writing_tools.rule)
        assert "tool srv/run: " in str(refusal)
        assert ("it deletes" in str(refusal)) is bool(found.sql_writes)


def test_a_spent_budget_refuses(book):
    refusal = decide(call(READ), facts(), book["risk"], State(overspent=denial("budget", "none is left")), 0).denial
    assert (refusal.code, refusal.subject, refusal.decision.rule) == ("rate_limited", "tool srv/run", "budget")


def test_one_role_has_to_allow_all_of_a_call_and_the_mildest_counts(book):
    rules, confirm = book["roles"], ["rules.tool_access.require_confirmation"]
    assert verdict(rules, call(READ), facts()) is None
    assert verdict(rules, call(READ), facts(accesses=reads("/source/a"))) is None
    assert verdict(rules, call(READ), facts(accesses=reads("/docs/a"))) == confirm
    assert verdict(rules, call(READ), facts(accesses=reads("/docs/a") + reads("/source/a"))) == ALLOWLIST
    assert verdict(rules, call(READ), facts(accesses=reads("/source/.env"))) == FORBIDDEN
    assert verdict(rules, call(READ), facts(doubts=[DOUBT])) == ["doubt"]
    assert verdict(rules, call(), facts(Reach.NOTHING, assumed=reads("/other/a"))) == ["tier"]


def test_monitor_mode_does_not_give_a_tool_to_a_caller_without_a_role(book):
    ruling = decide(call(READ, principal=Principal("pat")), facts(), replace(book["roles"], monitor=True), State(), 0)
    refusal = ruling.denial.refusal()
    assert (refusal.code, refusal.rule, "tool srv/run: " in str(refusal)) == ("tool_denied", "roles", True)


def test_a_grant_for_a_folder_covers_only_calls_that_act_nowhere_else(book):
    bound = {"principal": "kit", "server": "srv", "tool": "run", "pin": "pin", "policy_digest": "policy"}
    grant, ruling = Grant(id="g", folder="/a", expires_at=1, **bound), decide(call(), facts(), book["tier"], State(), 0)
    for places in ({"/a/b"}, set(), {"/a/b", None}, {"/a/b", "/ab"}):
        assert is_covered(grant, call(), facts(places=places), ruling) is (places == {"/a/b"})
    assert not any(is_covered(replace(grant, folder=None, **{name: "x"}), call(), facts(), ruling) for name in bound)


@pytest.mark.parametrize("monitor", [False, True])
def test_an_act_outside_any_call_gets_the_policys_own_decision(book, monitor):
    rules = replace(book["risk"], monitor=monitor)
    acts = [Action("egress", "listed.example"), Action("egress", "blocked.example"), Action("file_read", "/.env")]
    assert [decide_action(act, KIT, rules, 0).verdict for act in acts] == ["allow", "deny", "deny"]


def test_a_grant_covers_a_confirmation_of_the_tool_and_no_doubt_about_one_call(book):
    bound = {"principal": "kit", "server": "srv", "tool": "run", "pin": "pin", "policy_digest": "policy"}
    grant, confirmed = Grant(id="g", folder=None, expires_at=1, **bound), facts(accesses=reads("/docs/a"))
    for found in (confirmed, replace(confirmed, doubts=[DOUBT])):
        ruling = decide(call(READ), found, book["roles"], State(), 0)
        assert is_covered(grant, call(READ), found, ruling) is (found is confirmed)
    assert str(ruling.reasons[0]) == "the command: it can't be read (doubt)"


def test_a_host_that_is_only_a_word_asks_unless_the_sandbox_would_stop_it(book):
    named, word = (Access(Action("egress", "other.example"), role) for role in (Role.NAMED, Role.DOUBTFUL))
    for access, confined in ((named, True), (word, False), (word, True)):
        asked = verdict(book["risk"], call(READ), facts(accesses=[access], confined=confined), AFTER_TEXT)
        assert asked == (None if access is word and confined else ["untrusted_input"])


def test_every_gate_sees_the_caller_the_time_and_the_posture(tmp_path):
    when = {**ONLY_FOR_KIT, "time_window": {"start": "00:00", "end": "01:00"}, "capability": "shell"}
    states = {"a": {"capabilities": ["tool_call", "file_access"]}}
    states["b"] = {"capabilities": ["shell", *states["a"]["capabilities"]]}
    policy = {"hushspec": "1.0.0", "rules": {"forbidden_paths": {"patterns": ["/a"], "when": when}}}
    policy["extensions"] = {"posture": {"initial": "a", "states": states, "transitions": []}}
    (tmp_path / "policy").write_text(json.dumps(policy))
    rules = Rulebook(tmp_path / "policy", tmp_path, by_risk=True).last_good
    for found in (facts(accesses=reads("/a")), facts(assumed=reads("/a"))):
        assert not decide(call(), found, rules, State(posture="b"), 0).unasked
        for who, posture, now in ((LOCAL, "b", 0), (KIT, "a", 0), (KIT, "b", 7200)):
            assert decide(call(principal=who), found, rules, State(posture=posture), now).unasked


def test_a_roles_policy_sees_the_caller_and_a_question_is_milder_than_a_refusal(book):
    assert verdict(book["roles"], call(READ, principal=replace(KIT, id="pat")), facts(accesses=reads("/a"))) is None
    only_source = replace(KIT, claims={"groups": ["source"]})
    assert verdict(book["roles"], call(READ, principal=only_source), facts(accesses=reads("/docs/a"))) == ALLOWLIST
    source_first = replace(book["roles"], roles=book["roles"].roles[::-1])
    assert not decide(call(READ), facts(accesses=reads("/docs/a")), source_first, State(), 0).denial


def test_a_resource_is_judged_by_what_it_sends_and_not_as_a_tool(tmp_path):
    ticket = {"patterns": [{"name": "ticket", "pattern": "TKT-1", "severity": "critical"}]}
    blocks = {"tool_access": {"default": "block"}, "secret_patterns": ticket}
    (tmp_path / "policy").write_text(json.dumps({"hushspec": "1.0.0", "rules": blocks}))
    rules, resource = Rulebook(tmp_path / "policy", tmp_path).last_good, Tool.unlisted("srv", "resources/read")
    read = Call.freeze(resource, KIT, "policy", {})
    assert verdict(rules, call(READ), facts()) == "rules.tool_access.default"
    assert verdict(rules, read, facts(sent="a")) is None
    assert verdict(rules, read, facts(sent="TKT-1")) == "rules.secret_patterns.patterns.ticket"


def test_a_refusal_gives_its_own_next_step_or_that_of_its_rule():
    protected = Finding("file_write", "/a", denial("self_protection", "it controls what runs."))
    assert "ask the user to do it by hand" in protected.refusal().next_step
    assert protected._replace(decision=replace(protected.decision, next_step="Wait.")).refusal().next_step == "Wait."
