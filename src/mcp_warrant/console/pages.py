"""The pages. None of them changes anything."""

import asyncio
import time

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from mcp_warrant.console import chart
from mcp_warrant.console.actions import whole_number
from mcp_warrant.console.held import held_changes
from mcp_warrant.console.rendering import templates
from mcp_warrant.console.state import Console
from mcp_warrant.console.timeline import read_page

_EVENT_OF_KIND = {kind: event for event, kind in chart.KINDS.items()}


async def approvals(console: Console, request: Request) -> Response:
    return await _page(console, request, "approvals")


async def new_approvals(console: Console, request: Request) -> Response:
    """For the script: what is open, and a card for each question that the page does not have."""
    values = await _shared(console, request)
    known = request.query_params.get("known")
    return _html("live", known=None if known is None else known.split(), **values)


async def grants(console: Console, request: Request) -> Response:
    return await _page(console, request, "grants", grants=await console.operator.grants())


async def timeline(console: Console, request: Request) -> Response:
    asked = request.query_params
    text, kind = asked.get("q", "").strip(), asked.get("kind", "")
    event, start = _EVENT_OF_KIND.get(kind), whole_number(asked, "before") if "before" in asked else None
    page, counts = await console.store.read(
        lambda journal: (read_page(journal, text, event, start), chart.read_chart(journal, time.time()))
    )
    undoable = {row.outcome_seq for row in page.rows if row.outcome_seq and console.shelf.holds(row.field("call"))}
    search = {"q": text, "kind": kind if event else ""}
    values = {"page": page, "chart": counts, "kinds": list(_EVENT_OF_KIND), "search": search, "before": start}
    return await _page(console, request, "timeline", undoable=undoable, **values)


async def definitions(console: Console, request: Request) -> Response:
    survey = console.survey
    await survey.freshen()
    # Taken together, so that a survey which ends meanwhile is not shown as having found nothing.
    running, found = survey.running, survey.result
    changes = await asyncio.to_thread(held_changes, console.config.file, found)
    values = {"running": running, "found": found, "found_at": survey.finished_at, "changes": changes}
    return await _page(console, request, "definitions", **values)


async def problem(console: Console, request: Request, error: Exception) -> Response:
    """Reads neither the store nor the policy, which may be what failed, and still offers a halt."""
    status, message = (error.status_code, error.detail) if isinstance(error, HTTPException) else (409, str(error))
    values = {"message": message, "token": console.access.form_token, "actor": console.actor(request)}
    return HTMLResponse(templates.get_template("problem.html").render(values), status)


async def _page(console: Console, request: Request, name: str, **values: object) -> Response:
    await console.verification.freshen()
    values |= await _shared(console, request)
    notice, console.notice = console.notice, None
    return _html(name, here=name, notice=notice, verification=console.verification, **values)


async def _shared(console: Console, request: Request) -> dict[str, object]:
    return {
        "project": console.config.folder.name,
        "pending": await console.operator.pending(),
        "halted": await console.operator.halted(),
        "token": console.access.form_token,
        "actor": console.actor(request),
        "has_login": console.login is not None,
    }


def _html(name: str, **values: object) -> Response:
    return HTMLResponse(templates.get_template(f"{name}.html").render(values))
