"""Writes in transactions, for the operator's commands that must take effect once or not at all."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from kafka import KafkaProducer, OffsetAndMetadata, TopicPartition

from sealstream.kafka.clients import broker_errors, open_producer
from sealstream.kafka.connection import Connection

_RECORDS_A_FLUSH = 500  # the producer's buffer has no limit of its own


class Write(NamedTuple):
    """`topic` is a full name."""

    topic: str
    partition: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes]] = ()
    timestamp_ms: int | None = None


class Writer:
    def __init__(self, producer: KafkaProducer) -> None:
        self._producer = producer

    def commit(self, writes: Iterable[Write], group: str = "", offsets: Mapping[TopicPartition, int] = {}) -> None:
        producer, sends = self._producer, []
        producer.begin_transaction()
        try:
            for topic, partition, key, value, headers, timestamp_ms in writes:
                sends.append(producer.send(topic, value, key, list(headers), partition, timestamp_ms))
                if len(sends) % _RECORDS_A_FLUSH == 0:
                    producer.flush()
            for send in sends:
                send.get()
            if offsets:
                marks = {source: OffsetAndMetadata(offset, "", -1) for source, offset in offsets.items()}
                producer.send_offsets_to_transaction(marks, group)
        except BaseException:
            with contextlib.suppress(Exception):  # an open transaction would block readers until its timeout
                producer.abort_transaction()
            raise
        producer.commit_transaction()


@contextlib.contextmanager
def sole_writer(connection: Connection, transactional_id: str, timeout_seconds: int = 30) -> Iterator[Writer]:
    """Fences whoever had this id and ends their transaction, so that what they wrote can no longer change."""
    options = {"transaction_timeout_ms": timeout_seconds * 1000, "max_request_size": 4_000_000, "linger_ms": 5}
    with (
        broker_errors(f"write as {transactional_id}"),
        open_producer(connection, transactional_id=transactional_id, retry_backoff_ms=20, **options) as producer,
    ):
        producer.init_transactions()
        yield Writer(producer)
