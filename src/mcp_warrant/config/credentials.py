"""Which of the values that a config hands to servers and to the store are secrets."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from urllib.parse import unquote

from mcp_warrant.config.model import Server
from mcp_warrant.config.variables import UnsetVariable, expand, names_in

_SECRET_NAME = re.compile(
    r"token|secret|passw|passphrase|credential|cookie|authorization|apikey|(?<![a-z])(key|pat|pass|pwd|auth)(?![a-z])",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"://[^:/@\s]*:([^/@\s]+)@")
_SCHEME_AND_TOKEN = re.compile(r"(?:bearer|basic|token) +(\S+)", re.IGNORECASE)


def names_a_secret(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def secrets_of(server: Server) -> Iterator[str]:
    for name, text in (*server.env.items(), *server.headers.items()):
        # A value that was kept out of the file is taken for a secret, whatever it is called.
        yield from secrets_in(text, whole=names_a_secret(name), variables=True)
    for flag, text in _flags_and_values(server.args):
        yield from secrets_in(text, whole=names_a_secret(flag))
    yield from secrets_in(server.url or "")
    if server.oauth and server.oauth.client_secret:
        yield from secrets_in(server.oauth.client_secret, whole=True)


def masked(texts: Iterable[str], *servers: Server) -> list[str]:
    """The texts as they may be printed."""
    secrets = sorted({secret for server in servers for secret in secrets_of(server)}, key=len, reverse=True)
    pattern = re.compile("|".join(map(re.escape, secrets)))
    return [pattern.sub("***", text) if secrets else text for text in texts]


def secrets_in(text: str, *, whole: bool = False, variables: bool = False) -> list[str]:
    """The secret parts of one configured value. A server whose variable is unset is handed nothing."""
    found = [os.environ.get(name, "") for name in names_in(text) if variables or names_a_secret(name)]
    with suppress(UnsetVariable):
        value = expand(text)
        found += [value] if whole else []
        found += [*_SCHEME_AND_TOKEN.findall(value), *_url_secrets(value)]
    return [secret for secret in found if secret and not _is_a_place(secret)]


def _is_a_place(value: str) -> bool:
    """Scrubbing a folder's name would spoil every result that mentions it."""
    return os.path.isabs(value) and os.path.exists(value)


def _url_secrets(value: str) -> Iterable[str]:
    parameters = (pair.partition("=") for pair in value.partition("?")[2].split("&"))
    encoded = [*_URL_PASSWORD.findall(value), *(text for name, _, text in parameters if names_a_secret(name))]
    return {*encoded, *map(unquote, encoded)}


def _flags_and_values(args: Sequence[str]) -> Iterator[tuple[str, str]]:
    for before, word in zip(("", *args), args, strict=False):
        name, equals, value = word.partition("=")
        if equals and re.fullmatch(r"[\w-]+", name):
            yield name, value
        if not word.startswith("-"):
            yield (before if before.startswith("-") and "=" not in before else ""), word
