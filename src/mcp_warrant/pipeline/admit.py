"""The one transaction that lets a call happen, and the warrants that it spends. The only caller of `mint`."""

import secrets
from dataclasses import replace

from mcp_warrant.approvals.questions import Consent
from mcp_warrant.call_log import CallLog
from mcp_warrant.core.call import Call
from mcp_warrant.core.fingerprint import Fingerprint, fingerprint, warrant_hash
from mcp_warrant.core.journal import Event
from mcp_warrant.core.records import Approval, WarrantState
from mcp_warrant.core.refusal import Code, Refusal
from mcp_warrant.core.warrant import NONCE_BYTES, Warrant, mint, mismatch, require_live
from mcp_warrant.pipeline.judge import Judged, Parts
from mcp_warrant.pipeline.ports import Admitted
from mcp_warrant.store.transaction import Transaction


class Moved(Exception):
    """Something that the decision read has changed, so the call has to be judged again."""


class Admission:
    def __init__(self, parts: Parts) -> None:
        self._store, self._conversations = parts.store, parts.conversations
        self._key, self._ttl = parts.store.warrant_key, parts.settings.warrant_ttl

    async def propose(self, call: Call, log: CallLog) -> Warrant:
        def work(transaction: Transaction) -> Warrant:
            transaction.require_running()
            warrant = self._mint(transaction, call, log.clock(), WarrantState.LIVE)
            transaction.append(replace(log.full(Event.PROPOSAL), warrant=fingerprint(warrant.text)))
            return warrant

        return await self._store.transact(work, durable=True)

    async def examine(self, presented: str, call: Call, log: CallLog) -> None:
        """So that nobody is asked about a call whose warrant is bad."""

        def work(transaction: Transaction) -> Refusal | None:
            transaction.require_running()
            return self._mismatch(transaction, presented, call, log.clock())

        if refusal := await self._store.transact(work):
            raise refusal

    async def admit(self, judged: Judged, presented: str | None, consent: Consent | None, log: CallLog) -> Admitted:
        """Halt, counters, warrant, yes and intent: all of them, or none. A write's are on disk when this returns."""
        call, ruling, stored = judged.call, judged.ruling, judged.stored
        intent = log.full(Event.INTENT, unasked=ruling.unasked)
        if consent:
            intent.approval, intent.channel = consent.source.id, consent.channel
        overlooked = ruling.overlooked and log.refusal(ruling.overlooked.refusal(), Event.WOULD_REFUSE)
        mark_conversation = self._conversations.marking(judged.context, untrusted=not call.tool.trusted)

        def work(transaction: Transaction) -> Fingerprint | None:
            now = log.clock()
            transaction.require_running()
            if stored.counters and not stored.count_call(transaction, judged.state, ruling.writes, now):
                raise Moved("other calls were counted")
            if stored.account and not stored.account.spend(transaction, judged.state, ruling.findings, now):
                raise Moved("the posture changed")
            if mark_conversation:
                mark_conversation(transaction)
            if overlooked:
                transaction.append(overlooked)
            spent = self._spend(transaction, presented, call, now) if ruling.writes else None
            if consent:
                consent.use(transaction, now)
            if spent:
                intent.warrant = spent
                transaction.open_intent(intent, call.repeat_key)
            else:
                transaction.append(intent)
            return spent

        log.warrant = await self._store.transact(work, durable=ruling.writes or consent is not None)
        approved = consent is not None and isinstance(consent.source, Approval)
        if mark_conversation and not call.tool.trusted:
            self._conversations.note_marked(judged.context, intent.time)
        posture, state = judged.rules.policy.posture, judged.state.posture
        offline = posture.refusal(state, "egress") if posture and state else None
        return Admitted(call, log.id, judged.facts, approved, ruling.writes, offline)

    def _mint(self, transaction: Transaction, call: Call, now: float, state: WarrantState) -> Warrant:
        warrant = mint(self._key, call, secrets.token_bytes(NONCE_BYTES), now, self._ttl, state)
        transaction.add_warrant(warrant.record)
        return warrant

    def _spend(self, transaction: Transaction, presented: str | None, call: Call, now: float) -> Fingerprint:
        if presented is None:  # An inline warrant never leaves this transaction, so it is stored as spent.
            return fingerprint(self._mint(transaction, call, now, WarrantState.SPENT).text)
        if refusal := self._mismatch(transaction, presented, call, now):
            raise refusal
        if not transaction.end_warrant(warrant_hash(presented), WarrantState.SPENT):
            raise Refusal(Code.WARRANT_SPENT, "another request has just used the warrant")
        return fingerprint(presented)

    def _mismatch(self, transaction: Transaction, text: str, call: Call, now: float) -> Refusal | None:
        """It is returned and not raised, since raising would roll the burn back."""
        record = transaction.warrant(warrant_hash(text))
        overdue = record is not None and now >= record.expires_at
        live = require_live(record, now, transaction.approvals_about(call.key) if overdue else ())
        if refusal := mismatch(self._key, text, live, call):
            transaction.end_warrant(live.hash, WarrantState.BURNED)
        return refusal
