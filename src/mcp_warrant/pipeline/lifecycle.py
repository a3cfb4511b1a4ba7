"""The life of every request: `begin`, then `finish` or `abandon`. An error in any step refuses it."""

import asyncio
import logging
import os
from collections.abc import Collection
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from mcp_warrant.approvals.questions import Consent, Questions
from mcp_warrant.approvals.subject import subject_of
from mcp_warrant.call_log import CallLog
from mcp_warrant.core.effects import WRITING_KINDS
from mcp_warrant.core.errors import UnknownTool, UpstreamError
from mcp_warrant.core.journal import NEVER_REPORTED, Outcome
from mcp_warrant.core.refusal import Code, Refusal
from mcp_warrant.core.strict_json import JsonObject
from mcp_warrant.core.warrant import Warrant
from mcp_warrant.decision.facts import Facts
from mcp_warrant.effects.files import written_files
from mcp_warrant.effects.preview import preview
from mcp_warrant.pipeline import record
from mcp_warrant.pipeline.admit import Admission, Moved
from mcp_warrant.pipeline.judge import Judge, Judged, Parts
from mcp_warrant.pipeline.ports import (
    Admitted,
    CallContext,
    Catalog,
    Dispatch,
    GatherFloor,
    NeedsApproval,
    Refused,
    Request,
)
from mcp_warrant.pipeline.recording import Recording
from mcp_warrant.pipeline.screening import screen
from mcp_warrant.pipeline.snapshot import Snapshot
from mcp_warrant.policy.active import Rules
from mcp_warrant.secrecy.scrubber import Scrubber
from mcp_warrant.system.filenames import real_path
from mcp_warrant.system.path_locks import Hold
from mcp_warrant.system.tasks import Tasks

logger = logging.getLogger(__name__)

_ATTEMPTS = 5
_NOTHING_KNOWN = Scrubber(())
_enclosing: ContextVar[tuple[Hold, ...]] = ContextVar("enclosing", default=())
"""The locks of the calls whose handlers are making this one."""


@dataclass
class _Call:
    """What a request holds, from its arrival to its outcome."""

    log: CallLog
    hold: Hold | None = None
    recording: Recording | None = None
    judged: Judged | None = None
    approved: bool = False
    lease: asyncio.TimerHandle | None = None


class Lifecycle:
    def __init__(self, parts: Parts, catalog: Catalog, gather_floor: GatherFloor | None = None) -> None:
        self.parts, self._judge = parts, Judge(parts, catalog, gather_floor)
        self._store, self._limits = parts.store, parts.settings.limits
        self._questions = Questions(parts.store, parts.settings, parts.notify)
        self._admission = Admission(parts)
        self._admitted: dict[str, _Call] = {}
        self._beginning = 0
        self._tasks = Tasks()

    def new_log(self, context: CallContext) -> CallLog:
        return CallLog(context.principal, _NOTHING_KNOWN, self.parts.clock, context.conversation)

    async def run(self, request: Request, context: CallContext, dispatch: Dispatch) -> JsonObject:
        """A whole call, for a front that sends it itself. Raises as `begin` and `finish` do, and the `Refusal`."""
        admitted = await self.begin_asking(request, context)
        if isinstance(admitted, Refused):
            raise admitted.refusal
        hold = self._admitted[admitted.id].hold
        token = _enclosing.set((*_enclosing.get(), *filter(None, [hold])))
        outcome: JsonObject | BaseException
        try:
            outcome = await dispatch(admitted)  # Once, and never again. The floor lies beneath it.
        except BaseException as failure:
            outcome = failure
        _enclosing.reset(token)
        return await self.finish(admitted.id, outcome)

    async def begin_asking(self, request: Request, context: CallContext) -> Refused | Admitted:
        """`begin`, with any question put to the client. Anything may change meanwhile, so the call begins again."""
        log = self.new_log(context)
        while isinstance(begun := await self.begin(request, context, log), NeedsApproval):
            assert context.ask is not None
            context = replace(context, ask=None, reply=await self._questions.put_to_client(begun, context.ask))
        return begun

    async def begin(
        self, request: Request, context: CallContext, log: CallLog | None = None
    ) -> Refused | NeedsApproval | Admitted:
        """Raises only `UnknownTool`. An admitted call holds its locks until `finish` or `abandon`."""
        log = log or self.new_log(context)
        self._beginning += 1
        try:
            if self._beginning + len(self._admitted) > (limit := self._limits.calls_in_flight):
                log.tool = request.name
                raise Refusal(Code.RATE_LIMITED, f"{limit} calls are already in flight", rule="limits.calls_in_flight")
            for _ in range(_ATTEMPTS):
                call = _Call(log)
                try:
                    return await self._attempt(request, context, call)
                except Moved as moved:
                    refusal = Refusal(Code.STALE, f"{moved} while the call was being admitted")
                finally:
                    if log.id not in self._admitted:
                        await self._release(call)
            raise refusal
        except Exception as error:
            return await self.refuse(log, error)
        finally:
            self._beginning -= 1

    async def _attempt(self, request: Request, context: CallContext, call: _Call) -> NeedsApproval | Admitted:
        log = call.log
        snapshot, rules = await self._judge.freeze(request, context, log)  # 1. Resolve, 2. freeze.
        facts = await self._lock_and_gather(snapshot, rules, call)  # 3. Lock, 4. gather.
        judged = call.judged = await self._judge.decide(snapshot, facts, rules, context, log)  # 5. Decide.
        await self._judge.require_allowed(judged, log.clock())
        await self._require_warrant(judged, request.warrant, log)  # 6. In two steps, examine the warrant.
        consent = await self._consent(judged, context, log)  # 7. Get a yes, if one is needed.
        if isinstance(consent, NeedsApproval):
            return consent
        call.recording = Recording(self.parts, judged, log)
        await call.recording.start()  # 8. Keep what an undo needs.
        if judged.ruling.writes and (facts.changes or consent):
            await asyncio.to_thread(self._require_unchanged, judged, consent)
        if not self._judge.require_current(request, judged):
            raise Moved("the policy changed")
        admitted = await self._admission.admit(judged, request.warrant, consent, log)  # 9. Admit.
        self._admitted[admitted.id], call.approved = call, admitted.approved
        if context.lease is not None:
            expire = partial(self._abandon_later, admitted.id)
            call.lease = asyncio.get_running_loop().call_later(context.lease, expire)
        return admitted

    async def finish(self, call_id: str, outcome: JsonObject | BaseException) -> JsonObject:
        """Step 10: seal the undo copy, scrub, record and unlock. A failure is raised, in the form to pass on."""
        call = self._admitted.pop(call_id, None)
        if call is None or call.judged is None or call.recording is None:
            raise Refusal(Code.OUTCOME_UNKNOWN, "the call's end came after it was given up")
        log, writes = call.log, call.judged.ruling.writes
        entry, unheard = None, Outcome.UNKNOWN if writes else Outcome.ERROR
        try:
            await call.recording.finish()
            if isinstance(outcome, dict | UpstreamError):
                log.scrubber = await self.scrubber()  # The call may have written a secret, and returned it.
            entry, outcome = record.ending(outcome, call.judged.call.tool, writes, log)
            if call.judged.rules.screens_results:
                entry, outcome = await screen(self._store, call.judged, entry, outcome)
            record.remember(self.parts.conversations, call.judged, call.approved, outcome, entry)
        except Exception as error:
            outcome = record.as_refusal(error, log, Code.OUTCOME_UNKNOWN if writes else Code.UPSTREAM_UNAVAILABLE)
            entry = log.outcome((entry and entry.outcome) or unheard, outcome)
        finally:
            try:
                await record.record_outcome(self._store, call.recording.entry(entry or log.outcome(unheard)), writes)
            finally:
                await self._release(call)
        if isinstance(outcome, BaseException):
            raise outcome
        return call.recording.result(outcome)

    async def abandon(self, call_id: str) -> None:
        """For a call whose end will never be heard of. A write's outcome is then unknown."""
        with suppress(Refusal):
            await self.finish(call_id, Refusal(Code.OUTCOME_UNKNOWN, NEVER_REPORTED))

    async def __aenter__(self) -> Self:
        self._tasks.start(self.scrubber())  # The project is searched while the front starts.
        return self

    async def __aexit__(self, *_: object) -> None:
        for call_id in [call_id for call_id, call in self._admitted.items() if call.lease]:
            await self.abandon(call_id)
        await self._tasks.wait()

    async def judge(self, request: Request, context: CallContext, log: CallLog) -> Judged:
        """Steps 1, 2, 4 and 5: the ruling, with nothing locked, recorded or sent."""
        snapshot, rules = await self._judge.freeze(request, context, log)
        return await self._judge.decide(snapshot, await self._judge.gather(snapshot, rules, log), rules, context, log)

    async def propose(self, request: Request, context: CallContext, log: CallLog) -> tuple[Warrant, Judged]:
        judged = await self.judge(request, context, log)
        await self._judge.require_allowed(judged, log.clock())
        if not (judged.call.tool.writes or judged.ruling.writes):
            reason = f"{judged.call.tool.listed_as} only reads"
            raise Refusal(Code.INVALID_ARGUMENTS, reason, next_step="Call it directly; it needs no warrant.")
        return await self._admission.propose(judged.call, log), judged

    async def refuse(self, log: CallLog, error: Exception) -> Refused:
        """Journal why a request ends before its admission. `UnknownTool` is raised again, as a protocol error."""
        unknown = isinstance(error, UnknownTool)
        refusal = Refusal(Code.TOOL_DENIED, "there is no such tool", rule="unknown_tool")
        refusal = refusal if unknown else record.as_refusal(error, log)
        try:
            log.scrubber = await self.scrubber()
        except Exception:
            logger.exception("Call %s is journaled without its text, which can't be scrubbed", log.id)
            log.tool, log.arguments, log.findings = None, None, ()
            refusal = Refusal(
                refusal.code, "its reason can't be scrubbed", rule=refusal.rule, next_step=refusal.next_step
            )
        refusal = await record.record_refusal(self._store, log, refusal)
        if unknown:
            raise error
        return Refused(refusal.scrubbed(log.scrubber.text))

    async def scrubber(self) -> Scrubber:
        return await self.parts.scrubber()

    async def _lock_and_gather(self, snapshot: Snapshot, rules: Rules, call: _Call) -> Facts:
        """Facts are gathered under the lock, so a call that queued is judged by what it finds afterwards."""
        named = (each for each in snapshot.effects if each.kind in WRITING_KINDS and not each.effect.within)
        wanted = {os.path.normpath(effect.target) for effect in named}
        for _ in range(_ATTEMPTS):
            if wanted:
                call.hold = await self._lock(wanted)
            facts = await self._judge.gather(snapshot, rules, call.log)
            if facts.locks <= wanted:
                return facts
            wanted |= facts.locks  # A link leads elsewhere.
            await self._release(call)
        raise Moved("a link changed")

    async def _lock(self, paths: Collection[str]) -> Hold:
        try:
            return await self.parts.locks.acquire(paths, self._limits.lock_seconds, _enclosing.get())
        except TimeoutError:
            reason = "another call is still writing the same files"
            raise Refusal(Code.RATE_LIMITED, reason, rule="limits.lock_seconds") from None

    async def _require_warrant(self, judged: Judged, presented: str | None, log: CallLog) -> None:
        if presented is not None:
            await self._admission.examine(presented, judged.call, log)
        elif judged.ruling.writes and self.parts.settings.two_step:
            raise Refusal(Code.WARRANT_REQUIRED, f"{judged.call.tool.listed_as} is a write, and needs a warrant")

    async def _consent(self, judged: Judged, context: CallContext, log: CallLog) -> Consent | NeedsApproval | None:
        # An answer is always heard: a no stands even if the call has meanwhile stopped needing a yes.
        if not (judged.ruling.reasons or context.reply):
            return None
        about = judged.call, judged.snapshot.effects, judged.facts, judged.ruling
        earlier = self.parts.conversations.results(context)
        subject = await asyncio.to_thread(subject_of, *about, earlier, self._limits, log)
        settled = await self._questions.settle(subject, context, log)
        if isinstance(settled, Refusal):
            raise settled
        return settled

    def _require_unchanged(self, judged: Judged, consent: Consent | None) -> None:
        """Copying takes time, so the files are compared afterwards with what was judged and shown."""
        effects, facts = judged.snapshot.effects, judged.facts
        written = [effect.target for effect in written_files(effects)]
        if set(map(real_path, written)) != facts.locks or (not facts.overwrites and any(map(os.path.lexists, written))):
            raise Moved("a file changed")
        if consent and consent.basis and consent.basis != preview(judged.call, effects, self._limits).basis:
            raise Moved("a file changed")

    async def _release(self, call: _Call) -> None:
        hold, call.hold = call.hold, None
        try:
            if call.lease:
                call.lease.cancel()
            if call.recording:
                await call.recording.close()
        finally:
            if hold:
                self.parts.locks.release(hold)

    def _abandon_later(self, call_id: str) -> None:
        self._tasks.start(self.abandon(call_id))
