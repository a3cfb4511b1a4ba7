"""Whether a call is refused, needs a person, or may run. Every front gets its verdict here."""

from pathlib import PurePath

from mcp_warrant.core.call import Ask, Call, Principal, Tool
from mcp_warrant.core.effects import WRITING_KINDS, Tier
from mcp_warrant.core.records import Grant
from mcp_warrant.decision import gates
from mcp_warrant.decision.facts import Access, Facts, Reach, Rules, State
from mcp_warrant.decision.ruling import Finding, Reason, Ruling
from mcp_warrant.policy.action import Action, Decision

_CONFIRMATION_RULE = "rules.tool_access.require_confirmation"
_IN_DOUBT = Reason("outcome_unknown", "an identical call may already have run")
SAID_NO = Reason("declined", "a person has said no to this very call")
_UNDOABLE = {
    Reach.NOTHING: "it only reads",
    Reach.FILES: "an undo copy is kept",
    Reach.PROJECT: "its effects are known, and a checkpoint is kept",
    Reach.ANYTHING: "it is sandboxed, and a checkpoint is kept",
}


def decide(call: Call, facts: Facts, rules: Rules, state: State, now: float) -> Ruling:
    tier, context = _tier(call.tool, facts), rules.context(call.principal, state.counts, now, state.posture)

    # 1. The gates. Any denial refuses; monitor mode relaxes only the policy's own objections.
    findings = gates.judge(call, facts, rules, state, context)
    objections = gates.objections(findings)
    enforced = [each for each in objections if each.binding or not rules.monitor]
    if denied := gates.first_denial(enforced):
        return Ruling(tier, findings, denial=denied)

    # 2. What is always asked about.
    reasons = [_IN_DOUBT] * state.in_doubt + [_as_reason(warned) for warned in enforced]

    # 3. The tier's question, which is dropped where the call is shown to be harmless.
    obstacle = gates.overreach(call, facts, rules, context) or facts.why_irreversible if rules.by_risk else None
    unasked = _why_unasked(call.tool, facts, rules, obstacle) if tier is Tier.DESTRUCTIVE else None
    asks_by_tier = tier is Tier.DESTRUCTIVE and not unasked
    if asks_by_tier:
        reasons.append(_by_tier(facts, obstacle))

    # 4. After untrusted text, nothing irreversible leaves unasked. This rests on no value in the call or the text.
    if untrusted := rules.by_risk and state.conversation.untrusted:
        if tier is not Tier.READ and obstacle and not asks_by_tier:
            reasons.append(_after_untrusted_text(obstacle, about_tool=True))
        unnamed = (
            host for host in facts.hosts if not (host in state.conversation.hosts or rules.policy.lists_host(host))
        )
        reasons += [_after_untrusted_text(f"nobody has named {host}", about_tool=False) for host in unnamed]

    # 5. A no stands, whatever has changed since.
    reasons += [SAID_NO] * state.said_no
    overlooked = gates.first_denial(objections)
    return Ruling(tier, findings, None, reasons, None if reasons else unasked, overlooked, untrusted)


def _tier(tool: Tool, facts: Facts) -> Tier:
    """SQL that writes is destructive whichever tool carries it, unless the operator lets that tool write unasked."""
    is_let = tool.tier_is_set and tool.tier is Tier.REVERSIBLE
    return Tier.DESTRUCTIVE if facts.sql_writes and not is_let else tool.tier


def _by_tier(facts: Facts, obstacle: str | None) -> Reason:
    if facts.sql_writes:
        return Reason("tier", f"the SQL counts as a write, since {facts.sql_writes}", about_tool=True)
    return Reason("tier", "the tool is destructive" + (f", and {obstacle}" if obstacle else ""), about_tool=True)


def _as_reason(warned: Finding) -> Reason:
    rule = warned.decision.rule or "policy"
    return Reason(rule, f"{warned.subject}: {warned.decision.reason}", about_tool=rule == _CONFIRMATION_RULE)


def _why_unasked(tool: Tool, facts: Facts, rules: Rules, obstacle: str | None) -> str | None:
    names_files = any(effect.kind in WRITING_KINDS for effect in tool.effects)
    if tool.ask is Ask.OVERWRITE and names_files and not facts.overwrites:
        return "it overwrites nothing"
    # A read-only policy admits a query, and has refused whatever would be worth a question.
    is_query = rules.policy.refuses_writing_tools and gates.only_reads_by_sql(tool, facts)
    return _UNDOABLE[facts.reach] if ((rules.by_risk and not obstacle) or is_query) and not tool.tier_is_set else None


def _after_untrusted_text(why: str, about_tool: bool) -> Reason:
    return Reason("untrusted_input", f"the conversation holds untrusted text, and {why}", about_tool)


def is_covered(grant: Grant, call: Call, facts: Facts, ruling: Ruling) -> bool:
    """A grant stands for the tool, not for whatever else one call gives cause to ask about."""
    tool = call.tool
    given = (grant.principal, grant.server, grant.tool, grant.pin, grant.policy_digest)
    if given != (call.principal.id, tool.server, tool.name, tool.pin, call.policy_digest):
        return False
    if not all(reason.about_tool for reason in ruling.reasons):
        return False
    if grant.folder is None:
        return True
    return bool(facts.places) and all(place and PurePath(place).is_relative_to(grant.folder) for place in facts.places)


def decide_action(action: Action, principal: Principal, rules: Rules, now: float) -> Decision:
    """For an act that belongs to no call and can't wait for a person, such as a sandbox's connection."""
    call = Call.freeze(Tool.unlisted("", action.type), principal, "", {})
    ruling = decide(call, Facts([Access(action)]), rules, State(), now)
    return (ruling.denial or ruling.overlooked or ruling.findings[-1]).decision
