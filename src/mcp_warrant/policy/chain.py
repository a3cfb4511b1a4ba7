"""`extends`: from a file to the rule blocks that are in force."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any, Generic, TypeVar

from mcp_warrant.core.errors import ConfigError
from mcp_warrant.policy.document import Block, Document, Unenforced
from mcp_warrant.yaml_file import YamlFile, parse_yaml, read_yaml

BUILTIN = "builtin:"
BUILTIN_NAMES = ("coding", "read-only")
MAX_HOPS = 32

B = TypeVar("B", bound=Block, covariant=True)


@dataclass(frozen=True)
class Link:
    file: YamlFile
    document: Document


@dataclass(frozen=True)
class Rule(Generic[B]):
    """A block, and the part of the file that it was read from."""

    name: str
    block: B
    source: YamlFile


def bundled_text(name: str) -> str:
    return files("mcp_warrant.policy").joinpath("builtin", f"{name}.yaml").read_text(encoding="utf-8")


def read_source(source: str | Path) -> YamlFile:
    if isinstance(source, Path) or not source.startswith(BUILTIN):
        return read_yaml(Path(source))
    name = source.removeprefix(BUILTIN)
    if name not in BUILTIN_NAMES:
        known = " and ".join(BUILTIN + each for each in BUILTIN_NAMES)
        raise ConfigError(f"unknown built-in policy {source!r}; there are {known}")
    return parse_yaml(bundled_text(name), source)


def follow(leaf: YamlFile) -> list[Link]:
    """The file and all that it extends, nearest first."""
    chain = [Link(leaf, Document.from_yaml(leaf))]
    while (reference := chain[-1].document.extends) is not None:
        child = chain[-1].file
        if len(chain) > MAX_HOPS:
            raise child.error(f"extends: a chain may have {MAX_HOPS} steps at most", "extends")
        location, hashed, pin = reference.partition("#sha256:")
        file = _read_base(location, child)
        if any(_identity(link.file) == _identity(file) for link in chain):
            cycle = " -> ".join(str(each.path) for each in (*(link.file for link in chain), file))
            raise child.error(f"extends: the files form a cycle: {cycle}", "extends")
        chain.append(Link(file, Document.from_yaml(file)))
        if hashed:
            _check_pin(pin, chain[-1], child)
    return chain


def _read_base(location: str, child: YamlFile) -> YamlFile:
    if "://" in location:
        raise child.error("extends: URLs are not supported; save the file and name its path", "extends")
    if location in BUILTIN_NAMES:
        location = BUILTIN + location
    source = location if location.startswith(BUILTIN) else Path(child.path).parent / os.path.expanduser(location)
    try:
        return read_source(source)
    except ValueError as error:  # a ConfigError, or a path that the system can't take
        raise child.error(f"extends: {error}", "extends") from None


def _identity(file: YamlFile) -> str:
    return os.path.realpath(file.path) if isinstance(file.path, Path) else file.path


def pin_of(link: Link) -> str:
    try:
        return link.document.content_hash()
    except ValueError as error:
        raise link.file.error(f"can't be hashed: {error}") from None


def _check_pin(pin: str, base: Link, child: YamlFile) -> None:
    if not re.fullmatch("[0-9a-f]{64}", pin):
        raise child.error("extends: a pin is #sha256: and 64 lower-case hex digits", "extends")
    if (actual := pin_of(base)) != f"sha256:{pin}":
        problem = f"extends: digest_mismatch: {base.file.path} is now {actual}; review it, then update the pin"
        raise child.error(problem, "extends")


def in_force(chain: Sequence[Link]) -> Sequence[Link]:
    """The chain up to the first document that replaces its base."""
    replacing = (index for index, link in enumerate(chain) if link.document.merge_strategy == "replace")
    return chain[: next(replacing, len(chain)) + 1]


def merged_rules(chain: Sequence[Link]) -> dict[str, Rule[Any]]:
    """Under `merge` and `deep_merge` alike, a child's block takes the place of its base's as a whole."""
    rules: dict[str, Rule[Any]] = {}
    for link in reversed(chain):
        for extension in link.document.extensions.enabled() if link.document.extensions else ():
            problem = f"extensions.{extension} is not enforced by mcp-warrant; remove it"
            raise link.file.error(problem, "extensions", extension)
        for name, block in link.document.rules or ():
            if block is not None:
                rules[name] = Rule(name, block, link.file.part("rules", name))
    for name, rule in rules.items():
        if rule.block.enabled and isinstance(rule.block, Unenforced):
            raise rule.source.error(f"rules.{name} is not enforced by mcp-warrant; remove it, or set enabled: false")
    return rules
