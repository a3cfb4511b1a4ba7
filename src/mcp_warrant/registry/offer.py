"""What a running server says that it has."""

from collections.abc import Sequence
from dataclasses import dataclass

from mcp_warrant.core.strict_json import Json


@dataclass(frozen=True)
class Offer:
    instructions: str | None
    tools: Sequence[Json]
    """As they arrived, so any of them may be malformed."""
