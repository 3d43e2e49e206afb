"""The intake: verifies each input record, and appends an excerpt of it to its run's partition of the journal."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec import Raw, Struct
from msgspec.structs import replace

from sealstream.errors import BrokerError, InvalidRecord, StorageError
from sealstream.model.codec import decode_atom
from sealstream.model.excerpt import excerpt_atom
from sealstream.model.ids import RunId
from sealstream.model.journal import encode_run_events
from sealstream.model.position import Position, ids_for
from sealstream.trust.entry_signatures import SignatureChecker, covers, digests_in, signature_in
from sealstream.trust.key_tables import KeyTables
from sealstream.trust.trust_file import ReloadingTrust, Trust
from sealstream.worker.runtime import metrics
from sealstream.worker.runtime.clients import Record
from sealstream.worker.runtime.lane import Lane, Output
from sealstream.worker.stages.cuts import (
    AtomCut,
    cut_atom,
    cut_entry,
    ending_for,
    native_atom_cuts,
    native_entry_cuts,
    with_ending,
)
from sealstream.worker.stages.rejecting import rejection

PACK_BYTES = 500_000

_tables = KeyTables()  # one for all lanes, since the same keys sign on every partition
_signatures = SignatureChecker(_tables.are_signed)


class Refusal(NamedTuple):
    record: Record
    reason: str
    detail: str


class _Signed(Struct, frozen=True, gc=False):
    """Which entries a trusted signature covers, and how their events end."""

    digests: bytes
    ending: bytes


class Admission:
    """What the records of one partition come to in one transaction: each run's events, and the refusals."""

    def __init__(self, partition: int, trust: Trust | None) -> None:
        self.refused: list[Refusal] = []
        self._partition = partition
        self._trust = trust
        self._events: defaultdict[tuple[str, str], list[Raw]] = defaultdict(list)
        self._may_own = False
        self._signed: dict[bytes | None, _Signed] = {}  # by header

    def add_atoms(self, records: list[Record]) -> None:
        cuts = native_atom_cuts(records, self._partition)
        cuts = [cut or self._cut_atom(record) for record, cut in zip(records, cuts, strict=True)]
        verdicts = iter(_tables.are_signed([claim for cut in cuts if cut for claim in cut.claims]))
        for record, cut in zip(records, cuts, strict=True):
            if cut and next(verdicts) & next(verdicts) and (self._trust is None or _is_granted(cut, self._trust)):
                self._events[cut.run].append(cut.event)
            else:
                self._refuse_atom(record)

    def add_entries(self, records: list[Record], *, must_be_signed: bool = False, may_own: bool = True) -> None:
        """Without a trust file anyone could sign for any name, so signatures are then not looked at."""
        trust, cuts = self._trust, native_entry_cuts(records, self._partition)
        headers = [signature_in(record.headers) for record in records] if trust else [None] * len(records)
        _signatures.check(headers)
        for record, cut, header in zip(records, cuts, headers, strict=True):
            try:
                cut = cut or cut_entry(record, self._partition)
                if trust is not None:
                    value, signed = record.value or b"", self._signed.get(header)
                    if signed is None or not covers(signed.digests, value):
                        signed = self._check_signer(trust, value, header, must_be_signed, may_own)
                    if signed:
                        cut.event = with_ending(cut.event, signed.ending)
            except InvalidRecord as error:
                self._refuse(record, error)
            else:
                self._events[cut.run].append(cut.event)

    def packs(self) -> Iterator[tuple[bytes, bytes]]:
        """The keys and values of journal records: one for each run, unless that would be too large."""
        for names, events in self._events.items():
            run = RunId(*names)
            for value in _encoded(run, events, self._may_own):
                yield run.key, value

    def _refuse(self, record: Record, error: InvalidRecord) -> None:
        """The error itself is let go: its traceback would hold the whole batch in a cycle."""
        self.refused.append(Refusal(record, error.reason, str(error)))

    def _check_signer(
        self, trust: Trust, value: bytes, header: bytes | None, must_be_signed: bool, may_own: bool
    ) -> _Signed | None:
        """None if the entry counts as unsigned. Otherwise the answer is kept for the signature's other entries."""
        signer = trust.signer_of(_signatures.author_by(value, header), is_required=must_be_signed)
        if not signer or not header:
            return None
        self._may_own |= may_own
        signed = self._signed[header] = _Signed(digests_in(header), ending_for(signer, may_own))
        return signed

    def _cut_atom(self, record: Record) -> AtomCut | None:
        try:
            return cut_atom(record, self._partition)
        except InvalidRecord:
            return None

    def _refuse_atom(self, record: Record) -> None:
        """Make each check again, alone, to name the first that fails."""
        try:
            atom = decode_atom(record.value or b"")
            atom.verify()
            if self._trust is not None:
                self._trust.check(atom)
            excerpt_atom(atom)
        except InvalidRecord as error:
            self._refuse(record, error)
        else:
            raise RuntimeError(f"atom {atom.id} failed a check in its batch, but passes alone")


def _is_granted(cut: AtomCut, trust: Trust) -> bool:
    (_, principal_key, _), (_, persona_key, _) = cut.claims
    return trust.allows("principal", cut.principal, principal_key) and trust.allows("persona", cut.persona, persona_key)


def _encoded(run: RunId, events: list[Raw], may_own: bool) -> list[bytes]:
    value, half = encode_run_events(run, events, may_own=may_own), len(events) // 2
    if len(value) <= PACK_BYTES or not half:
        return [value]
    return _encoded(run, events[:half], may_own) + _encoded(run, events[half:], may_own)


_REST_SECONDS = 0.04  # more commits would keep the broker so busy that intents came later, not sooner
_RECORDS_AT_ONCE = 100  # enough to share the cost of a native call

_log = logging.getLogger(__name__)

Admit = Callable[[Admission, list[Record]], None]


class Intake:
    name = "intake"
    is_recovered = True

    def __init__(self, admit: Admit, trust: ReloadingTrust | None, lane: Lane) -> None:
        self._admit = admit
        self._trust = trust
        self._lane = lane

    async def open(self) -> int:
        lane = self._lane
        is_known = lane.position.topic_ids.get(lane.topic) == lane.logs.topic_ids.get(lane.topic)
        if lane.has_committed and not is_known and await asyncio.to_thread(_is_replaced, lane):
            await self._start_again()
        position, extent = lane.position, await lane.logs.extent(lane.source)
        if position.offset > extent.stop:
            raise StorageError(
                f"{lane} ends at offset {extent.stop}, but was read up to {position.offset}: the topic has lost "
                "records. Move the intake's offsets with `sealstream repair offsets`"
            )
        if position.offset < extent.start:
            await self._report_expired(position, extent.start)
        return max(position.offset, extent.start)

    async def run(self) -> None:
        lane = self._lane
        while True:
            if records := await lane.take(_REST_SECONDS):
                await self._pass_on(records)
            elif lane.has_committed and lane.position.offset < lane.read_through:
                # Only markers and aborted records lie between. Left behind, they would pass for lost input one day.
                await lane.commit([], replace(lane.position, offset=lane.read_through))

    async def _pass_on(self, records: list[Record]) -> None:
        lane = self._lane
        admission = Admission(lane.source.partition, self._trust.current() if self._trust else None)
        for start in range(0, len(records), _RECORDS_AT_ONCE):
            self._admit(admission, records[start : start + _RECORDS_AT_ONCE])
            await lane.give_way()
        before, refused = lane.position, sorted(admission.refused, key=lambda each: each.record.offset)
        await lane.commit(
            [Output("journal", lane.partition_for("journal", key), key, value) for key, value in admission.packs()]
            + [rejection(lane, lane.source, each.record.offset, *each) for each in refused],
            replace(
                before,
                offset=records[-1].offset + 1,
                received=before.received + len(records),
                rejected=before.rejected + len(refused),
            ),
        )
        metrics.RECORDS.labels("intake").inc(len(records))
        for each in refused:
            metrics.REJECTED.labels(each.reason).inc()

    async def _start_again(self) -> None:
        lane, position = self._lane, self._lane.position
        _log.error(
            "%s was made anew, and is read from its start; publish again what the old one held from offset %d",
            *(lane, position.offset),
        )
        lane.topic_ids = ids_for(self.name, lane.topic, lane.logs.topic_ids)
        await lane.commit([], replace(position, offset=0, lost={"input_replaced": position.offset} | position.lost))

    async def _report_expired(self, position: Position, start: int) -> None:
        lane = self._lane
        detail = f"offsets {position.offset} to {start - 1} of {lane} expired before they were read"
        _log.error("%s; what they held must be published again", detail)
        await lane.commit(
            [rejection(lane, lane.source, position.offset, None, "expired", detail)],
            replace(position, offset=start, lost={"input_expired": position.offset} | position.lost),
        )
        metrics.REJECTED.labels("expired").inc()


def _is_replaced(lane: Lane) -> bool:
    from sealstream.kafka.identity import replaced_topics, topic_ids  # most starts do without this client library
    from sealstream.kafka.lanes import LaneId
    from sealstream.kafka.reading import Reader

    if (current := topic_ids(lane.connection)) != lane.logs.topic_ids:  # another worker may have seen that first
        raise BrokerError("a topic has been made anew since the process started")
    with Reader(lane.connection) as reader:
        own = LaneId("intake", lane.topic, lane.source.partition)
        return lane.topic in replaced_topics(reader, own, lane.position, current)
