"""The effects `file_read`, `file_write` and `patch_apply`."""

import glob
import os
import re
from collections.abc import Iterator, Sequence

from mcp_warrant.core.call import Tool
from mcp_warrant.core.effects import WRITING_KINDS, Effect, EffectKind, ResolvedEffect
from mcp_warrant.core.limits import Limits
from mcp_warrant.decision.facts import Access, Facts, Reach, Role
from mcp_warrant.effects import file_preview, paths
from mcp_warrant.effects.kind import Arguments, Section, is_url
from mcp_warrant.effects.repository import Repository
from mcp_warrant.effects.shell.programs.usage import GitAction
from mcp_warrant.policy.action import Action
from mcp_warrant.system.filenames import real_path

# The headers of a unified diff, of git's renames and copies, and of the `*** Begin Patch` format.
_PATCH_HEADER = r'(?:\+\+\+|---) "?(?:[ab]/)?|(?:rename|copy) (?:from|to) "?|\*\*\* (?:\w{1,6} File|Move to): '
_PATCHED_FILE = re.compile(rf"^(?:{_PATCH_HEADER})(?!/dev/null)([^\t\r\n]{{1,4096}})", re.MULTILINE)


def extract(effect: Effect, arguments: Arguments) -> Iterator[ResolvedEffect]:
    takes_urls = EffectKind.EGRESS in arguments.kinds_beside(effect)
    for place, value in arguments.targets(effect):
        if takes_urls and is_url(value):
            continue
        contents = arguments.beside(effect.content, effect, place)
        replaced = arguments.beside(effect.replaces, effect, place)
        for folder in arguments.folders(effect, place):
            path = paths.absolute(value, folder)
            if value and not (effect.base or effect.as_written or paths.is_file_uri(value)):
                arguments.made_absolute[place] = path
            yield ResolvedEffect(EffectKind(effect.kind), path, effect, contents, replaced, folder)


def gather(effects: Sequence[ResolvedEffect], tool: Tool, explorer: paths.Explorer, facts: Facts) -> None:
    for effect in dict.fromkeys(effects):
        content = "\n".join(effect.contents) if effect.contents else None
        named = accesses(effect.kind, effect.target, content)
        facts.accesses += named
        # Many servers expand a glob or a patch's file names themselves.
        is_glob = glob.has_magic(effect.target) and not os.path.lexists(effect.target)
        implied = explorer.matches(effect.target) if is_glob else []
        patches_folder = effect.kind is EffectKind.PATCH_APPLY and named[0].is_folder
        if patches_folder and content:
            implied += [os.path.join(effect.target, name) for name in set(_PATCHED_FILE.findall(content))]
        implied = list(filter(paths.is_usable, implied))
        for path in implied:
            facts.accesses += accesses(effect.kind, path, role=Role.IMPLIED)
        facts.accesses += _as_pathspec(effect, tool)
        facts.places.update([None] if patches_folder else _places(effect, named))
        if effect.kind in WRITING_KINDS:
            _note_write(effect, implied, tool, facts)
    if written := written_files(effects):
        facts.locks |= {real_path(effect.target) for effect in written}
        read = [each.target for each in effects if each.kind is EffectKind.FILE_READ and not each.effect.within]
        facts.accesses += _in_folders(written, read, explorer)


def is_plain_read(effect: ResolvedEffect) -> bool:
    """Whether gathering only resolves its one path, with no folder to list and no repository to ask."""
    return effect.kind is EffectKind.FILE_READ and not (effect.effect.base or glob.has_magic(effect.target))


def _as_pathspec(effect: ResolvedEffect, tool: Tool) -> Iterator[Access]:
    """A path that is relative to a repository goes to git, which expands it by rules of its own."""
    base = effect.effect.base
    if effect.folder and base and re.search(r"repo|git(?!hub|lab)", f"{base} {tool.name}", re.IGNORECASE):
        reads = GitAction.STAGE if tool.writes else GitAction.SHOW
        action = GitAction.RESTORE if effect.kind in WRITING_KINDS else reads
        pathspec = (effect.target + "/" * (effect.target == effect.folder)).removeprefix(
            effect.folder.rstrip("/") + "/"
        )
        yield from Repository(real_path(effect.folder), tool.root).accesses(action, [pathspec or "."])


def accesses(kind: EffectKind, path: str, content: str | None = None, role: Role = Role.NAMED) -> list[Access]:
    """One for each way in which a server could resolve the path."""
    return [Access(Action(kind, form, content), role, os.path.isdir(form)) for form in paths.forms(path)]


def written_files(effects: Sequence[ResolvedEffect]) -> list[ResolvedEffect]:
    """One effect for each file that a written path could mean."""
    written = [effect for effect in effects if effect.kind in WRITING_KINDS and not effect.effect.within]
    return [effect._replace(target=path) for effect in written for path in paths.meanings(effect.target)]


def _places(effect: ResolvedEffect, named: Sequence[Access]) -> list[str]:
    """A move or a delete acts on a link itself, and a read or a write on what it points to."""
    tidy, *resolved = [access.action.target for access in named]
    if not resolved:
        return [tidy]
    parent, name = os.path.split(tidy)
    return [os.path.join(real_path(parent), name), real_path(tidy), *resolved]


def _note_write(effect: ResolvedEffect, implied: list[str], tool: Tool, facts: Facts) -> None:
    reached = [*paths.meanings(effect.target), *implied]
    exists = any(map(os.path.lexists, reached))
    facts.overwrites |= exists
    facts.changes.update(map(real_path, reached))
    folder = os.path.dirname(os.path.normpath(effect.target))
    # A server in a container has paths of its own, which mean nothing here.
    if tool.remote or not (paths.is_under(effect.target, tool.root) or os.path.isdir(folder)):
        facts.reaches.add(Reach.OUTSIDE)
    elif effect.effect.within:
        facts.reaches.add(Reach.ANYTHING if exists else Reach.PROJECT)
    else:
        facts.reaches.add(Reach.PROJECT if implied else Reach.FILES)


def _in_folders(written: Sequence[ResolvedEffect], read: Sequence[str], explorer: paths.Explorer) -> Iterator[Access]:
    """A folder is judged by what it holds: where that lies, and where a move or a copy would put it."""

    def holdings(folder: str, kind: EffectKind, beneath: str) -> Iterator[Access]:
        return (Access(Action(kind, os.path.join(beneath, held)), Role.IMPLIED) for held in explorer.holdings(folder))

    destinations = {real_path(effect.target) for effect in written if not effect.effect.removes}
    sources = {real_path(each): EffectKind.FILE_READ for path in read for each in paths.meanings(path)}
    # Replacing a folder takes what it holds as surely as deleting it does.
    sources |= dict.fromkeys((real_path(effect.target) for effect in written), EffectKind.FILE_WRITE)
    for folder in filter(os.path.isdir, sorted(destinations)):
        for path in explorer.placed_in(folder, sources):
            yield Access(Action(EffectKind.FILE_WRITE, path), Role.IMPLIED)
    for source, kind in sources.items():
        if os.path.isdir(source):
            yield from holdings(source, kind, source)
            for destination in sorted(destinations - {source}):
                yield from holdings(source, EffectKind.FILE_WRITE, destination)


def describe(effect: ResolvedEffect) -> str:
    if effect.effect.removes:
        return "remove"
    if effect.kind is EffectKind.FILE_READ:
        return "read"
    return "change" if effect.effect.within or effect.kind is EffectKind.PATCH_APPLY else "write"


def preview(effects: Sequence[ResolvedEffect], tool: Tool, limits: Limits) -> Iterator[Section]:
    return file_preview.sections(written_files(effects), limits)
