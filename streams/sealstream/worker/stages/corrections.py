"""Follows the `labels` topic for people's corrections, which the labeller learns from."""

from sealstream.labels.records import CorrectionRecord, label_record_in
from sealstream.worker.runtime.clients import place_of
from sealstream.worker.runtime.logs import Logs


class CorrectionFeed:
    def __init__(self, logs: Logs, topic: str) -> None:
        self._logs = logs
        self._topic = topic
        self._positions: dict[int, int] = {}

    async def read(self) -> list[CorrectionRecord]:
        """Those committed since the last call. Nearly all records are labels, so they are searched before decoding."""
        ends = await self._logs.stable_ends(*self._logs.partitions(self._topic))
        moved = [source for source, end in ends.items() if end != self._positions.get(source.partition, 0)]
        found = []
        for source, oldest in (await self._logs.starts(*moved)).items():
            unread = range(max(self._positions.get(source.partition, 0), oldest), ends[source])
            async for record in self._logs.read(source, unread):
                if record.value and b'"correction"' in record.value:
                    found.append(label_record_in(record.value, place_of(source, record)))
            self._positions[source.partition] = ends[source]
        return [each for each in found if isinstance(each, CorrectionRecord)]
