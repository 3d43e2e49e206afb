"""Reads the two input topics in step. If one ran ahead in a backlog, its records would wait in the fold's memory."""

from collections.abc import Collection, Sequence

from aiokafka import TopicPartition

from sealstream.processor.fetching import Record


class Pacer:
    """Goes by the records' timestamps. A wrong clock can only change the order of reading, which no intent shows."""

    def __init__(self, paced_topics: Collection[str]) -> None:
        self._paced_topics = paced_topics
        self._last_batches: dict[TopicPartition, tuple[int, int]] = {}

    def note(self, source: TopicPartition, records: Sequence[Record]) -> None:
        if source.topic in self._paced_topics:
            self._last_batches[source] = min(records[0].timestamp, records[-1].timestamp), records[-1].timestamp

    def held_back(self, behind: Collection[TopicPartition]) -> set[TopicPartition]:
        """Of the partitions with more to read, those that are a whole batch ahead of the slowest."""
        batches = {source: times for source, times in self._last_batches.items() if source in behind}
        slowest = min((last for _, last in batches.values()), default=0)
        return {source for source, (first, _) in batches.items() if first > slowest}
