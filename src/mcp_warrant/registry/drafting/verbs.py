"""What a tool says that it does: the verbs of its name, its description and its choice of operations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum

from mcp_warrant.core.effects import Tier
from mcp_warrant.registry.drafting.language import base_form, vocabulary, words_of
from mcp_warrant.registry.drafting.outline import Outline


class Act(Enum):
    """The kinds of verb, from the mildest to the gravest."""

    LOOK = "only looks"
    ADD = "adds or arranges, which can be taken back"
    WRITE = "writes over what was there"
    CHANGE = "changes what was there"
    REMOVE = "removes or ends something"
    SEND = "reaches other people or systems"
    RUN = "runs or triggers whatever it is given"

    @property
    def tier(self) -> Tier:
        return {Act.LOOK: Tier.READ, Act.ADD: Tier.REVERSIBLE}.get(self, Tier.DESTRUCTIVE)


_VERBS = {
    Act.LOOK: """
        analyse analyze ask audit browse calculate cat check compare compute convert count crawl describe detect diff
        discover display echo emulate estimate examine explain explore extract fetch find focus geocode get glob grep
        head hover inspect lint list locate look lookup ls map measure monitor navigate parse peek ping poll preview
        query read recall recommend research resize resolve retrieve return scan scrape screenshot scroll search show
        snapshot stat suggest summarise summarize think translate validate verify view visit wait watch""",
    Act.ADD: """
        activate add annotate append archive assign attach bookmark branch checkout clone commit configure connect
        copy create disconnect draft duplicate fill fork format generate group highlight index init initialise
        initialize insert label link lock make mark mkdir move new open pin react record refresh register remember
        rename reopen select snooze stage star stash subscribe switch tag toggle unarchive unlock unpin unstage use""",
    Act.WRITE: "download dump export put save store write",
    Act.CHANGE: """
        alter amend apply change disable edit enable fix import merge migrate modify overwrite patch pull rebase
        replace reset restore revert rewrite rollback rotate scale set sync update upgrade upsert""",
    Act.REMOVE: """
        abort cancel clean cleanup clear close del delete destroy discard drain drop empty erase evict expire flush
        forget kill prune purge remove revoke rm rmdir shutdown stop terminate trash truncate uninstall unlink wipe""",
    Act.SEND: """
        approve book broadcast buy charge comment deploy email forward grant invite notify order pay post publish push
        refund reject release reply respond sell send share submit transfer tweet upload""",
    Act.RUN: """
        build call click dispatch drag eval evaluate exec execute install interact invoke launch press reboot restart
        retry run spawn start swipe tap trigger type""",
}
ACTS = {verb: act for act, verbs in _VERBS.items() for verb in verbs.split()}

# As often a thing as a deed: in `branch_list` and `commit_search` the last word is the verb.
_ALSO_NOUNS = vocabulary("""
    archive book bookmark branch build call change charge comment commit draft email format group index label link
    lock map merge monitor order patch pin post pull query record release run snapshot stage stash store tag transfer
    trigger type""")
# These take their meaning from what follows: `start_search` only looks.
_AUXILIARIES = vocabulary("execute perform post run start stop take")
_LOOKING_NOUNS = vocabulary("analysis audit check crawl research scan screenshot search snapshot")
_REPORTS = vocabulary(
    "blame detail details health help history info log logs overview stats status summary tree version"
)
_OPERATION_KEYS = vocabulary("action cmd command method mode op operation subcommand verb")
_JOINERS = vocabulary("and or then")


@dataclass(frozen=True)
class Verb:
    word: str
    act: Act
    source: str
    """Where it was found, as a reason names it."""


def verbs_of(tool: Outline) -> list[Verb]:
    """The tool's own verb comes first."""
    named = [Verb(word, ACTS.get(word, Act.LOOK), "its name") for word in _name_verbs(tool.name)]
    described = [Verb(word, ACTS[word], "its description") for word in _summary_verbs(tool.summary)]
    if named and described and named[0].word in _ALSO_NOUNS and named[0].word == tool.name[-1]:
        named = named if described[0].act not in (Act.LOOK, Act.ADD) else []
    if named:
        # A description words things loosely ("Run a search"), so only its plainest warnings outweigh the name.
        described = [verb for verb in described if verb.act in (Act.REMOVE, Act.SEND) and verb.word != "stop"]
    return [*named, *described, *_operations(tool)]


def _name_verbs(name: Sequence[str]) -> list[str]:
    places = [place for place, word in enumerate(name) if word in ACTS]
    if not places:
        return [word for word in name[-1:] if word in _REPORTS]
    first = places[0]
    if name[first] in _AUXILIARIES and name[-1] in _LOOKING_NOUNS:
        return [name[-1]]
    if name[first] in _ALSO_NOUNS:
        first = next((place for place in places if name[place] not in _ALSO_NOUNS), first)
    return [name[place] for place in places if place == first or (place > first and name[place - 1] in _JOINERS)]


def _summary_verbs(summary: str) -> list[str]:
    """The verb that opens the sentence, and those joined to it: "List, create or delete tags"."""
    words = [base_form(word, ACTS) for word in words_of(summary.replace(",", " or ").replace("/", " or "))]
    first = next((place for place, word in enumerate(words[:3]) if word in ACTS), None)
    if first is None:
        return []
    joined = [
        word
        for place, word in enumerate(words)
        if place > first and word in ACTS and words[place - 1] in _JOINERS and word not in _ALSO_NOUNS
    ]
    return [words[first], *joined]


def _operations(tool: Outline) -> Iterator[Verb]:
    for argument in tool.arguments:
        if argument.words and argument.words[-1] in _OPERATION_KEYS:
            for choice in argument.choices:
                for word in words_of(choice)[:1]:
                    if word in ACTS:
                        yield Verb(word, ACTS[word], f"a choice of `{argument.path}`")
