"""The pages. None of them changes anything."""

import asyncio
import math
import time
from pathlib import PurePath

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response

from mcp_warrant.console.access import LoginNeeded, visitor_of
from mcp_warrant.console.actions import rewind_options, whole_number
from mcp_warrant.console.held import held_changes
from mcp_warrant.console.rendering import place_of, render, wants_json
from mcp_warrant.console.state import Console
from mcp_warrant.console.timeline import search
from mcp_warrant.console.timeline.index import Snapshot
from mcp_warrant.console.timeline.records import DAMAGED, Kind, question_key
from mcp_warrant.core import strict_json
from mcp_warrant.core.errors import WarrantError
from mcp_warrant.core.refusal import Refusal
from mcp_warrant.core.text import excerpt, visible
from mcp_warrant.store.transaction import Transaction

VERIFIED_FOR_SECONDS = 60
MOST_CARDS = 3
"""With more questions than this, they are listed compactly."""


async def approvals(console: Console, request: Request, chosen: str | None = None) -> Response:
    console.cards.forget()
    cards = await console.cards.of(await console.operator.pending())
    return await _page(console, request, "approvals", cards=cards, chosen=chosen, most_cards=MOST_CARDS)


async def question(console: Console, request: Request) -> Response:
    """A question's own link. Once it is closed, that leads to what became of its call."""
    chosen = request.path_params["id"]
    if any(approval.id == chosen for approval in await console.operator.pending()):
        return await approvals(console, request, chosen)
    found = await console.index.read(lambda snapshot: search.find_by_key(snapshot, question_key(ascii(chosen)[1:-1])))
    if found is None:
        raise HTTPException(404, f"There is no question {excerpt(chosen, 40)}.")
    return RedirectResponse(f"{console.access.prefix}/calls/{found.record.position}", 303)


async def live(console: Console, request: Request) -> Response:
    """For the script: the state of the host, and a card for each question that the page lacks or has out of date."""
    known = request.query_params.get("known")
    cards = [] if known is None else await console.cards.of(await console.operator.pending())
    news = [card for card in cards if {card.version, card.approval.id}.isdisjoint(str(known).split())]
    console.verification.freshen(math.inf if console.verification.finished_at else 0)  # Behind a load balancer.
    return await render(
        console, request, "live", cards=news, versions=await _versions(console), **await _status(console)
    )


async def grants(console: Console, request: Request) -> Response:
    versions = await _versions(console)
    return await _page(console, request, "grants", grants=await console.operator.grants(), versions=versions)


async def timeline(console: Console, request: Request) -> Response:
    asked = request.query_params
    wanted, before = search.Search.of(asked), whole_number(asked, "before") if "before" in asked else None
    versions = await _versions(console)

    def read(snapshot: Snapshot) -> dict[str, object]:
        page, chart = search.read_page(snapshot, wanted, before), search.read_chart(snapshot, time.time())
        calls = [call for group in page.groups for call in group.calls]
        values = {"page": page, "chart": chart, "unread": snapshot.unread(), "suggested": search.suggestions(snapshot)}
        return values | {"calls": calls, "kept": _kept(console, calls), "versions": versions}

    values = await console.index.read(read)
    return await _page(console, request, "timeline", search=wanted, before=before, kinds=Kind, **values)


async def call(console: Console, request: Request) -> Response:
    versions, found = await _versions(console), await _call(console, request)
    values = await _changes(console, request, found)
    return await _page(
        console, request, "call", calls=[found], kept=_kept(console, [found]), versions=versions, **values
    )


async def changes(console: Console, request: Request) -> Response:
    """For the script, when a call is opened in the timeline."""
    return await render(console, request, "changes", **await _changes(console, request, await _call(console, request)))


async def rewind(console: Console, request: Request) -> Response:
    """What a rewind would do."""
    found = await _call(console, request)
    asked, plan, obstacle = request.query_params, None, None
    try:
        plan = await console.rewinder.plan(found.record.last_seq, rewind_options(console, asked))
    except WarrantError as error:
        obstacle = _told(error)
    options = {name: asked[name] for name in ("all", "keep") if name in asked}
    return await _page(console, request, "rewind", calls=[found], plan=plan, obstacle=obstacle, options=options)


async def definitions(console: Console, request: Request) -> Response:
    """Each visit asks the servers anew. A page that waits for their answer says `since` when."""
    survey, asked, lock = console.survey, request.query_params, console.config.lock_file
    versions = await _versions(console)
    since = whole_number(asked, "since") / 1000 if "since" in asked else time.time()
    # Beside a newer lock, an older offer would show a review the wrong way round.
    if survey.restarted_at < since or (lock.exists() and survey.restarted_at < lock.stat().st_mtime <= time.time()):
        await survey.restart()
    # Taken together, so that a survey which ends meanwhile is not shown as having found nothing.
    values = {"running": survey.running, "failure": survey.failure, "found_at": survey.started_at, "versions": versions}
    found = survey.result
    held = await asyncio.to_thread(held_changes, console.config.file, found)
    return await _page(console, request, "definitions", found=found, changes=held, since=int(since * 1000), **values)


async def problem(console: Console, request: Request, error: Exception) -> Response:
    """Reads neither the store nor the policy, which may be what failed, and still offers a halt."""
    status, message = 400 if isinstance(error, search.BadSearch) else 409, _told(error)
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    link = None
    if isinstance(error, LoginNeeded) and console.access.login:
        link = "Log in", console.access.login.login_url(place_of(console, request)) + "&again" * error.lacks_role
    if wants_json(request):
        return JSONResponse({"message": visible(message, keep="\n"), "login": link and link[1]}, status)
    if link:
        return await render(console, request, "message", status, title="Log in", message=message, link=link)
    title = "Not done" if request.method == "POST" else "Not shown"
    back = ("Back to the console", console.access.prefix + "/") if visitor_of(request).token else None
    return await render(console, request, "message", status, title=title, message=message, link=back, halts=bool(back))


def _told(error: Exception) -> str:
    """A refusal's advice is meant for a model."""
    told = error.reason if isinstance(error, Refusal) else str(error)
    return told if told.endswith(".") else f"{told}."


async def _call(console: Console, request: Request) -> search.Call:
    seq = whole_number(request.path_params, "seq")
    found = await console.index.read(lambda snapshot: search.find_call(snapshot, seq))
    if found is None:
        raise HTTPException(404, f"The journal holds no call at entry {seq}.")
    return found


def _kept(console: Console, calls: list[search.Call]) -> set[str]:
    """The calls whose changes this machine holds."""
    ended = (call.record.call for call in calls if call.record.ending and call.record.fields.get("tier") != "read")
    return {call for call in ended if call and console.history.holds(call)}


async def _changes(console: Console, request: Request, found: search.Call) -> dict[str, object]:
    """The diffs, or why there are none. With `file`, only those of that file or folder."""
    try:
        diffs = await asyncio.to_thread(console.diffs, found.record.call) if found.record.call else None
    except WarrantError as error:
        return {"diffs": [], "why_none": _told(error)}
    if diffs is None:
        return {"diffs": [], "why_none": "This machine no longer keeps what the call changed."}
    wanted = request.query_params.get("file", "/")
    chosen = [diff for diff in diffs if PurePath(diff.path).is_relative_to(wanted)]
    return {"diffs": chosen, "why_none": "Nothing here was changed."}


async def _page(console: Console, request: Request, name: str, **values: object) -> Response:
    verification, calls = console.verification, values.get("calls")
    damaged = isinstance(calls, list) and any(call.status == DAMAGED for call in calls)
    if not verification.running and (not verification.finished_at or (damaged and _passed(console))):
        await verification.restart()
    verification.freshen(VERIFIED_FOR_SECONDS)
    notice = console.notices.pop(visitor_of(request).actor, None)
    return await render(console, request, name, here=name, notice=notice, **await _status(console), **values)


def _passed(console: Console) -> bool:
    return console.verification.result is not None and console.verification.result.ok


async def _status(console: Console) -> dict[str, object]:
    return {
        "project": console.config.folder.name,
        "pending": [approval.id for approval in await console.operator.pending()],
        "damage": await console.operator.damage_notice(),
        "halted": await console.operator.halted(),
        "verification": console.verification,
    }


async def _versions(console: Console) -> dict[str, str]:
    """By a region's id, a digest of what it shows. A page takes them before it reads, so that it misses no change."""

    def read(transaction: Transaction) -> dict[str, list[object]]:
        now = time.time()
        return {
            "calls": [transaction.journal.span().stop, *(each.id for each in transaction.pending_approvals(now))],
            "grants": [grant.id for grant in transaction.grants(now)],
        }

    shown = await console.store.transact(read) | {"definitions": list(map(str, console.config_stamps().values()))}
    return {region: strict_json.digest(state)[:16] for region, state in shown.items()}
