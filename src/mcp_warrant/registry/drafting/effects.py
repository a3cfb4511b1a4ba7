"""Turn what was found about each argument into effects, joined to the arguments that go with them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from mcp_warrant.core.argument_path import EACH
from mcp_warrant.core.effects import Effect, EffectKind
from mcp_warrant.registry.drafting.language import vocabulary
from mcp_warrant.registry.drafting.outline import Argument, Outline
from mcp_warrant.registry.drafting.paths import PathUse, Use, is_bare_name, uses
from mcp_warrant.registry.drafting.roles import Finding, Role, word_lists
from mcp_warrant.registry.drafting.verbs import Verb

_CONTENTS = ("content", "text", "body", "data", "payload", "markdown", "code", "html", "value")
_TEXTS = vocabulary("code content source str string text")
_DIFFS = vocabulary("diff patch")
_ONLY_RELATIVE = re.compile(r"\brelative\b")
_TAKES_ABSOLUTE = re.compile(r"\babsolute\b|\bresolved\b")


@dataclass(frozen=True)
class DraftedEffect:
    effect: Effect
    finding: Finding
    use: Use | None = None

    @property
    def reason(self) -> str:
        effect = self.effect
        reason = self.finding.reason
        if self.use:
            reason += f"; it is {'a folder that the tool works in' if effect.within else self.use.value}"
        return f"{reason}, relative to `{effect.base}`" if effect.base else reason


def effects_of(found: Sequence[Finding], tool: Outline, verbs: Sequence[Verb]) -> list[DraftedEffect]:
    found = _one_for_each_value(found)
    roles = (Role.PATH, Role.URL, Role.COMMAND)
    paths, urls, commands = ([finding for finding in found if finding.role is role] for role in roles)
    taken = {finding.argument.path for finding in found}
    texts = [argument for argument in tool.arguments if argument.is_free_text and argument.path not in taken]
    may_be_url = {finding.argument.path for finding in urls}
    drafted = [
        DraftedEffect(_file_effect(finding.argument, how, texts, finding.argument.path in may_be_url), finding, how.use)
        for finding, how in zip(paths, uses([finding.argument for finding in paths], tool, verbs), strict=True)
    ]
    for finding in urls:
        sent = _content(_beside(finding.argument, texts))
        drafted.append(DraftedEffect(Effect(EffectKind.EGRESS, finding.argument.path, sent), finding))
    folders = [each.finding.argument for each in drafted if each.effect.within]
    return drafted + [DraftedEffect(_command_effect(each.argument, tool, folders), each) for each in commands]


def _one_for_each_value(found: Sequence[Finding]) -> list[Finding]:
    """`paths[]` also selects a lone path. A command differs: as a string it is a line, and as a list it is words."""
    distinct = {(finding.role, finding.argument.path): finding for finding in reversed(found)}
    return [
        finding
        for (role, path), finding in reversed(distinct.items())
        if role is Role.COMMAND or (role, path + EACH) not in distinct
    ]


def _beside(argument: Argument, others: Sequence[Argument]) -> list[Argument]:
    """The arguments in the same object, and those nested in it."""
    inside = f"{argument.parent}." if argument.parent else ""
    return [other for other in others if other.path.startswith(inside) and other.path != argument.path]


def _file_effect(path: Argument, how: PathUse, texts: Sequence[Argument], may_be_url: bool) -> Effect:
    kind, content, replaces = EffectKind.FILE_READ, None, None
    if how.use is not Use.READ:
        kind = EffectKind.FILE_WRITE
    if how.use in (Use.CHANGE, Use.OUTPUT) and not how.within:
        kind, content, replaces = _what_is_written(_beside(path, texts))
    as_written = not how.base and (
        _means_something_else_when_absolute(path) or (may_be_url and "path" not in path.words)
    )
    return Effect(kind, path.path, content, how.base, as_written, how.use is Use.REMOVE, how.within, replaces)


def _means_something_else_when_absolute(path: Argument) -> bool:
    if _TAKES_ABSOLUTE.search(path.description):
        return False
    says_name = "name" in path.summary and (is_bare_name(path) or " or " in path.summary)
    return says_name or "relative" in path.words or bool(_ONLY_RELATIVE.search(path.description))


def _what_is_written(texts: Sequence[Argument]) -> tuple[EffectKind, str | None, str | None]:
    old = _first(texts, vocabulary("find needle old original search"))
    new = _first(texts, vocabulary("new repl replace replacement"))
    if old and new:
        return EffectKind.FILE_WRITE, new, old
    if diff := next((text.path for text in texts if text.head in _DIFFS), None):
        return EffectKind.PATCH_APPLY, diff, None
    return EffectKind.FILE_WRITE, _content(texts), None


def _first(texts: Sequence[Argument], qualifiers: frozenset[str]) -> str | None:
    """`oldText`, `old_string`, or just `old`."""
    fitting = (text for text in texts if text.words and text.words[0] in qualifiers and set(text.words[1:]) <= _TEXTS)
    return next((text.path for text in fitting), None)


def _content(texts: Sequence[Argument]) -> str | None:
    fitting = [text for text in texts if text.head in _CONTENTS and not {"old", "search", "target"} & set(text.words)]
    best = min(fitting, key=lambda text: (len(text.words), _CONTENTS.index(text.head)), default=None)
    return best.path if best else None


def _command_effect(command: Argument, tool: Outline, folders: Sequence[Argument]) -> Effect:
    further = [words for words in _beside(command, word_lists(tool)) if words.key != command.key]
    folder = [folder for folder in folders if folder.parent in (command.parent, "")]
    return Effect(
        EffectKind.SHELL_COMMAND,
        command.path,
        content=further[0].path if further and command.head != "shell" else None,
        base=folder[0].path if folder else None,
    )
