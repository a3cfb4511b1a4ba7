"""Many RE2 expressions matched in one pass, in time linear in the text."""

import unicodedata
from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeAlias

import re2

Regex: TypeAlias = Any
"""A compiled RE2 expression; the package has no type hints."""

_SET_MEMORY = 64 * 1024 * 1024
_LONGEST_NAME = 512
_LONG_TEXT = 32 * 1024
_FEW = 12


def _options() -> Any:
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    return options


def compile_regex(expression: str) -> Regex:
    try:
        return re2.compile(expression, _options())
    except re2.error as error:
        raise ValueError(error.args[0].decode(errors="replace")) from None


def quoted(text: str) -> str:
    return "".join(char if char.isalnum() else f"\\x{{{ord(char):x}}}" for char in text)


def nfc(name: str) -> str:
    """Normalising takes quadratic time on a run of marks, so text longer than any real name is left alone."""
    return unicodedata.normalize("NFC", name) if len(name) <= _LONGEST_NAME else name


def utf8(text: str) -> bytes:
    """RE2 reads an encoded lone surrogate as one character, so it can't hide what follows it."""
    return text.encode("utf-8", "surrogatepass")


class RegexSet:
    """Says which of its expressions is the first, in their order, to occur in a text."""

    def __init__(self, expressions: Sequence[str]) -> None:
        self._expressions = expressions
        options = _options()
        options.max_mem = _SET_MEMORY
        combined = re2.Set.SearchSet(options)
        try:
            # A set that runs out of memory answers "nothing matched". This last entry matches every text, so that
            # an empty answer can only mean failure.
            for expression in (*expressions, r"\A"):
                combined.Add(expression)
            combined.Compile()
            self._match = combined.Match
        except re2.error:
            self._match = lambda text: None

    def first(self, text: bytes) -> int | None:
        if len(text) > _LONG_TEXT and self._skips_ahead:
            return self._first_singly(text)
        found: list[int] | None = self._match(text)
        if not found:
            return self._first_singly(text)
        return min(found) if len(found) > 1 else None

    def _first_singly(self, text: bytes) -> int | None:
        """A single expression that runs out of memory falls back to a slower engine, which is still linear."""
        return next((index for index, regex in enumerate(self._singles) if regex.search(text)), None)

    @cached_property
    def _singles(self) -> list[Regex]:
        return [compile_regex(expression) for expression in self._expressions]

    @cached_property
    def _skips_ahead(self) -> bool:
        """A set reads every byte, but a single expression jumps to its literal start, which is far quicker."""
        return len(self._expressions) <= _FEW and all(map(_starts_with_literal, self._singles))


def _starts_with_literal(regex: Regex) -> bool:
    try:
        lowest, highest = regex.possiblematchrange(8)
    except re2.error:
        return False
    return len(lowest) >= 2 and lowest[:2] == highest[:2] and r"\b" not in regex.pattern
