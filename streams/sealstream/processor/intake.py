"""The intake: verifies each input record, and appends an excerpt of it to its run's partition of the journal."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable

from aiokafka import ConsumerRecord
from msgspec.structs import replace

from sealstream.errors import InvalidRecord, StorageError
from sealstream.model.codec import decode_atom, decode_entry
from sealstream.model.excerpt import excerpt_atom, excerpt_entry
from sealstream.model.ids import RunId
from sealstream.model.journal import AtomExcerpt, EntryExcerpt, RunEvent, RunEvents, encode_journal
from sealstream.model.position import Position
from sealstream.processor import metrics
from sealstream.processor.lane import Lane, Output
from sealstream.processor.rejecting import rejection
from sealstream.trust.reloading import ReloadingTrust
from sealstream.trust.trust_file import Trust

_PACK_BYTES = 500_000  # of input for one journal record; an excerpt is hardly larger than its original
_RECORDS_A_TURN = 200  # before other lanes' commits get the event loop

_log = logging.getLogger(__name__)

Admit = Callable[[ConsumerRecord, Trust | None], tuple[RunId, AtomExcerpt | EntryExcerpt]]


def admit_atom(record: ConsumerRecord, trust: Trust | None) -> tuple[RunId, AtomExcerpt | EntryExcerpt]:
    atom = decode_atom(record.value or b"")
    atom.verify()
    if trust is not None:
        trust.check(atom)
    return atom.provenance.run, excerpt_atom(atom, record.partition, record.offset, record.serialized_value_size)


def admit_entry(record: ConsumerRecord, _: Trust | None) -> tuple[RunId, AtomExcerpt | EntryExcerpt]:
    entry = decode_entry(record.value or b"")
    return entry.run, excerpt_entry(entry, record.partition, record.offset, record.serialized_value_size)


class Intake:
    is_recovered = True

    def __init__(self, admit: Admit, trust: ReloadingTrust | None, lane: Lane) -> None:
        self._admit = admit
        self._trust = trust
        self._lane = lane

    async def open(self) -> int:
        lane = self._lane
        position, extent = lane.position or Position(), await lane.logs.extent(lane.source)
        if position.offset > extent.stop:
            raise StorageError(
                f"{lane} ends at offset {extent.stop}, but was read up to {position.offset}: the topic was made anew, "
                "or lost records. Move the intake's offsets with `sealstream repair offsets`"
            )
        if position.offset < extent.start:
            await self._report_expired(position, extent.start)
        return max(position.offset, extent.start)

    async def run(self) -> None:
        lane = self._lane
        while True:
            if records := await lane.take():
                await self._pass_on(records)
            elif lane.position and lane.position.offset < lane.read_through:
                # Only markers and aborted records lie between. Left behind, they would pass for lost input one day.
                await lane.commit([], replace(lane.position, offset=lane.read_through))

    async def _pass_on(self, records: list[ConsumerRecord]) -> None:
        lane, admit = self._lane, self._admit
        trust = self._trust.current() if self._trust else None
        packer, rejections, reasons = _Packer(), [], Counter[str]()
        for number, record in enumerate(records, 1):
            try:
                packer.add(*admit(record, trust))
            except InvalidRecord as error:
                rejections.append(rejection(lane, lane.source, record.offset, record, error.reason, str(error)))
                reasons[error.reason] += 1
            if number % _RECORDS_A_TURN == 0:
                await asyncio.sleep(0)
        before = lane.position or Position()
        await lane.commit(
            packer.outputs(lane) + rejections,
            Position(records[-1].offset + 1, 0, before.received + len(records), before.rejected + len(rejections)),
        )
        metrics.RECORDS.labels("intake").inc(len(records))
        for reason, count in reasons.items():
            metrics.REJECTED.labels(reason).inc(count)

    async def _report_expired(self, position: Position, start: int) -> None:
        lane = self._lane
        detail = f"offsets {position.offset} to {start - 1} of {lane} expired before they were read"
        _log.error("%s; what they held must be published again", detail)
        await lane.commit(
            [rejection(lane, lane.source, position.offset, None, "expired", detail)],
            replace(position, offset=start),
        )
        metrics.REJECTED.labels("expired").inc()


class _Packer:
    """Gathers each run's events into as few journal records as their size allows."""

    def __init__(self) -> None:
        self._packs: list[RunEvents] = []
        self._filling: dict[RunId, list[RunEvent]] = {}
        self._room: dict[RunId, int] = {}

    def add(self, run: RunId, event: AtomExcerpt | EntryExcerpt) -> None:
        room = self._room.get(run, 0)
        if room <= 0:
            room = _PACK_BYTES
            self._packs.append(RunEvents(run, []))
            self._filling[run] = self._packs[-1].events
        self._filling[run].append(event)
        self._room[run] = room - event.size

    def outputs(self, lane: Lane) -> list[Output]:
        return [
            Output("journal", lane.partition_for("journal", pack.run.key), pack.run.key, encode_journal(pack))
            for pack in self._packs
        ]
