"""Where the secrets are in one text. Texts are UTF-8 here, since that is what RE2 reads."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

import re2

from mcp_warrant.core import strict_json
from mcp_warrant.policy.matching import Regex, RegexSet, compile_regex, utf8

Span: TypeAlias = tuple[int, int]

_VALUES_PER_REGEX = 2000
_REGEX_MEMORY = 64 * 1024 * 1024
# Policies know a private key by its first line, but the secret is the base64 after it, also in a diff or in JSON.
_KEY_HEADER = compile_regex(r"PRIVATE KEY[A-Z ]*-*\z")
_KEY_BODY = compile_regex(r"(?:(?:[\s+-]|\\[nr])*[A-Za-z0-9+/=]{16,})+(?:(?:[\s+-]|\\[nr])+[A-Za-z0-9+/]*=+)?")


class Finder:
    def __init__(self, values: Iterable[str], patterns: Sequence[Regex]) -> None:
        # Sorted, RE2 shares the values' prefixes, and warms up several times faster.
        forms = sorted({form for value in values if value for form in _forms(value)})
        groups = [forms[start : start + _VALUES_PER_REGEX] for start in range(0, len(forms), _VALUES_PER_REGEX)]
        self._known = [_longest_of(group) for group in groups]
        self._patterns = patterns
        self._first_pattern = RegexSet([pattern.pattern for pattern in patterns]).first if patterns else None
        self._shortest = min(map(len, forms), default=0)

    def known(self, text: bytes) -> list[Span]:
        if len(text) < self._shortest:
            return []
        return [match.span() for regex in self._known if regex.search(text) for match in regex.finditer(text)]

    def all(self, text: bytes) -> list[Span]:
        spans = self.known(text)
        if self._first_pattern and (first := self._first_pattern(text)) is not None:
            for pattern in self._patterns[first:]:
                spans += _pattern_spans(pattern, text)
        return spans


def merged(spans: list[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start < joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def _forms(value: str) -> set[bytes]:
    """As it is, and as the common JSON writers put it inside a string."""
    ascii_form = strict_json.dump(value)[1:-1]
    html_safe = ascii_form.translate({ord(char): f"\\u{ord(char):04x}" for char in "<>&"})
    escaped = (ascii_form, ascii_form.replace("/", "\\/"), html_safe)
    return {utf8(value), strict_json.canonical(value)[1:-1], *map(utf8, escaped)}


def _longest_of(forms: list[bytes]) -> Regex:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.longest_match = True
    options.log_errors = False
    options.max_mem = _REGEX_MEMORY
    return re2.compile(b"|".join(map(re2.escape, forms)), options)


def _pattern_spans(pattern: Regex, text: bytes) -> Iterator[Span]:
    for match in pattern.finditer(text):
        start, end = match.span()
        if _KEY_HEADER.search(match[0]) and (body := _KEY_BODY.match(text, end)):
            end = body.end()
        if end > start:
            yield start, end
