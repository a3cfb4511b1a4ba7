"""Flatten tree-sitter's parse of a line into steps, in the order in which they run. Nothing here recurses."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache
from typing import TYPE_CHECKING, TypeAlias

from mcp_warrant.host.shell.words import UNKNOWN, RawWord

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_SUBSTITUTIONS = frozenset({"command_substitution", "process_substitution"})
_EXPANSIONS = _SUBSTITUTIONS | {"simple_expansion", "expansion", "arithmetic_expansion"}
_WORDS = _EXPANSIONS | {"word", "string", "raw_string", "ansi_c_string", "concatenation", "brace_expression"}
_REDIRECTS = frozenset({"file_redirect", "heredoc_redirect", "herestring_redirect"})
_COMMANDS = frozenset({"command", "declaration_command", "unset_command", "variable_assignment"})
_CHAINS = frozenset({"list", "pipeline", "negated_command", "redirected_statement"})
_ADJOINING = re.compile(rb"(?:\\.)*+", re.DOTALL)
_ESCAPE = re.compile(r"\\.", re.DOTALL)
_QUOTING = re.compile(r"""\\.|\$'(?:[^'\\]|\\.)*+'|'[^']*+'|"(?:[^"\\]|\\.)*+\"""", re.DOTALL)
_CONTROL = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f\ufeff]|\r(?!\n)|\\\r")
MISREAD = "part of it can't be read with certainty as a shell would read it"


@dataclass
class Command:
    """A simple command, or the redirects of a compound one."""

    assignments: list[RawWord] = field(default_factory=list)
    words: list[RawWord] = field(default_factory=list)
    redirects: list[tuple[str, RawWord]] = field(default_factory=list)
    input: str | RawWord | None = None
    """A here-document or a here-string."""


@dataclass(frozen=True)
class Doubt:
    reason: str


class Mark(Enum):
    ENTER_SUBSHELL = auto()
    LEAVE_SUBSHELL = auto()
    AND = auto()
    """What follows runs only if the last command succeeded."""
    OR = auto()
    PIPE = auto()
    BREAK = auto()
    """What follows runs even if something before it failed."""


Step: TypeAlias = Command | RawWord | Doubt | Mark
"""A lone word is one outside any command, as in `for` or `[[ ]]`."""
_OPERATORS = {"&&": Mark.AND, "|": Mark.PIPE, "|&": Mark.PIPE, "!": Mark.PIPE, "||": Mark.OR}


@dataclass(frozen=True)
class _Visit:
    node: "Node"
    redirects: Sequence["Node"] = ()
    """The grammar hangs these on a whole chain, though they belong to its last command."""


@cache
def _bash() -> "Language":
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


def steps(line: str) -> Iterator[Step]:
    from tree_sitter import Parser

    if _CONTROL.search(line):
        yield Doubt("it holds a control character")
    source = line.replace(UNKNOWN, "").encode(errors="replace")
    root = Parser(_bash()).parse(source).root_node
    if root.has_error:
        yield Doubt("it does not parse as a shell command")
    flattener = _Flattener(source)
    pending: list[Step | _Visit] = [_Visit(root)]
    while pending:
        item = pending.pop()
        if isinstance(item, _Visit):
            pending.extend(reversed(flattener.open(item.node, item.redirects)))
        else:
            yield item


class _Flattener:
    def __init__(self, source: bytes) -> None:
        self._source = source
        self._before: list[Step | _Visit] = []
        """What runs ahead of the node being opened: the substitutions in its words."""
        self._after: list[Step | _Visit] = []

    def open(self, node: "Node", redirects: Sequence["Node"]) -> list[Step | _Visit]:
        """The steps and the smaller nodes of which this one is made."""
        self._before, self._after = [], []
        own: list[Step | _Visit]
        if node.type in _CHAINS:
            own = self._chain(node, redirects)
        elif node.type in _COMMANDS:
            own = [self._command([node] if node.type == "variable_assignment" else node.children, redirects)]
        elif redirects or node.type in _REDIRECTS:
            own = [self._command([], redirects), _Visit(node)] if redirects else [self._command([], [node])]
        elif node.type == "comment":
            own = [] if self._starts_a_word(node) else [Doubt(MISREAD)]
        else:
            own = self._block(node)
        return [*self._before, *own, *self._after]

    def _chain(self, node: "Node", redirects: Sequence["Node"]) -> list[Step | _Visit]:
        redirects = [*(child for child in node.children if child.type in _REDIRECTS), *redirects]
        links = [child for child in node.children if child.type not in _REDIRECTS]
        if not links:
            return [self._command([], redirects)]
        return [*(_OPERATORS.get(link.type) or _Visit(link) for link in links[:-1]), _Visit(links[-1], redirects)]

    def _block(self, node: "Node") -> list[Step | _Visit]:
        if node.type == "command_substitution" and re.match(r"`.*\\[`$\\]", self._text(node), re.DOTALL):
            self._before.append(Doubt(MISREAD))  # The shell takes these escapes off before it reads the command.
        found: list[Step | _Visit] = []
        for child in node.named_children:
            found += [self._word([child])] if child.type in _WORDS else [_Visit(child), Mark.BREAK]
        if node.type == "subshell" or node.type in _SUBSTITUTIONS:
            return [Mark.ENTER_SUBSHELL, *found, Mark.LEAVE_SUBSHELL]
        return found

    def _command(self, parts: Sequence["Node"], redirects: Sequence["Node"]) -> Command:
        command = Command()
        pending = [*reversed(redirects), *reversed(parts)]
        loose: list[Node] = []
        while pending:
            part = pending.pop()
            if part.type == "heredoc_redirect":
                pending += reversed(self._here_document(part, command))
            elif part.type in _REDIRECTS:
                loose += self._redirect(part, command)
            elif part.type == "variable_assignment" and not loose:
                command.assignments.append(self._word([part]))
            elif part.type in ("subshell", "comment"):
                self._after.append(_Visit(part))
            else:
                loose.append(part)
        command.words = [self._word(group) for group in self._adjoining(loose)]
        return command

    def _redirect(self, node: "Node", command: Command) -> list["Node"]:
        """Returns the words after the target, which the grammar takes for more targets."""
        operator = "".join(self._text(part) for part in node.children if not part.is_named or part.is_error)
        operands = [part for part in node.named_children if part.type != "file_descriptor" and not part.is_error]
        groups = self._adjoining(operands)
        if groups and not operator.endswith("-"):
            target = self._word(groups.pop(0))
            if node.type == "herestring_redirect":
                command.input = target
            else:
                command.redirects.append((operator, target))
        return [part for group in groups for part in group]

    def _here_document(self, node: "Node", command: Command) -> list["Node"]:
        """Returns the command's further words and redirects, which the grammar puts inside this node."""
        rest, quoted = [], False
        for place, part in enumerate(node.children):
            if part.type == "heredoc_start":
                quoted = any(quote in self._text(part) for quote in "'\"\\")
            elif part.type == "heredoc_body":
                command.input = self._text(part)
                if not quoted and _holds_substitution(self._masked([part]).source):
                    self._before.append(Doubt(MISREAD))
            elif part.type in _REDIRECTS or node.field_name_for_child(place) == "argument":
                rest.append(part)
            elif part.is_named and part.type not in ("heredoc_end", "file_descriptor"):
                self._after += [Mark.BREAK, _Visit(part)]
        return rest

    def _adjoining(self, nodes: Sequence["Node"]) -> list[list["Node"]]:
        """Group the nodes that are one word to a shell. The grammar splits words at backslashes and dollar signs."""
        groups: list[list[Node]] = []
        for node in nodes:
            if groups and _ADJOINING.fullmatch(self._source, groups[-1][-1].end_byte, node.start_byte):
                groups[-1].append(node)
            else:
                groups.append([node])
        return groups

    def _word(self, nodes: Sequence["Node"]) -> RawWord:
        word = self._masked(nodes)
        if "\n" in _QUOTING.sub("", word.source) and nodes[0].type != "variable_assignment":
            self._before.append(Doubt(MISREAD))
        if _holds_substitution(_QUOTING.sub(lambda match: match[0] if match[0][0] == '"' else "", word.source)):
            self._before.append(Doubt(MISREAD))
        return word

    def _masked(self, nodes: Sequence["Node"]) -> RawWord:
        """The source of these nodes with their expansions cut out, to be visited on their own."""
        pieces, expansions, position = [], [], nodes[0].start_byte
        pending = list(reversed(nodes))
        while pending:
            node = pending.pop()
            if node.type in _EXPANSIONS:
                # Inside quotes, the grammar counts the blanks before an expansion as part of it.
                opening = self._text(node.children[0])
                start = node.start_byte + len(opening) - len(opening.lstrip())
                pieces.append(self._source[position:start].decode(errors="replace"))
                expansions.append(self._shown(node))
                position = node.end_byte
                self._before.append(_Visit(node))
            elif node.type == "array":
                self._before.extend(RawWord(self._text(item)) for item in node.children if item.type == "word")
                pending += reversed(node.children)
            else:
                pending += reversed(node.children)
        pieces.append(self._source[position : nodes[-1].end_byte].decode(errors="replace"))
        return RawWord(UNKNOWN.join(pieces), tuple(expansions))

    def _shown(self, expansion: "Node") -> str:
        if expansion.type == "process_substitution":
            return "/dev/fd/63"
        return (
            "$(...)" if expansion.type in _SUBSTITUTIONS or expansion.child_count > 3 else self._text(expansion).strip()
        )

    def _starts_a_word(self, node: "Node") -> bool:
        before = self._source[max(node.start_byte - 2, 0) : node.start_byte]
        return not before or (before[-1] in b" \t\n;&|(" and before[:1] != b"\\")

    def _text(self, node: "Node") -> str:
        return self._source[node.start_byte : node.end_byte].decode(errors="replace")


def _holds_substitution(text: str) -> bool:
    """Whether text that the grammar took as plain would run a command."""
    bare = _ESCAPE.sub(lambda match: "" if match[0] == "\\\n" else " ", text)
    return "`" in bare or "$(" in bare
