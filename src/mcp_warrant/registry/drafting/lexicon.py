"""What each verb means for a tool's tier."""

from enum import Enum

from mcp_warrant.core.effects import Tier
from mcp_warrant.registry.drafting.language import vocabulary


class Act(Enum):
    """The kinds of verb, from the mildest to the gravest."""

    LOOK = "only looks"
    ADD = "adds or arranges, which can be taken back"
    WRITE = "writes over what was there"
    CHANGE = "changes what was there"
    REMOVE = "removes or ends something"
    SEND = "reaches other people or systems"
    RUN = "sets off whatever it is given"

    @property
    def tier(self) -> Tier:
        return {Act.LOOK: Tier.READ, Act.ADD: Tier.REVERSIBLE}.get(self, Tier.DESTRUCTIVE)

    @property
    def gravity(self) -> int:
        return list(Act).index(self)


_VERBS = {
    Act.LOOK: """
        aggregate analyse analyze ask assert audit browse calculate cat check compare compute convert count crawl
        decode describe detect diagnose diff discover display echo emulate encode estimate examine expect explain
        explore extract fetch find focus gather geocode get glob grep head hover identify inspect lint list locate
        look lookup ls map measure monitor navigate parse peek ping poll preview query read recall recommend research
        resolve retrieve return scan scrape screenshot scroll search show snapshot stat suggest summarise
        summarize think translate validate verify view visit wait watch""",
    Act.ADD: """
        activate add annotate append archive assign attach bookmark branch checkout clone commit compose configure
        connect copy cp create decrement disconnect draft draw duplicate fill fork format generate group highlight
        increment index init initialise initialize insert label link lock make mark mkdir move mv new open pin prepend
        react record refresh register remember rename reconnect reopen select snooze stage star stash store subscribe
        switch tag toggle unarchive ungroup unlock unmerge unpin unstage unsubscribe use""",
    Act.WRITE: "download dump export overwrite put save write",
    Act.CHANGE: """
        alter amend apply change disable edit enable fix import merge migrate modify patch pull rebase replace reset resize
        restore revert rewrite rollback rotate scale set sync update upgrade upsert""",
    Act.REMOVE: """
        abort cancel clean cleanup clear close del delete destroy discard drain drop empty end erase evict expire flush
        forget kill pop prune purge remove revoke rm rmdir shutdown stop terminate trash truncate uninstall unlink
        wipe""",
    Act.SEND: """
        approve book broadcast buy charge comment deploy email feedback forward grant invite notify order pay post publish push
        refund reject release reply respond sell send share submit transfer tweet upload""",
    Act.RUN: """
        build call click dispatch drag eval evaluate exec execute install interact invoke launch perform press reboot
        restart retry run spawn start swipe tap trigger type""",
}
ACTS = {verb: act for act, verbs in _VERBS.items() for verb in verbs.split()}

PUBLISHED = vocabulary("""
    charge comment discussion incident invitation invite invoice issue message order payment post pr refund release
    reply request review thread ticket tweet""")
_MAKE = "add create make new open"

# Verbs whose meaning turns on their object: the verbs, the objects, and the meaning.
_PHRASES = (
    # What starts to run can't be taken back by deleting it.
    (_MAKE, "app application cluster container deployment instance job pipeline pod run", Act.RUN),
    ("open", "doc document file link node note page presentation url workbook", Act.LOOK),
    ("copy cp move mv rename", "blob cell file key object range", Act.WRITE),
    # Markers and settings of a session hold nothing that would be lost.
    (
        "apply change clear modify remove reset set update",
        """alignment bookmark border cache color context filter flag font format formatting label padding reaction
        shading star style tag theme width""",
        Act.ADD,
    ),
    ("save write", "draft memory", Act.ADD),
    ("pull", "image model", Act.ADD),
)
# These change only what a browser shows, and act on nothing behind it.
_BROWSING = vocabulary("close create end launch new open resize select set start stop switch")
_VIEWS = vocabulary("agent browser frame page session size tab trace viewport window")


def meaning(verb: str, thing: str, *, in_browser: bool, on_files: bool) -> Act:
    if in_browser and verb in _BROWSING and thing in _VIEWS:
        return Act.LOOK
    # Others may read it at once, unless it is made in a local file.
    if thing in PUBLISHED and not on_files and (verb in _MAKE.split() or verb == "resolve"):
        return Act.SEND
    fitting = (act for verbs, things, act in _PHRASES if verb in verbs.split() and thing in things.split())
    return next(fitting, ACTS.get(verb, Act.LOOK))
