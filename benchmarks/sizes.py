"""How much each benchmark does."""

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
    files: int
    tools: tuple[int, ...]
    rules: tuple[int, ...]
    characters: tuple[int, ...]
    entries: tuple[int, ...]
    contacts: tuple[int, ...]


FULL = Sizes(
    fastmcp=True,
    rounds=9,
    slow_rounds=3,
    calls=200,
    files=50_000,
    tools=(500, 5000),
    rules=(100, 1000),
    characters=(1_000_000, 10_000_000),
    entries=(100_000, 1_000_000),
    contacts=(12_000, 120_000),
)
# One size where each size costs processes.
QUICK = Sizes(
    fastmcp=False,
    rounds=1,
    slow_rounds=1,
    calls=3,
    files=20,
    tools=(5,),
    rules=(5, 50),
    characters=(1000, 10_000),
    entries=(20,),
    contacts=(60,),
)
