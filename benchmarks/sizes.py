"""How much each benchmark does. A scaling benchmark also runs at ten times its size."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sizes:
    fastmcp: bool
    rounds: int
    """How often the contenders take turns."""
    slow_rounds: int
    """The same, where one turn takes seconds."""
    calls: int
    """In one turn."""
    tools: int
    rules: int
    characters: int
    entries: int
    files: int
    contacts: int


FULL = Sizes(
    fastmcp=True,
    rounds=9,
    slow_rounds=3,
    calls=200,
    tools=500,
    rules=100,
    characters=1_000_000,
    entries=100_000,
    files=50_000,
    contacts=120_000,
)
QUICK = Sizes(
    fastmcp=False,
    rounds=1,
    slow_rounds=1,
    calls=5,
    tools=2,
    rules=5,
    characters=5000,
    entries=20,
    files=50,
    contacts=200,
)
