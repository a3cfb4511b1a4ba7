"""What a tool does to each path that it is given."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from mcp_warrant.registry.drafting.language import vocabulary
from mcp_warrant.registry.drafting.lexicon import Act
from mcp_warrant.registry.drafting.outline import Argument, Outline
from mcp_warrant.registry.drafting.roles import FOLDER_NOUNS
from mcp_warrant.registry.drafting.verbs import Verb

_WORKPLACES = vocabulary("base cwd project repo repository root vault work workdir working workspace")
_SAYS_WORKPLACE = re.compile(r"\b(?:to|of) (?:the |a )?(?:git |local )*+repo(?:sitory)?\b(?! root)|working director")
_SAYS_FOLDER = re.compile(r"^(?:\w+ ){0,4}(?:director(?:y|ies)|folders?)\b(?! or)")
_WHOLE_FILES = FOLDER_NOUNS | vocabulary("doc document file note notebook path pdf presentation spreadsheet workbook")

_OUTPUTS = vocabulary("dest destination download dst export out outdir outfile output save")
_TARGETS = vocabulary("new target to")
_INPUTS = vocabulary("attachment config from image infile input old source src template")
_SAYS_OUTPUT = re.compile(
    r"\bto (?:save|write|store|export)\b|^(?:optional\W+)?(?:\w+ )?(?:save|write|output|destination)\b"
    r"|\bbe (?:saved|written|stored|exported)\b|\b(?:for|of) the (?:output|result)"
)
_SAYS_INPUT = re.compile(
    r"\bto (?:apply|attach|import|load|read|stage|upload)\b|\bto \w+ \w+ from\b|\bcontaining\b|^load\b"
)
_SAYS_REMOVED = re.compile(r"\bto (?:be )?(?:delete|remove)d?\b")

_MOVES = vocabulary("move mv rename")
_DELETES = vocabulary("del delete remove rm rmdir trash unlink")
_COPIES = vocabulary("copy cp duplicate")
_ONLY_READS = _COPIES | vocabulary("attach configure connect export import index open register stage use")


class Use(Enum):
    READ = "read"
    CHANGE = "changed"
    OUTPUT = "written"
    REMOVE = "moved away or deleted"


@dataclass(frozen=True)
class PathUse:
    use: Use
    within: bool
    base: str | None


def uses(paths: Sequence[Argument], tool: Outline, verbs: Sequence[Verb]) -> list[PathUse]:
    workplace = next((path for path in paths if _is_workplace(path) and not path.path.endswith("]")), None)
    folder = next((path for path in paths if _is_folder(path, verbs) and not path.path.endswith("]")), None)
    deed = _Deed(tool, verbs, has_output=any(_is_output(path, verbs) for path in paths))
    found = []
    for path in paths:
        if _is_workplace(path):
            found.append(PathUse(deed.use_of_workplace(path), within=True, base=None))
            continue
        use = deed.use_of(path)
        within = _is_folder(path, verbs) and use is not Use.REMOVE and not deed.says(_MOVES | _COPIES)
        base = workplace or (folder if is_bare_name(path) else None)
        found.append(PathUse(use, within, base.path if base and base.path != path.path else None))
    return found


def is_bare_name(path: Argument) -> bool:
    return path.head in ("filename", "name") and "path" not in path.description


def _is_workplace(path: Argument) -> bool:
    named = _WORKPLACES & set(path.words) and "file" not in "".join(path.words) and "relative" not in path.words
    return bool(named or (path.head == "path" and _SAYS_WORKPLACE.search(path.summary) and "file" not in path.summary))


def _is_folder(path: Argument, verbs: Sequence[Verb]) -> bool:
    if path.head in FOLDER_NOUNS or (_SAYS_FOLDER.match(path.summary) and not re.search(r"files? or", path.summary)):
        return True
    return any(verb.object in FOLDER_NOUNS or verb.word in ("clone", "init", "mkdir") for verb in verbs[:1])


def _is_output(path: Argument, verbs: Sequence[Verb]) -> bool:
    words = set(path.words)
    if words & _INPUTS and not words & _OUTPUTS:
        return False
    if verbs and verbs[0].word in _MOVES | _COPIES and words & _TARGETS:
        return True
    # `read_output(output_file)` reads it, unless its description says otherwise.
    named = words & _OUTPUTS and not (verbs and verbs[0].word in ("list", "read"))
    return bool(named or _SAYS_OUTPUT.search(path.summary))


@dataclass(frozen=True)
class _Deed:
    """What the tool as a whole does, which decides for a path that says nothing of itself."""

    tool: Outline
    verbs: Sequence[Verb]
    has_output: bool

    def says(self, words: frozenset[str]) -> bool:
        return bool(self.verbs) and self.verbs[0].word in words

    def _only(self, *acts: Act) -> bool:
        if not self.verbs:
            return bool(self.tool.read_only_hint)
        return all(verb.act in acts for verb in self.verbs)

    def use_of_workplace(self, path: Argument) -> Use:
        is_repository = "repo" in path.key.lower() or "repo" in path.summary
        if is_repository:
            reads = self._only(Act.LOOK) and self.tool.read_only_hint is not False
        else:
            reads = self._only(Act.LOOK, Act.RUN) or self.says(_ONLY_READS)
        return Use.READ if reads else Use.CHANGE

    def use_of(self, path: Argument) -> Use:
        if _is_output(path, self.verbs):
            return Use.OUTPUT
        if self._only(Act.LOOK) or _SAYS_INPUT.search(path.summary):
            return Use.READ
        whole = bool(self.verbs) and self.verbs[0].object in _WHOLE_FILES | {""}
        if self.says(_MOVES) and (whole or self.has_output):
            return Use.REMOVE
        if (self.says(_DELETES) and whole) or _SAYS_REMOVED.search(path.summary):
            return Use.REMOVE
        if _INPUTS & set(path.words) and not (self._only(Act.WRITE, Act.CHANGE) and not self.has_output):
            return Use.READ
        if self._hands_files_on():
            return Use.READ
        creates = self.says(vocabulary("create make new")) and whole
        return Use.OUTPUT if creates or self.says(vocabulary("download save write")) else Use.CHANGE

    def _hands_files_on(self) -> bool:
        if self.says(_COPIES) or self.says(vocabulary("export")):
            return self.has_output
        stages = "staging" in self.tool.subject or self.says(vocabulary("commit"))
        feeds_a_page = self.tool.drives_browser and not self._only(Act.WRITE)
        return stages or feeds_a_page or self.says(_ONLY_READS) or self._only(Act.LOOK, Act.SEND, Act.RUN)
