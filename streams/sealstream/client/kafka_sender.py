"""Sends encoded records straight to Kafka."""

import threading
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

from kafka import TopicPartition
from kafka.errors import KafkaError
from kafka.partitioner import Partitioner
from kafka.producer.future import FutureRecordMetadata

from sealstream.client.batch import Encoded, Written
from sealstream.errors import BrokerError
from sealstream.kafka.batches import WholeBatch, queue_batches
from sealstream.kafka.clients import broker_errors, close_producer, open_admin, open_producer, retrying
from sealstream.kafka.connection import Connection
from sealstream.kafka.reading import partition_of
from sealstream.model import limits

# kafka-python's buffer has no bound, so a sender that outruns the broker is made to wait here.
_UNACKNOWLEDGED_BYTES = 8_000_000
_BATCH_BYTES = 256_000
_LINGER_MS = 20


class _ByKey(Partitioner):  # type: ignore[misc]
    """The library's own choice of partition, but a run's key is hashed once and not for each of its records."""

    def partition(self, topic: str, key: bytes, _key: bytes, _value: bytes, _bytes: bytes, cluster: Any) -> int:
        return partition_of(key, len(cluster.partitions_for_topic(topic)))


class KafkaSender:
    """After one failed delivery every call raises, so that no record is written behind a missing one."""

    def __init__(self, connection: Connection, timeout: float) -> None:
        self.topic_ids = input_topic_ids(connection)
        self._connection = connection
        self._timeout = timeout
        self._lock = threading.Lock()
        self._unacknowledged: deque[tuple[FutureRecordMetadata, str, int]] = deque()
        self._unacknowledged_bytes = 0
        self.failure: BrokerError | None = None
        self._client = open_producer(
            connection,
            enable_idempotence=True,
            compression_type="zstd",  # the library's gzip has only its slowest level
            partitioner=_ByKey(),
            batch_size=_BATCH_BYTES,
            linger_ms=_LINGER_MS,
            max_request_size=2 * limits.RECORD_BYTES,
            max_block_ms=int(timeout * 1000),
            delivery_timeout_ms=int(timeout * 1000),
            request_timeout_ms=int(timeout * 500),
        )

    def send(self, records: Sequence[Encoded]) -> None:
        with self._lock:
            self._collect(leaving=_UNACKNOWLEDGED_BYTES)
            for record in records:
                self._unacknowledged.append((self._queue(record), record.topic, len(record.value)))
                self._unacknowledged_bytes += len(record.value)

    def deliver(self, records: Sequence[Encoded]) -> None:
        """Send the records, and wait for these alone. Other threads go on sending meanwhile."""
        if self.failure:
            raise BrokerError(str(self.failure))
        for answer, topic in [(self._queue(record), record.topic) for record in records]:
            self._wait(answer, topic)

    def write(self, records: Sequence[Encoded]) -> Written:
        """As `send` and `flush`, but cheaper for many records. Return where each one is."""
        self.flush()
        queued: list[tuple[str, int, list[Encoded], list[WholeBatch]]] = []
        for (topic, partition), share in self._by_partition(records).items():
            target = TopicPartition(self._connection.topic(topic), partition)
            queued.append((topic, partition, share, queue_batches(self._client, target, share)))
        return {
            (topic, partition): dict(zip(self._offsets(batches, topic), share, strict=True))
            for topic, partition, share, batches in queued
        }

    def flush(self) -> None:
        with self._lock:
            self._collect(leaving=0)

    def close(self) -> None:
        try:
            self.flush()
        finally:
            close_producer(self._client, seconds=1)

    def _by_partition(self, records: Sequence[Encoded]) -> dict[tuple[str, int], list[Encoded]]:
        counts = {topic: self._partition_count(topic) for topic in dict.fromkeys(record.topic for record in records)}
        shares = defaultdict(list)
        for record in records:
            shares[record.topic, partition_of(record.key, counts[record.topic])].append(record)
        return shares

    def _partition_count(self, topic: str) -> int:
        try:
            return len(self._client.partitions_for(self._connection.topic(topic)))
        except KafkaError as error:
            raise self._fail(topic, error) from error

    def _offsets(self, batches: list[WholeBatch], topic: str) -> list[int]:
        try:
            return [offset for batch in batches for offset in batch.offsets(self._timeout)]
        except KafkaError as error:
            raise self._fail(topic, error) from error

    def _queue(self, record: Encoded) -> FutureRecordMetadata:
        try:
            topic = self._connection.topic(record.topic)
            return self._client.send(topic, record.value, record.key, headers=list(record.headers))
        except KafkaError as error:
            raise self._fail(record.topic, error) from error

    def _wait(self, answer: FutureRecordMetadata, topic: str) -> None:
        try:
            answer.get(self._timeout)
        except KafkaError as error:
            raise self._fail(topic, error) from error

    def _collect(self, leaving: int) -> None:
        """Take the broker's answers, oldest first. Wait until at most `leaving` bytes are unanswered."""
        if self.failure:
            raise BrokerError(str(self.failure))
        while self._unacknowledged:
            answer, topic, size = self._unacknowledged[0]
            if not answer.is_done and self._unacknowledged_bytes <= leaving:
                return
            self._wait(answer, topic)
            self._unacknowledged.popleft()
            self._unacknowledged_bytes -= size

    def _fail(self, topic: str, error: KafkaError) -> BrokerError:
        self.failure = BrokerError(f"cannot deliver to {self._connection.topic(topic)}: {error}")
        return self.failure


def input_topic_ids(connection: Connection) -> tuple[str, ...]:
    """Kafka's ids for the input topics. A topic that is deleted and made again gets a new one."""
    with open_admin(connection) as admin, broker_errors("find the input topics"):
        topics = retrying(lambda: admin.describe_topics([connection.topic("atoms"), connection.topic("tool-calls")]))
    for topic in topics:
        if not topic["partitions"]:
            raise BrokerError(
                f"Kafka at {connection.bootstrap_servers} has no topic {topic['name']} that this login may use; "
                "run `sealstream topics create`"
            )
    return tuple(sorted(f"{topic['name']}:{topic.get('topic_id')}" for topic in topics))
