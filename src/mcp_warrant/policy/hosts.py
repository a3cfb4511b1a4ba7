"""Egress targets and entries, reduced to hosts: by the specification's steps, or as a URL parser reads them."""

import ipaddress
import re
from collections.abc import Sequence

import ada_url

from mcp_warrant.policy.matching import RegexSet, nfc, quoted, utf8

_LONGEST_HOST = 1024
# Most targets hold a name that is already in normal form. Every repeat is bounded, so matching takes bounded time.
_PLAIN_NAME = re.compile(r"(?:https?://)?((?:[a-z0-9-]{1,63}\.){1,8}[a-z]{1,63})(?:/|\Z)")
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]{0,63}://")
_AUTHORITY = re.compile(r"[^/\\?#]*")
_PORT = re.compile(r":[0-9]+\Z")
_IPV6 = re.compile(r"\[[0-9A-Fa-f:.]+\]")
_NAME = re.compile(r"[0-9a-z_.-]+")
_OCTET = "(?:25[0-5]|2[0-4][0-9]|[01]?[0-9]?[0-9])"
_IPV4 = re.compile(rf"(?:{_OCTET}\.){{3}}{_OCTET}")
_PATTERN_TOKEN = re.compile(r"\*\*|.", re.DOTALL)


def is_address(host: str) -> bool:
    return host[-1] == "]" or (host[-1].isdigit() and _IPV4.fullmatch(host) is not None)


def _host_and_port(after_scheme: str) -> str:
    authority = _AUTHORITY.match(after_scheme)
    return authority[0].rpartition("@")[2] if authority else ""


def spec_host(target: str) -> str | None:
    if (plain := _PLAIN_NAME.match(target)) and target.find("://", plain.end(1)) < 0:
        return plain[1]
    before, scheme, after = target.strip().partition("://")
    host = _host_and_port(after if scheme else before)
    if address := _IPV6.match(host):
        return address[0].lower()
    host = spec_pattern(_PORT.sub("", host)) if len(host) <= _LONGEST_HOST and host == host.strip() else ""
    return host if _NAME.fullmatch(host) and "" not in host.split(".") else None


def spec_pattern(entry: str) -> str:
    labels = (nfc(label.lower()) for label in entry.strip().removesuffix(".").split("."))
    return ".".join(label if label.isascii() else "xn--" + label.encode("punycode").decode() for label in labels)


def parsed_host(target: str) -> str | None:
    """Every spelling of one address, such as 127.1 and [::ffff:7f00:1], gives the same host. Wildcards pass."""
    if plain := _PLAIN_NAME.match(target):
        return plain[1]
    target = target.strip()
    scheme = _SCHEME.match(target)
    host = _host_and_port(target[scheme.end() :] if scheme else target)
    if host.count(":") > 1 and not host.startswith("["):
        host = f"[{host}]"
    if not 0 < len(host) <= _LONGEST_HOST or host.endswith(":"):
        return None
    try:
        host = ada_url.URL(f"http://{host}/").hostname.removesuffix(".")
    except ValueError:
        return None
    if host.startswith("["):
        mapped = ipaddress.IPv6Address(host[1:-1]).ipv4_mapped
        return str(mapped) if mapped else host
    return None if "" in host.split(".") else host


class HostSet:
    """`*` stands for part of one label, `**` for one or more labels, and neither for part of an IP address."""

    def __init__(self, patterns: Sequence[str | None]) -> None:
        """Takes normalised patterns; None holds the place of an entry that names no host."""
        listed = [(index, pattern) for index, pattern in enumerate(patterns) if pattern]
        self.exact = {pattern: index for index, pattern in reversed(listed) if "*" not in pattern}
        self._wild = [index for index, pattern in listed if "*" in pattern]
        self._first_wild = RegexSet([_expression(pattern) for _, pattern in listed if "*" in pattern], whole=True).first

    def find(self, host: str) -> int | None:
        """The position of an entry that matches."""
        index = self.exact.get(host)
        if index is not None or not self._wild or is_address(host):
            return index
        index = self._first_wild(utf8(host))
        return None if index is None else self._wild[index]


def _expression(pattern: str) -> str:
    wildcards = {"**": ".+", "*": "[^.]+"}
    return "".join(wildcards.get(token) or quoted(token) for token in _PATTERN_TOKEN.findall(pattern))
