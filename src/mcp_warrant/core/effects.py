"""What a tool does: its tier, the effects that it declares, and what one call would touch."""

from dataclasses import KW_ONLY, dataclass
from enum import StrEnum
from typing import NamedTuple

from mcp_warrant.core.argument_path import steps
from mcp_warrant.core.errors import ConfigError


class Tier(StrEnum):
    READ = "read"
    REVERSIBLE = "reversible"
    DESTRUCTIVE = "destructive"


class EffectKind(StrEnum):
    FILE_READ = "file_read"
    FILE_WRITE = "file_write"
    PATCH_APPLY = "patch_apply"
    SHELL_COMMAND = "shell_command"
    EGRESS = "egress"
    SQL = "sql"
    BROWSER_ACTION = "browser_action"
    CODE_EXEC = "code_exec"
    COMPUTER_USE = "computer_use"
    INPUT_INJECT = "input_inject"


WRITING_KINDS = frozenset({EffectKind.FILE_WRITE, EffectKind.PATCH_APPLY})
FILE_KINDS = WRITING_KINDS | {EffectKind.FILE_READ}
AUTOMATION_KINDS = frozenset(
    {EffectKind.BROWSER_ACTION, EffectKind.CODE_EXEC, EffectKind.COMPUTER_USE, EffectKind.INPUT_INJECT}
)
"""These say what the tool does, whatever its arguments, so their `arg` may be empty."""
DIALECTS = ("postgres", "mysql", "sqlite")
NETWORK_SCHEME = r"(?:https?|ftps?|sftp|ssh|git|wss?):"
"""The start of a URL that is `egress` wherever no effect is declared for it."""


@dataclass(frozen=True)
class Effect:
    """One argument that names a path, a command, a URL or SQL. One with a file and an egress effect is either."""

    kind: str
    arg: str
    content: str | None = None
    """The argument that holds what is written or sent; for a command, the one that holds its further words."""
    base: str | None = None
    """The argument that names the folder to which a relative path, or a command, is relative."""
    as_written: bool = False
    """Send the path as it was given, not made absolute."""
    removes: bool = False
    """The path is moved away or deleted."""
    within: bool = False
    """The path is a folder that the tool works in or creates, so it is not judged by what it holds."""
    replaces: str | None = None
    """For an edit, the argument that holds the text which `content` replaces."""
    _: KW_ONLY
    name: str | None = None
    """A browser's verb, the language of code, a desktop's action or a type of input."""
    named_by: str | None = None
    """The argument that gives `name`, where the caller chooses it."""
    network: str | None = None
    """The argument by which code asks for the network."""
    timeout_ms: str | None = None
    timeout_s: str | None = None
    """The argument by which code asks for time, in milliseconds or in seconds."""
    dialect: str | None = None
    """Of SQL. Without one, a statement has to be a read in every dialect."""
    forbid: tuple[str, ...] = ()
    """The tables that SQL may not name."""
    stores: bool = False
    """The tool keeps the SQL or its result somewhere, so that even a read changes something."""

    def __post_init__(self) -> None:
        if self.dialect not in (None, *DIALECTS) or isinstance(self.forbid, str):
            raise ConfigError(f"`dialect` is one of {', '.join(DIALECTS)}, and `forbid` is a list of tables")
        object.__setattr__(self, "forbid", tuple(self.forbid))
        if self.kind not in tuple(EffectKind):
            raise ConfigError(f"unknown effect kind {self.kind!r}; the kinds are {', '.join(EffectKind)}")
        if not self.arg and self.kind not in AUTOMATION_KINDS:
            raise ConfigError(f"`arg` is missing: it names the argument that a {self.kind} effect judges")
        for path in arguments_of(self):
            steps(path)


def arguments_of(effect: Effect) -> list[str]:
    others = effect.content, effect.base, effect.replaces, effect.named_by, effect.network
    return [path for path in (effect.arg or None, *others, effect.timeout_ms, effect.timeout_s) if path is not None]


class ResolvedEffect(NamedTuple):
    """An effect of one call, with the values of its arguments filled in."""

    kind: EffectKind
    target: str
    """An absolute path, a URL, a command line, or the name of what an automating tool does."""
    effect: Effect
    contents: tuple[str, ...] = ()
    replaced: tuple[str, ...] = ()
    folder: str | None = None
    """Where a command runs, or what a path was relative to."""
    has_setup: bool = False
    """The call has further arguments, which may change what its command means."""
    url: str | None = None
    """Where a browser goes."""
    network: bool = False
    timeout_ms: int | None = None
    """What code asks for."""
