"""What a tool does to each path that it is given. Taking a write for a read is the costly mistake."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from mcp_warrant.registry.drafting.language import before_preposition, singular, vocabulary, words_of
from mcp_warrant.registry.drafting.lexicon import Act
from mcp_warrant.registry.drafting.outline import Argument, Outline
from mcp_warrant.registry.drafting.roles import FOLDER_NOUNS
from mcp_warrant.registry.drafting.verbs import Verb

_WORKPLACES = vocabulary("base cwd project repo repository root vault work workdir working workspace")
_SAYS_WORKPLACE = re.compile(
    r"^(?:\w+ ){0,2}(?:path (?:to|of) (?:the |a )?(?:git |local )*+repo(?:sitory)?\b|working directory)"
)
_SAYS_FOLDER = re.compile(r"^(?:\w+ ){0,4}(?<!file or )(?:director(?:y|ies)|folders?)\b(?! or)")
_WHOLE_FILES = FOLDER_NOUNS | vocabulary("doc document file note notebook path pdf presentation spreadsheet workbook")

_OUTPUTS = vocabulary("dest destination download dst export out outdir outfile output save")
_TARGETS = vocabulary("new target to")
_INPUTS = vocabulary("config from image infile input old source src")
_INGREDIENTS = vocabulary("attachment cert credential manifest patch reference template value")
_SAYS_OUTPUT = re.compile(
    r"\bto (?:save|write|store|export)\b|^(?:optional\W+)?(?:\w+ )?(?:save|write|output|destination)\b"
    r"|\bbe (?:saved|written|stored|exported)\b|\b(?:for|of) the (?:output|result)"
)
_SAYS_INPUT = re.compile(
    r"\bto (?:(?:attach|import|load|read|stage|upload)\b|apply\b(?! \w)|create \w+ from\b)|^load\b"
)
_SAYS_REMOVED = re.compile(r"\bto (?:be )?(?:delete|remove)d?\b(?! \w)")

_MOVES = vocabulary("move mv rename")
_DELETES = vocabulary("del delete destroy remove rm rmdir trash unlink")
_COPIES = vocabulary("convert copy cp duplicate export extract")
_CREATES = vocabulary("create make new")
_PRODUCES = vocabulary("capture download dump record save screenshot snapshot trace write")
_TAKES_IN = vocabulary("attach configure connect import index load open register use")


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
    deed = _Deed(tool, verbs, paths)
    lone = [path for path in paths if not path.path.endswith("]")]
    workplace = next((path for path in lone if deed.works_in(path)), None)
    folder = next((path for path in lone if deed.is_folder(path)), None)
    found = []
    for path in paths:
        if deed.works_in(path):
            found.append(PathUse(deed.use_of_workplace(path), within=True, base=None))
            continue
        use = deed.use_of(path)
        within = deed.is_folder(path) and use is not Use.REMOVE and deed.verb not in _MOVES | {"copy", "cp"}
        base = (folder if is_bare_name(path) else None) or workplace
        found.append(PathUse(use, within, base.path if base and base.path != path.path else None))
    return found


def is_bare_name(path: Argument) -> bool:
    return path.head in ("filename", "name") and "path" not in path.description


class _Deed:
    """What the tool as a whole does, which decides for a path that says nothing of itself."""

    def __init__(self, tool: Outline, verbs: Sequence[Verb], paths: Sequence[Argument]) -> None:
        self.verb, self._object = (verbs[0].word, verbs[0].object) if verbs else ("", "")
        self._tool = tool
        self._acts = {verb.act for verb in verbs} or {Act.LOOK if tool.read_only_hint else Act.CHANGE}
        self._has_output = any(self._is_output(path) for path in paths)
        self._stages = self.verb in ("commit", "stage") or "staging" in tool.subject
        # Given two files, `import` or `load` changes one of them.
        self._takes_in = self.verb in _TAKES_IN and sum(not self.is_folder(path) for path in paths) < 2
        self._has_subject = any(not (_INPUTS | _INGREDIENTS) & set(path.words) for path in paths)
        # `delete_file`, or `fs_delete` with "Delete a file", but not `delete_rows` with "Delete rows of a file".
        described = {singular(word) for word in before_preposition(words_of(tool.summary))}
        self._on_whole_files = self._object in _WHOLE_FILES | {""} or (
            tool.name[-1:] == (self.verb,) and bool(described & _WHOLE_FILES)
        )

    def works_in(self, path: Argument) -> bool:
        words = set(before_preposition(path.words))
        if self._is_output(path) or "relative" in words or any("file" in word for word in words):
            return False
        if self.verb in _DELETES | _MOVES and self._object in _WORKPLACES | FOLDER_NOUNS:
            return False
        return bool(_WORKPLACES & words or _SAYS_WORKPLACE.match(path.summary))

    def is_folder(self, path: Argument) -> bool:
        if path.head in FOLDER_NOUNS or path.words[-2:] == ("dir", "path") or _SAYS_FOLDER.match(path.summary):
            return True
        makes_one = self.verb in ("clone", "init", "mkdir") or (self.verb in _CREATES and self._object in FOLDER_NOUNS)
        return makes_one and "file" not in self._tool.name

    def use_of_workplace(self, path: Argument) -> Use:
        if "repo" in path.key.lower() or "repo" in path.summary:
            reads = self._acts == {Act.LOOK} and self._tool.read_only_hint is not False
        else:
            reads = self._acts <= {Act.LOOK, Act.RUN} or self._takes_in
        return Use.READ if reads else Use.CHANGE

    def use_of(self, path: Argument) -> Use:
        if self._is_output(path):
            return Use.OUTPUT
        if _SAYS_INPUT.search(path.summary) or (_INGREDIENTS & set(path.words) and not self._acts_on(path)):
            return Use.READ
        if self._takes_away(path):
            return Use.REMOVE
        if self._only_reads(path):
            return Use.READ
        replaces = self.verb in _PRODUCES or (self.verb in _CREATES and self._on_whole_files)
        return Use.OUTPUT if replaces else Use.CHANGE

    def _acts_on(self, path: Argument) -> bool:
        """`update_template(template_path)`."""
        return self._object in path.words and not self._acts <= {Act.LOOK, Act.ADD, Act.SEND, Act.RUN}

    def _is_output(self, path: Argument) -> bool:
        words = set(path.words)
        if words & _INPUTS and not words & _OUTPUTS:
            return False
        if self.verb in _MOVES | _COPIES and words & _TARGETS:
            return True
        # `read_log(output_file)` reads it, unless its description says otherwise.
        return bool((words & _OUTPUTS and self.verb not in ("list", "read")) or _SAYS_OUTPUT.search(path.summary))

    def _takes_away(self, path: Argument) -> bool:
        if self.verb in _MOVES:
            return self._on_whole_files or self._has_output
        deletes = self.verb in _DELETES and (self._on_whole_files or self._object in _WORKPLACES)
        return deletes or (Act.REMOVE in self._acts and bool(_SAYS_REMOVED.search(path.summary)))

    def _only_reads(self, path: Argument) -> bool:
        if _INPUTS & set(path.words) and self._has_subject:
            return True
        if self.verb in _PRODUCES and not self._has_output:
            return False
        if self.verb in _COPIES and self._has_output:
            return True
        feeds_something = (self._tool.drives_browser and self.verb not in _PRODUCES) or self._stages
        return feeds_something or self._takes_in or self._acts <= {Act.LOOK, Act.SEND, Act.RUN}
