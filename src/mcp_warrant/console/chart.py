"""How many calls were allowed, asked about and refused of late."""

from collections import Counter
from dataclasses import dataclass

from mcp_warrant.console.timeline import awaits_operator
from mcp_warrant.core.journal import Event
from mcp_warrant.store.journal import Journal
from mcp_warrant.store.query import Query

KINDS = {Event.INTENT: "allowed", Event.QUESTION: "asked", Event.REFUSAL: "refused"}
BARS = 48
MOST_ENTRIES = 5000
_STEPS = (60, 300, 900, 1800)


@dataclass(frozen=True)
class Chart:
    start: float
    step: int
    """Seconds to a bar."""
    bars: list[Counter[str]]
    capped: bool
    """Only the newest MOST_ENTRIES entries were counted, and there are more from this time."""

    @property
    def totals(self) -> Counter[str]:
        return sum(self.bars, Counter())

    @property
    def tallest(self) -> int:
        return max(1, *(bar.total() for bar in self.bars))


def read_chart(journal: Journal, now: float) -> Chart:
    """The last day, or as much less of it as holds the calls."""
    entries = journal.entries(Query(newest_first=True, limit=MOST_ENTRIES))
    counted = [entry for entry in entries if entry["event"] in KINDS and not awaits_operator(entry)]
    age = max((now - entry["time"] for entry in counted if now - entry["time"] < BARS * _STEPS[-1]), default=0)
    step = next((step for step in _STEPS if age < (BARS - 1) * step), _STEPS[-1])
    start = (now // step - BARS + 1) * step
    bars: list[Counter[str]] = [Counter() for _ in range(BARS)]
    for entry in counted:
        if entry["time"] >= start:
            bars[min(BARS - 1, int((entry["time"] - start) // step))][KINDS[entry["event"]]] += 1
    return Chart(start, step, bars, len(entries) == MOST_ENTRIES and entries[-1]["time"] >= start)
