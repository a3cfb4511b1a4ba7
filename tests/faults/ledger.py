"""Holds the journal against what the server received and what the client was told."""

import asyncio
from collections import Counter, defaultdict

from mcp_warrant.store.opening import open_store
from mcp_warrant.store.query import Query
from mcp_warrant.store.verification import verify_store


async def _verified_entries(folder):
    async with open_store(folder) as store:
        report = await verify_store(store)
        assert report.ok, report.problem
        return await store.read(lambda journal: list(journal.stream(Query())))


def reconcile(project, succeeded):
    """Each write is a `note` with its own text; `succeeded` are those that returned. Gives each text's outcome."""
    received = Counter(call["arguments"]["text"] for call in project.received())
    texts, endings = {}, defaultdict(list)
    for entry in asyncio.run(_verified_entries(project.state)):
        if entry["event"] == "intent":
            texts[entry["call"]] = entry["arguments"]["text"]
        elif entry["event"] == "outcome":
            endings[entry["call"]].append(entry["outcome"])
    assert all(len(endings[call]) == 1 for call in texts), "an intent has no outcome, or several"
    outcomes = {text: endings[call][0] for call, text in texts.items()}
    assert len(outcomes) == len(texts), "a write was admitted twice"
    assert set(received.values()) <= {1}, "a write was dispatched twice"
    assert received.keys() <= outcomes.keys(), "a write was dispatched without a stored intent"
    assert all(outcomes[text] != "error" for text in received), "a write that was sent is recorded as unsent"
    assert all(text in received for text, outcome in outcomes.items() if outcome == "ok"), "a success never happened"
    assert all(outcomes[text] == "ok" for text in succeeded), "a success is missing from the journal"
    return outcomes
