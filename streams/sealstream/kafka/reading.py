"""Bounded reads of committed records. They join no group and write nothing, so they are safe beside live workers."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import msgspec
from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition
from kafka.admin import OffsetSpec
from kafka.errors import OffsetOutOfRangeError, TopicAuthorizationFailedError, UnsupportedVersionError
from kafka.partitioner import murmur2

from sealstream.errors import BrokerError
from sealstream.kafka.clients import broker_errors, open_admin, open_consumer, retrying
from sealstream.kafka.connection import Connection
from sealstream.kafka.offsets import covering_ranges

# A fetch at the end of a partition waits this long, and blocks the next request on its socket, so it is kept short.
_POLL_MS = 10
_RECORDS_A_POLL = 500  # at most; a short read asks for fewer, since each one that a poll gives is parsed


class Record(msgspec.Struct, frozen=True):
    topic: str
    partition: int
    offset: int
    timestamp_ms: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]

    @property
    def place(self) -> str:
        return f"{self.topic} partition {self.partition} offset {self.offset}"


class Reader:
    """Reads topics by their short names, such as "journal". Reads may be nested or interleaved.

    `patience` is how many seconds a read may go without progress.
    """

    def __init__(self, connection: Connection, patience: float = 30) -> None:
        self._connection = connection
        self._patience = patience
        self._admin: KafkaAdminClient | None = None
        self._consumers: list[KafkaConsumer] = []
        self._idle: dict[str, list[KafkaConsumer]] = {"read_committed": [], "read_uncommitted": []}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for consumer in self._consumers:
            consumer.close()
        if self._admin:
            self._admin.close()

    def has_topic(self, name: str) -> bool:
        return bool(self._ask(name, KafkaConsumer.partitions_for_topic, self._connection.topic(name)))

    def finds_readable(self, name: str) -> bool:
        """As `has_topic`, but a topic that this login may not read is an error. It is cheap enough to ask often."""
        topic = self._connection.topic(name)
        admin = self._admin = self._admin or open_admin(self._connection)
        with broker_errors(f"read {topic}"):
            (found,) = retrying(lambda: admin.describe_topics([topic]), self._patience)
            is_unseen = found["error_code"] == TopicAuthorizationFailedError.errno
            if is_unseen or (found["partitions"] and "READ" not in (found.get("authorized_operations") or ["READ"])):
                raise TopicAuthorizationFailedError(topic)
        return bool(found["partitions"])

    def partition_count(self, name: str) -> int:
        return len(self._partitions(name))

    def start_offsets(self, name: str) -> dict[int, int]:
        """For each partition, the first offset that has not expired."""
        return _by_number(self._ask(name, KafkaConsumer.beginning_offsets, self._partitions(name)))

    def end_offsets(self, name: str, *, committed: bool = True) -> dict[int, int]:
        """For each partition, where its first open transaction starts or, if not `committed`, where its log ends."""
        return _by_number(self._ask(name, KafkaConsumer.end_offsets, self._partitions(name), committed=committed))

    def offsets_at(self, name: str, timestamp_ms: int, ends: dict[int, int] | None = None) -> dict[int, int]:
        """For each partition, the first offset written at or after that time, or else its end, which may be given."""
        partitions, ends = self._partitions(name), ends or self.end_offsets(name)
        found = self._ask(name, KafkaConsumer.offsets_for_times, dict.fromkeys(partitions, max(timestamp_ms, 0)))
        offsets = _by_number({partition: at.offset for partition, at in found.items() if at})
        # A broker searches only the first file that has so late a record, and finds none if that one was deleted.
        for number, start in self.start_offsets(name).items() if len(offsets) < len(ends) else ():
            if number not in offsets and 0 < start < ends[number] and self._may_reach(name, number, timestamp_ms):
                records = self.read(name, number, end=ends[number])
                offsets[number] = next((at.offset for at in records if at.timestamp_ms >= timestamp_ms), ends[number])
        return ends | offsets

    def read(self, name: str, partition: int, start: int | None = None, end: int | None = None) -> Iterator[Record]:
        """The records from `start` up to but without `end`; by default, all that are committed now."""
        source = TopicPartition(self._connection.topic(name), partition)
        if source not in self._partitions(name):
            raise BrokerError(f"{source.topic} has no partition {partition}")
        start = self._ask(name, KafkaConsumer.beginning_offsets, [source])[source] if start is None else start
        end = self._ask(name, KafkaConsumer.end_offsets, [source])[source] if end is None else end
        if start < end:
            with self._consumer(name) as consumer:
                yield from self._poll(consumer, source, start, end)

    def read_all(self, name: str) -> Iterator[Record]:
        """All that is committed now, one partition after another."""
        for partition, end in self.end_offsets(name).items():
            yield from self.read(name, partition, end=end)

    def fetch(self, name: str, partition: int, offsets: Iterable[int]) -> dict[int, Record]:
        """The records at these offsets. One that has expired, was aborted or is not committed yet is left out."""
        held = range(self.start_offsets(name).get(partition, 0), self.end_offsets(name).get(partition, 0))
        wanted = {offset for offset in offsets if offset in held}
        return {
            record.offset: record
            for near in covering_ranges(wanted)
            for record in self.read(name, partition, near.start, near.stop)
            if record.offset in wanted
        }

    def _may_reach(self, name: str, partition: int, timestamp_ms: int) -> bool:
        """Whether the partition's files have a record this late. A broker before Kafka 3.0 cannot tell."""
        source = TopicPartition(self._connection.topic(name), partition)
        admin = self._admin = self._admin or open_admin(self._connection)
        with broker_errors(f"read {source.topic}"), contextlib.suppress(UnsupportedVersionError):
            found = retrying(lambda: admin.list_partition_offsets({source: OffsetSpec.MAX_TIMESTAMP}), self._patience)
            return not 0 <= found[source].timestamp < timestamp_ms
        return True

    def _poll(self, consumer: KafkaConsumer, source: TopicPartition, position: int, end: int) -> Iterator[Record]:
        place = f"{source.topic} partition {source.partition}"
        consumer.assign([source])
        consumer.seek(source, position)
        moved_at = time.monotonic()
        while position < end:
            try:
                batch = consumer.poll(_POLL_MS, min(end - position, _RECORDS_A_POLL)).get(source, ())
            except OffsetOutOfRangeError as error:
                raise BrokerError(f"{place} has no offset {position}: it has expired, or is past the end") from error
            for got in batch:
                if got.offset < end:
                    yield Record(got.topic, got.partition, got.offset, got.timestamp, got.key, got.value, got.headers)
            # The position also passes transaction markers and aborted records, which a poll never returns.
            if (reached := consumer.position(source, _POLL_MS) or 0) > position:
                position, moved_at = reached, time.monotonic()
            elif time.monotonic() - moved_at > self._patience:
                raise BrokerError(
                    f"{place} gave nothing past offset {position} for {self._patience:g} s: "
                    "its broker is away, or a transaction is still open"
                )

    def _partitions(self, name: str) -> list[TopicPartition]:
        topic = self._connection.topic(name)
        numbers = self._ask(name, KafkaConsumer.partitions_for_topic, topic)
        if not numbers:
            self.finds_readable(name)  # a consumer cannot tell a missing topic from one that it may not see
            raise BrokerError(f"the topic {topic} does not exist; run `sealstream topics create`")
        return [TopicPartition(topic, number) for number in sorted(numbers)]

    def _ask(self, name: str, method: Callable[..., Any], argument: object, *, committed: bool = True) -> Any:
        with self._consumer(name, committed=committed) as consumer:
            return retrying(lambda: method(consumer, argument), self._patience)

    @contextlib.contextmanager
    def _consumer(self, name: str, *, committed: bool = True) -> Iterator[KafkaConsumer]:
        """Lend a consumer that no other read is using."""
        isolation = "read_committed" if committed else "read_uncommitted"
        idle = self._idle[isolation]
        consumer = idle.pop() if idle else self._open(isolation)
        try:
            with broker_errors(f"read {self._connection.topic(name)}"):
                yield consumer
        finally:
            idle.append(consumer)

    def _open(self, isolation: str) -> KafkaConsumer:
        consumer = open_consumer(
            self._connection,
            isolation_level=isolation,
            auto_offset_reset="none",
            fetch_max_wait_ms=_POLL_MS,
            retry_backoff_ms=_POLL_MS,  # a new consumer waits this long before it asks for a topic's partitions
        )
        self._consumers.append(consumer)
        return consumer


def _by_number(offsets: dict[TopicPartition, int]) -> dict[int, int]:
    return {source.partition: offset for source, offset in sorted(offsets.items())}


@functools.lru_cache(maxsize=4_096)  # murmur2 is pure Python
def partition_of(key: bytes, count: int) -> int:
    """The partition that Java's client picks for this key, and librdkafka with `partitioner=murmur2_random`."""
    return int(murmur2(key) & 0x7FFFFFFF) % count
