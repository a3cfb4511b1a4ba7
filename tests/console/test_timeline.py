import pytest

from mcp_warrant.console import chart
from mcp_warrant.console.timeline import read_page
from mcp_warrant.core.journal import Entry, Event, Outcome
from mcp_warrant.core.refusal import Code
from mcp_warrant.store.opening import open_store

pytestmark = pytest.mark.anyio
NOW = 1_800_000_000


@pytest.fixture
async def journal_of():
    async with open_store(None) as store:

        async def read(entries, reader):
            await store.transact(lambda transaction: [transaction.append(entry) for entry in entries])
            return await store.transact(lambda transaction: reader(transaction.journal))

        yield read


def all_rows(journal, text="", event=None):
    pages = [read_page(journal, text, event, None)]
    while pages[-1].older_than:
        pages.append(read_page(journal, text, event, pages[-1].older_than))
    return [row for page in pages for row in page.rows]


async def test_paging_lists_each_of_many_interleaved_calls_once_and_whole(journal_of):
    calls = [f"call-{number}" for number in range(130)]
    entries = [Entry(event=Event.INTENT, time=NOW, call=call) for call in calls]
    entries += [Entry(event=Event.HALT, time=NOW, by="ada")]
    entries += [Entry(event=Event.OUTCOME, time=NOW, call=call, outcome=Outcome.OK) for call in calls]
    *rows, halt = await journal_of(entries, all_rows)
    assert [(row.field("call"), row.status, len(row.entries)) for row in rows] == [(c, "ok", 2) for c in calls[::-1]]
    assert (halt.status, halt.subject) == ("halted", "by ada")


async def test_a_call_that_waits_for_the_operator_counts_as_asked_alone(journal_of):
    entries = [
        Entry(event=Event.INTENT, time=NOW - 90_000, call="yesterday"),
        Entry(event=Event.INTENT, time=NOW - 7200, call="a"),
        Entry(event=Event.QUESTION, time=NOW, call="b"),
        Entry(event=Event.REFUSAL, time=NOW, call="b", code=Code.APPROVAL_REQUIRED),
        Entry(event=Event.REFUSAL, time=NOW, call="c", code=Code.TOOL_DENIED),
    ]
    drawn = await journal_of(entries, lambda journal: chart.read_chart(journal, NOW))
    assert (drawn.step, drawn.capped) == (300, False)
    assert (drawn.bars[-25], drawn.bars[-1]) == ({"allowed": 1}, {"asked": 1, "refused": 1})
    assert drawn.totals.total() == 3
    refused = await journal_of([], lambda journal: all_rows(journal, event=Event.REFUSAL))
    assert [row.field("call") for row in refused] == ["c"]
