"""The intake: verifies each input record, and appends an excerpt of it to its run's partition of the journal."""

import asyncio
import logging
from collections.abc import Callable

from msgspec.structs import replace

from sealstream.errors import StorageError
from sealstream.model.position import Position
from sealstream.processor import metrics
from sealstream.processor.admitting import Admission
from sealstream.processor.fetching import Record
from sealstream.processor.lane import Lane, Output
from sealstream.processor.rejecting import rejection
from sealstream.trust.reloading import ReloadingTrust

_RECORDS_A_TURN = 200  # before other lanes' commits get the event loop

_log = logging.getLogger(__name__)

Admit = Callable[[Admission, list[Record]], None]


class Intake:
    is_recovered = True

    def __init__(self, admit: Admit, trust: ReloadingTrust | None, lane: Lane) -> None:
        self._admit = admit
        self._trust = trust
        self._lane = lane

    async def open(self) -> int:
        lane = self._lane
        position, extent = lane.position, await lane.logs.extent(lane.source)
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
            elif lane.has_committed and lane.position.offset < lane.read_through:
                # Only markers and aborted records lie between. Left behind, they would pass for lost input one day.
                await lane.commit([], replace(lane.position, offset=lane.read_through))

    async def _pass_on(self, records: list[Record]) -> None:
        lane = self._lane
        admission = Admission(lane.source.partition, self._trust.current() if self._trust else None)
        for start in range(0, len(records), _RECORDS_A_TURN):
            if start:
                await asyncio.sleep(0)
            self._admit(admission, records[start : start + _RECORDS_A_TURN])
        before, refused = lane.position, sorted(admission.refused, key=lambda each: each.record.offset)
        await lane.commit(
            [Output("journal", lane.partition_for("journal", key), key, value) for key, value in admission.packs()]
            + [rejection(lane, lane.source, each.record.offset, *each) for each in refused],
            Position(records[-1].offset + 1, 0, before.received + len(records), before.rejected + len(refused)),
        )
        metrics.RECORDS.labels("intake").inc(len(records))
        for each in refused:
            metrics.REJECTED.labels(each.reason).inc()

    async def _report_expired(self, position: Position, start: int) -> None:
        lane = self._lane
        detail = f"offsets {position.offset} to {start - 1} of {lane} expired before they were read"
        _log.error("%s; what they held must be published again", detail)
        await lane.commit(
            [rejection(lane, lane.source, position.offset, None, "expired", detail)],
            replace(position, offset=start),
        )
        metrics.REJECTED.labels("expired").inc()
