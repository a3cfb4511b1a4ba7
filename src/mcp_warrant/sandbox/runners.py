"""The command lines of `npx` and `uvx`, taken apart into what to install and what to run."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from mcp_warrant.core.errors import ConfigError

# Options that take the next word as their value, and those that mean nothing to a single, private install.
_NPX_VALUED = "-p --package --registry --cache --userconfig --loglevel --before --tag --prefix"
_NPX_IDLE = "-y --yes -q --quiet -s --silent --no --no-install --offline --cache --prefix"
_UVX_VALUED = """
    --from -w --with -p --python --index --default-index -i --index-url --extra-index-url -f --find-links
    --index-strategy --keyring-provider --resolution --prerelease --exclude-newer -P --upgrade-package
    --refresh-package --reinstall-package --python-preference --allow-insecure-host --color --cache-dir --link-mode
"""
_UVX_IDLE = "-q --quiet --isolated --offline --cache-dir --link-mode"
_NEEDS_PROJECT = (
    "-c",
    "--call",
    "--env-file",
    "--with-editable",
    "--with-requirements",
    "--constraints",
    "--directory",
)
_PYTHON_NAME = re.compile(r"[A-Za-z0-9._-]*")


@dataclass(frozen=True)
class Request:
    runner: str
    packages: tuple[str, ...]
    options: tuple[str, ...]
    """For the installer, each as one word."""
    program: str | None
    """None where the package says which."""
    arguments: tuple[str, ...]


def read_runner(argv: Sequence[str]) -> Request | None:
    """None for any other command."""
    name = Path(argv[0]).name
    if name == "npx":
        return _npx(argv[1:])
    if name == "uvx":
        return _uvx(argv[1:])
    return _uvx(argv[3:]) if (name, *argv[1:3]) == ("uv", "tool", "run") else None


def _npx(words: Sequence[str]) -> Request:
    options, word, arguments = _split("npx", words, _NPX_VALUED.split())
    packages = [value for name, value in options if name in ("-p", "--package") and value]
    rest = _joined(options, without={*_NPX_IDLE.split(), "-p", "--package"})
    return Request("npx", _from_a_registry(packages or [word]), rest, word if packages else None, arguments)


def _uvx(words: Sequence[str]) -> Request:
    options, word, arguments = _split("uvx", words, _UVX_VALUED.split())
    package = dict(options).get("--from") or word
    program = _PYTHON_NAME.findall(word)[0]
    return Request(
        "uvx", _from_a_registry([package]), _joined(options, {*_UVX_IDLE.split(), "--from"}), program, arguments
    )


def _split(
    runner: str, words: Sequence[str], valued: Collection[str]
) -> tuple[list[tuple[str, str | None]], str, tuple[str, ...]]:
    """The runner's options, the first word that is none, and the server's arguments."""
    options: list[tuple[str, str | None]] = []
    ahead = iter(words)
    for word in ahead:
        name, equals, value = word.partition("=")
        if not word.startswith("-"):
            return options, word, tuple(ahead)
        if name in _NEEDS_PROJECT:
            raise ConfigError(f"`{runner} {name}` can't be sandboxed: install the server, and name its program instead")
        if word != "--":
            options.append((name, value if equals else next(ahead, None) if name in valued else None))
    raise ConfigError(f"`{runner}` is given no package to run")


def _joined(options: Sequence[tuple[str, str | None]], without: Collection[str]) -> tuple[str, ...]:
    return tuple(name if value is None else f"{name}={value}" for name, value in options if name not in without)


def _from_a_registry(packages: Sequence[str]) -> tuple[str, ...]:
    for package in packages:
        if package.startswith((".", "/", "~", "file:")):
            raise ConfigError(
                f"a sandboxed server is installed without your files, so not from {package}: "
                "install it yourself, and name its program instead"
            )
    return tuple(packages)
