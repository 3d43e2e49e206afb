"""Reads partitions' logs outside the group's stream: to restore, to fetch originals, and to see how far they reach."""

from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager

from aiokafka import AIOKafkaConsumer, TopicPartition

from sealstream.errors import BrokerError, StorageError
from sealstream.kafka.connection import Connection
from sealstream.kafka.offsets import covering_ranges
from sealstream.kafka.topics_guard import SETTINGS as TOPICS
from sealstream.model.position import TopicIds
from sealstream.worker.runtime.clients import Record, aiokafka_options

METADATA_AGE_MS = 10_000  # how soon a partition added to an input topic is noticed

_POLL_MS = 10
_FIRST_LOOK_BACK = 256


class Logs:
    def __init__(self, connection: Connection, group: str, journal_partitions: int, topic_ids: TopicIds) -> None:
        self.topic_ids = topic_ids  # the supervisor ends the process when one changes
        self._journal = connection.topic("journal")
        self._journal_partitions = journal_partitions
        self._options = aiokafka_options(connection) | {"enable_auto_commit": False, "retry_backoff_ms": 20}
        # The true end: the stable one would hide committed records behind somebody's open transaction.
        self._offsets = AIOKafkaConsumer(
            group_id=group, isolation_level="read_uncommitted", metadata_max_age_ms=METADATA_AGE_MS, **self._options
        )
        self._topics = [connection.topic(name) for name in TOPICS]
        self._spare_readers: defaultdict[str | None, list[AIOKafkaConsumer]] = defaultdict(list)

    async def start(self) -> None:
        await self._offsets.start()
        # A consumer that reads nothing has no public way to keep topics' metadata fresh.
        await self._offsets._client.set_topics(self._topics)

    def partition_count(self, topic: str) -> int:
        numbers = self._offsets.partitions_for_topic(topic)
        if not numbers:
            raise BrokerError(f"the topic {topic} is missing; run `sealstream topics create`")
        if topic == self._journal and len(numbers) > self._journal_partitions:
            raise StorageError(f"{topic} has been given more partitions, which would split runs; use a new prefix")
        return self._journal_partitions if topic == self._journal else len(numbers)

    def partitions(self, *topics: str) -> list[TopicPartition]:
        return [TopicPartition(topic, number) for topic in topics for number in range(self.partition_count(topic))]

    async def starts(self, *partitions: TopicPartition) -> dict[TopicPartition, int]:
        return dict(await self._offsets.beginning_offsets(partitions))

    async def ends(self, *partitions: TopicPartition) -> dict[TopicPartition, int]:
        return dict(await self._offsets.end_offsets(partitions))

    async def stable_ends(self, *partitions: TopicPartition) -> dict[TopicPartition, int]:
        """How far a committed reader can get now."""
        async with self._reader() as reader:
            return dict(await reader.end_offsets(partitions))

    async def extent(self, partition: TopicPartition) -> range:
        return range((await self.starts(partition))[partition], (await self.ends(partition))[partition])

    async def group_offset(self, partition: TopicPartition) -> int | None:
        """It can be stale, or wrongly absent while the coordinator loads, so nothing may resume from it."""
        offset: int | None = await self._offsets.committed(partition)
        return offset

    async def read(self, partition: TopicPartition, offsets: range) -> AsyncGenerator[Record]:
        """The committed records among these offsets. It waits for any transaction there that is still open."""
        if not offsets:
            return
        async with self._reader(partition.topic) as reader:
            reader.assign([partition])
            reader.seek(partition, offsets.start)
            # Only the position shows the end: the last offsets may be transaction markers, which no fetch returns.
            while await reader.position(partition) < offsets.stop:
                for record in (await reader.getmany(timeout_ms=_POLL_MS)).get(partition, ()):
                    if record.offset < offsets.stop:
                        yield record

    async def first(self, partition: TopicPartition, offsets: range, key: bytes | None = None) -> Record | None:
        """The first record among these offsets, or the first with this key."""
        async with aclosing(self.read(partition, offsets)) as records:
            async for record in records:
                if key is None or record.key == key:
                    return record
        return None

    async def latest(self, partition: TopicPartition, key: bytes) -> Record | None:
        """The key's last record. It looks back from the end, so that a log not yet compacted costs little."""
        unread, step = await self.extent(partition), _FIRST_LOOK_BACK
        while unread:
            if found := [record async for record in self.read(partition, unread[-step:]) if record.key == key]:
                return found[-1]
            unread, step = unread[:-step], step * 8
        return None

    async def fetch(self, partition: TopicPartition, offsets: set[int]) -> dict[int, Record]:
        """The records at these offsets, but for those that are gone. A topic that was made anew has others there."""
        if partition.partition >= self.partition_count(partition.topic):
            return {}
        extent = await self.extent(partition)
        return {
            record.offset: record
            for stretch in covering_ranges(filter(extent.__contains__, offsets))
            async for record in self.read(partition, stretch)
            if record.offset in offsets
        }

    @asynccontextmanager
    async def _reader(self, topic: str | None = None) -> AsyncIterator[AIOKafkaConsumer]:
        """A reader keeps to one topic, as each change would cost it a wait for the metadata."""
        spares = self._spare_readers[topic]
        reader = spares.pop() if spares else await self._new_reader()
        try:
            yield reader
        finally:
            reader.pause(*reader.assignment())  # `unsubscribe` would fetch the metadata of the whole cluster
            spares.append(reader)

    async def _new_reader(self) -> AIOKafkaConsumer:
        reader = AIOKafkaConsumer(
            isolation_level="read_committed", auto_offset_reset="none", fetch_max_wait_ms=_POLL_MS, **self._options
        )
        await reader.start()
        return reader
