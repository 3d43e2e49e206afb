"""One input partition, from its assignment to its revocation, with the transactional producer that is its lock.

Opening a lane fences the last owner and ends its transaction. Only then is the position read. A commit is:

1. begin;
2. send the outputs and the new position;
3. wait for every send, because aiokafka would commit even after the broker had refused one;
4. at most twice a second, send the group's offset, which serves lag and ticks, but never recovery;
5. commit.

If any step fails or is slow, the process exits, since its memory may be ahead of Kafka. The next owner starts from
the last position that was committed, and readers never see the rest.
"""

import asyncio
import functools
import math
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.partitioner import murmur2
from aiokafka.producer.message_accumulator import BatchBuilder
from msgspec.structs import replace

from sealstream.errors import BrokerError, StorageError
from sealstream.kafka.connection import Connection
from sealstream.model.position import Position, decode_position, encode_position, ids_for, lane_name
from sealstream.worker.runtime.clients import Record, aiokafka_options, place_of
from sealstream.worker.runtime.logs import Logs

TRANSACTION_SECONDS = 10

_REST_SECONDS = 0.01  # the broker refuses a transaction until it has finished the last, and a retry costs more
_TURN_SECONDS = 0.002
_OFFSET_SECONDS = 0.5  # the offset costs two round trips of a commit's five
_RECORD_OVERHEAD = 250  # about what Python adds to each record, so that tiny records count too


class Output(NamedTuple):
    """A record to publish. `topic` is a short name, such as "intents"."""

    topic: str
    partition: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes]] = ()


class Stage(Protocol):
    """What a lane's records are for."""

    name: str

    @property
    def is_recovered(self) -> bool: ...

    async def open(self) -> int:
        """Restore, and return the offset to read from."""

    async def run(self) -> None:
        """Take and commit until cancelled."""


class Lane:
    def __init__(
        self, source: TopicPartition, group: str, connection: Connection, logs: Logs, drained: asyncio.Event
    ) -> None:
        self.source = source
        self.connection = connection
        self.logs = logs
        self.topic = source.topic.rpartition(".")[2]
        self.position = Position()
        self.topic_ids: dict[str, str] = {}  # for every position that it commits
        self.has_committed = False  # under this owner or any before
        self.unfetched = 0  # records on the broker beyond those delivered
        self.read_through = 0  # no record before this offset is still to be delivered
        self.is_held_back = False  # until the other input has caught up
        self.buffered_bytes = 0
        self.busy_since: float | None = None
        self.committing = asyncio.Lock()
        self._group = group
        self._name = lane_name(group, source.topic, source.partition)
        self._drained = drained
        self._inbox: list[Record] = []
        self._in_hand = self._in_hand_bytes = self._batches_received = 0
        self._committed_at = self._offset_sent_at = self._turn_ends_at = -math.inf
        self._owes_offset = False
        self._woken = asyncio.Event()
        self._producer = AIOKafkaProducer(
            transactional_id=self._name,
            transaction_timeout_ms=TRANSACTION_SECONDS * 1000,
            retry_backoff_ms=10,
            max_batch_size=512 * 1024,
            **aiokafka_options(connection),
        )

    def __str__(self) -> str:
        return f"{self.source.topic} partition {self.source.partition}"

    @property
    def lag(self) -> int:
        return self.unfetched + len(self._inbox) + self._in_hand

    @property
    def problems(self) -> set[str]:
        """By the names that `status` gives them."""
        has_lost_output = set(self.position.replaced(self.logs.topic_ids)) - {self.topic}
        return {*self.position.lost, *(["output_replaced"] if has_lost_output else [])}

    def beside(self, topic: str) -> TopicPartition:
        """The partition of another topic that has this lane's number."""
        partition = TopicPartition(self.connection.topic(topic), self.source.partition)
        if partition.partition >= self.partition_count(topic):
            raise BrokerError(f"{partition.topic} has fewer partitions than {self.source.topic}")
        return partition

    def partition_count(self, topic: str) -> int:
        return self.logs.partition_count(self.connection.topic(topic))

    def partition_for(self, topic: str, key: bytes) -> int:
        """Where Java's client would put this key."""
        return hash_of(key) % self.partition_count(topic)

    async def open(self, stage: str) -> None:
        """The position keeps the id of an output that was made anew, until a repair has dealt with that."""
        await self._producer.start()
        positions = self.beside("positions")
        record = await self.logs.latest(positions, self._name.encode())
        if record and record.value:
            self.position, self.has_committed = decode_position(record.value, place_of(positions, record)), True
            self._owes_offset = True  # the last owner may have stopped before sending it, and ticks wait for it
            self.wake()
        if "journal" in self.position.replaced(self.logs.topic_ids):
            raise StorageError(
                f"{self.connection.topic('journal')} was made anew, and lacks what the workers had read; "
                "restore a backup, or use a new prefix"
            )
        self.topic_ids = ids_for(stage, self.topic, self.logs.topic_ids) | self.position.topic_ids

    async def close(self) -> None:
        await self._producer.stop()

    def receive(self, number: int, records: list[Record]) -> None:
        if number != self._batches_received:  # offsets have honest gaps, so only a count can show a loss
            raise RuntimeError(f"a batch of {self} was lost on its way to the agent")
        self._batches_received += 1
        self._inbox += records
        self.busy_since = self.busy_since or time.monotonic()
        self.read_through = records[-1].offset + 1
        self.buffered_bytes += sum([len(record.value or b"") for record in records]) + _RECORD_OVERHEAD * len(records)
        self.wake()

    def note_progress(self, batches_fetched: int, position: int, stable_end: int) -> None:
        """Hear where the consumer is. Its position passes transaction markers too."""
        self.unfetched = max(stable_end - position, 0)
        if batches_fetched == self._batches_received and position > self.read_through:
            self.read_through = position
            self.wake()

    def wake(self) -> None:
        """Let `take` return, with no records if none have come."""
        self._woken.set()

    async def take(self, rest_seconds: float = _REST_SECONDS) -> list[Record]:
        """All that has gathered, but no sooner after the last commit than `rest_seconds`, unless there is a backlog.

        Calling it says that the records taken before are done with.
        """
        self.buffered_bytes -= self._in_hand_bytes
        self._in_hand, self._in_hand_bytes, self.busy_since = 0, 0, time.monotonic() if self._inbox else None
        self._drained.set()
        await self._woken.wait()
        rested_at = self._committed_at + (_REST_SECONDS if self.unfetched else rest_seconds)
        if (rest := rested_at - time.monotonic()) > 0:
            await asyncio.sleep(rest)
        self._woken.clear()
        if self._owes_offset and not self._inbox:
            self._owes_offset = False
            await self.commit([], self.position)
        records, self._inbox = self._inbox, []
        self._in_hand, self._in_hand_bytes, self.busy_since = len(records), self.buffered_bytes, time.monotonic()
        return records

    async def give_way(self) -> None:
        """Call it often in long work. A commit needs many turns of the event loop, and times out if those are slow."""
        if time.monotonic() > self._turn_ends_at:
            await asyncio.sleep(0)
            self._turn_ends_at = time.monotonic() + _TURN_SECONDS

    async def commit(self, outputs: Sequence[Output], position: Position) -> None:
        """A position with no outputs can wait: reading those records again would publish nothing."""
        position = replace(position, topic_ids=self.topic_ids)
        is_due = time.monotonic() - self._offset_sent_at >= _OFFSET_SECONDS
        if outputs or is_due:
            async with self.committing, asyncio.timeout(TRANSACTION_SECONDS):  # aiokafka would retry for ever
                await self._transact(outputs, position, with_offset=is_due)
        if is_due:
            self._offset_sent_at = time.monotonic()
        elif not self._owes_offset:
            asyncio.get_running_loop().call_later(_OFFSET_SECONDS, self.wake)
        self.position, self.has_committed = position, True
        self.busy_since, self._owes_offset = time.monotonic(), not is_due

    async def _transact(self, outputs: Sequence[Output], position: Position, *, with_offset: bool) -> None:
        producer = self._producer
        mark = Output("positions", self.source.partition, self._name.encode(), encode_position(position))
        await producer.begin_transaction()
        sends = [
            await producer.send_batch(batch, self.connection.topic(topic), partition=partition)
            for topic, partition, batch in batches_of(producer, [*outputs, mark])
        ]
        for send in sends:
            await send
        if with_offset:
            await producer.send_offsets_to_transaction({self.source: position.offset}, self._group)
        await producer.commit_transaction()
        self._committed_at = time.monotonic()


def batches_of(producer: AIOKafkaProducer, outputs: list[Output]) -> Iterator[tuple[str, int, BatchBuilder]]:
    """Each partition's outputs in order, a batch as soon as it is full. Whole batches spare each record a future."""
    filling: dict[tuple[str, int], BatchBuilder] = {}
    for output in outputs:
        place = output.topic, output.partition
        if place in filling and not _append(filling[place], output):
            yield *place, filling.pop(place)
        if place not in filling:
            filling[place] = producer.create_batch()
            if not _append(filling[place], output):
                raise RuntimeError(f"aiokafka refused the first record of a batch for {output.topic}")
    yield from ((*place, batch) for place, batch in filling.items())


def _append(batch: BatchBuilder, output: Output) -> bool:
    return batch.append(timestamp=None, key=output.key, value=output.value, headers=list(output.headers)) is not None


@functools.lru_cache(maxsize=16_384)  # murmur2 is pure Python; aiokafka's spares the process a second client library
def hash_of(key: bytes) -> int:
    return int(murmur2(key)) & 0x7FFFFFFF
