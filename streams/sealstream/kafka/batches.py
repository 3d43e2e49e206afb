"""Gives kafka-python's producer whole batches. Its own `send` costs several times as much, in checks and futures.

The library has no public way in for a batch, so this puts one where `send` would have. The producer's thread then
numbers it, sends it, repeats it and splits it as it does any other.
"""

import functools
import time
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from kafka import KafkaProducer, TopicPartition
from kafka.errors import KafkaTimeoutError
from kafka.producer.future import FutureRecordMetadata
from kafka.producer.producer_batch import ProducerBatch
from kafka.record.memory_records import MemoryRecordsBuilder


class Outgoing(Protocol):
    @property
    def key(self) -> bytes: ...

    @property
    def value(self) -> bytes: ...

    @property
    def headers(self) -> Sequence[tuple[str, bytes]]: ...


class WholeBatch(ProducerBatch):  # type: ignore[misc]
    """A batch with one answer for all of its records."""

    def __init__(self, target: TopicPartition, config: dict[str, Any]) -> None:
        records = MemoryRecordsBuilder(config["message_version"], config["compression_attrs"], config["batch_size"])
        super().__init__(target, records)
        del self._record_futures

    @functools.cached_property
    def _record_futures(self) -> list[FutureRecordMetadata]:
        """The library asks for these only to split a batch that the topic finds too large."""
        return [FutureRecordMetadata(self.produce_future, at, *[None] * 5) for at in range(self.record_count)]

    def try_append(self, *_: object, **__: object) -> None:
        """A later `send` starts a batch of its own."""

    def offsets(self, timeout: float) -> Sequence[int]:
        """Wait for the broker, and give each record's offset. Raise `KafkaError` if one was not written."""
        if not self.produce_future.wait(timeout):
            raise KafkaTimeoutError(f"Timeout after waiting for {timeout} secs.")
        if not self.produce_future.is_done:  # it was split
            return [answer.get(timeout).offset for answer in self._record_futures]
        first, _, error_of = self.produce_future.value
        if error_of:
            raise error_of(0)
        # A broker that takes a batch for a repeat may not say where it is.
        return range(first, first + self.record_count) if first >= 0 else [-1] * self.record_count


def queue_batches(producer: KafkaProducer, target: TopicPartition, records: Iterable[Outgoing]) -> list[WholeBatch]:
    """Queue the records for one partition, in order. The producer must not be transactional."""
    queue, now_ms = producer._accumulator, int(time.time() * 1000)
    batches: list[WholeBatch] = []
    for record in records:
        while not batches or not batches[-1].records.append(now_ms, record.key, record.value, record.headers):
            batches.append(WholeBatch(target, queue.config))  # an empty one takes a record of any size
    with queue._tp_lock(target):
        for batch in batches:
            queue._incomplete.add(batch)
            queue._batches[target].append(batch)
    producer._sender.wakeup()
    return batches
