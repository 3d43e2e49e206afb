"""The Faust app. Faust keeps the group and hands each agent whole batches; the lanes keep the offsets.

Faust's own exactly-once mode and its Tables repeat output after a crash, so neither is used. Its transport is bent by
overriding two private names, `_new_consumer_thread` and `_create_worker_consumer`.
"""

import asyncio
import contextlib
import logging
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from typing import Any, NamedTuple, cast

import faust
import uvloop
from aiokafka import AIOKafkaConsumer, TopicPartition
from faust.app.base import BootStrategy
from faust.tables import TableManager
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, ConsumerMessage

from sealstream.kafka.topics_guard import INPUTS
from sealstream.worker.runtime.clients import Record, aiokafka_options
from sealstream.worker.runtime.lane import Lane
from sealstream.worker.runtime.logs import METADATA_AGE_MS
from sealstream.worker.runtime.runner import BUFFER_BYTES, Assignment, Runner
from sealstream.worker.runtime.sharing import ByCost, Pacer

_SESSION_MS = 6_000  # the least that a broker allows by default; a killed worker's partitions wait this long
_FETCH_WAIT_MS = 250
_PARTITION_FETCH_BYTES = 2_000_000  # in a backlog, each fetch of a partition costs a transaction
_LEAVE_SECONDS = 1.5

# Faust's services log under the name of their module, which for the classes below would pass for ours.
_FAUST_LOG = logging.getLogger("faust")

Fetched = dict[TopicPartition, list[Record]]
Progress = dict[TopicPartition, tuple[int, int]]  # the consumer's position, and the partition's stable end


class _Batch(NamedTuple):
    lane: Lane
    number: int
    records: list[Record]


class _GroupThread(driver.AIOKafkaConsumerThread):
    logger = _FAUST_LOG

    def _create_worker_consumer(self, transport: driver.Transport) -> AIOKafkaConsumer:
        app = cast(App, transport.app)
        runner = app.runner
        return AIOKafkaConsumer(
            group_id=runner.group,
            partition_assignment_strategy=[app.assignor_by_cost],
            isolation_level="read_committed",
            enable_auto_commit=False,
            auto_offset_reset="none",  # input that has expired is reported when its lane opens, never skipped here
            session_timeout_ms=_SESSION_MS,
            heartbeat_interval_ms=500,
            retry_backoff_ms=20,  # also the pause before joining again, when a rebalance restarts
            rebalance_timeout_ms=30_000,
            max_poll_interval_ms=2**31 - 1,  # a spare process never polls, and stalls have a check of their own
            metadata_max_age_ms=METADATA_AGE_MS,
            fetch_max_wait_ms=_FETCH_WAIT_MS,
            fetch_max_bytes=BUFFER_BYTES,
            max_partition_fetch_bytes=_PARTITION_FETCH_BYTES,
            **aiokafka_options(runner.connection),
        )

    async def fetch(self, sources: Iterable[TopicPartition]) -> tuple[Fetched, Progress]:
        """Faust's own fetch would miss fatal group errors."""
        result: tuple[Fetched, Progress] = await self.call_thread(self._fetch, sources)
        return result

    def leave(self) -> None:
        asyncio.run_coroutine_threadsafe(self._ensure_consumer().stop(), self.thread_loop).result(_LEAVE_SECONDS)

    async def _fetch(self, sources: Iterable[TopicPartition]) -> tuple[Fetched, Progress]:
        consumer = self._ensure_consumer()
        if consumer.paused():
            await asyncio.sleep(cast(App, self.app).gather_seconds)
            consumer.resume(*consumer.paused())
        fetched = await consumer.getmany(*sources, timeout_ms=1000)
        # A rebalance in mid-fetch can bring a partition that the group has no offset for. `position` would then wait
        # for a seek, which comes only after this fetch.
        async with asyncio.timeout(0):
            progress = {
                source: (await consumer.position(source), consumer.last_stable_offset(source) or 0)
                for source in consumer.assignment()
            }
        if fetched and all(position >= end for position, end in progress.values()):
            consumer.pause(*progress)  # or aiokafka would at once fetch whatever few records come next
        return fetched, progress


class _BatchConsumer(driver.Consumer):
    logger = _FAUST_LOG
    _reading: Assignment | None = None

    def _new_consumer_thread(self) -> _GroupThread:
        """It reads all input, so it too gets the faster event loop."""
        self.group_thread = _GroupThread(self, loop=self.loop, thread_loop=uvloop.new_event_loop(), beacon=self.beacon)
        return self.group_thread

    async def perform_seek(self) -> None:
        """Only `getmany` seeks, so that no fetch is in flight across a seek."""

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, ConsumerMessage]]:
        runner = cast(App, self.app).runner
        assignment = await runner.wait_for_room()
        if not self.flow_active:
            await self.can_resume_flow.wait()
            return
        fetched: Fetched = {}
        with runner.or_exit("fetch"):
            try:
                fetched = await self._fetch(runner, assignment)
            except Exception:
                if assignment is runner.assignment and self.flow_active:  # or else a rebalance came in mid-fetch
                    raise
        for source, records in fetched.items():
            if assignment is not runner.assignment:
                return
            batch = _Batch(assignment.lanes[source], self._batches[source], records)
            self._batches[source] += 1
            yield TP(*source), self._message(source, batch)

    async def _fetch(self, runner: Runner, assignment: Assignment) -> Fetched:
        lanes = assignment.lanes
        if assignment is not self._reading:
            await self.seek_wait(cast(dict[TP, int], assignment.starts))
            self._reading = assignment
            self._batches: Counter[TopicPartition] = Counter()
            self._pacer = Pacer([runner.connection.topic(name) for name in INPUTS])
        wanted = lanes.keys() - self._pacer.held_back({source for source, lane in lanes.items() if lane.unfetched})
        for source, lane in lanes.items():
            lane.is_held_back = source not in wanted
        fetched, progress = await self.group_thread.fetch(wanted)
        for source, lane in lanes.items():
            lane.note_progress(self._batches[source] + (source in fetched), *progress[source])
        for source, records in fetched.items():
            self._pacer.note(source, records)
        return fetched

    def _message(self, source: TopicPartition, batch: _Batch) -> ConsumerMessage:
        last = batch.records[-1]
        return ConsumerMessage(
            source.topic,
            source.partition,
            last.offset,
            timestamp=last.timestamp / 1000,
            timestamp_type=0,
            headers=[],
            key=None,
            value=cast(bytes, batch),  # the raw serializer passes it through untouched
            checksum=None,
            tp=TP(*source),
            generation_id=self.app.consumer_generation_id,
        )


class _BatchTransport(driver.Transport):
    Consumer = _BatchConsumer


class _ConsumerOnly(BootStrategy):
    enable_kafka_producer = False
    enable_web = False
    enable_sensors = False


class _NoTables(TableManager):
    logger = _FAUST_LOG

    async def sleep(self, *_: Any, **__: Any) -> None:
        """Faust waits a second at its start for tables to be declared."""


class App(faust.App):
    """Once caught up, it lets records gather for `gather_seconds`, as a fetch of few costs as much as one of many."""

    logger = _FAUST_LOG
    BootStrategy = _ConsumerOnly

    def __init__(self, runner: Runner, assignor: ByCost, gather_seconds: float) -> None:
        super().__init__(
            runner.group,
            key_serializer="raw",
            value_serializer="raw",
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,
            web_bind="127.0.0.1",
            stream_recovery_delay=0,
            TableManager=_NoTables,
        )
        self.runner = runner
        self.assignor_by_cost = assignor
        self.gather_seconds = gather_seconds
        self.transport = _BatchTransport(self.conf.broker_consumer, self)
        for topic in runner.topics:
            # `self.agent` would first search every loaded module for its caller, which takes a tenth of a second.
            # It would also add an error handler, which an agent that never raises does not need.
            self.agents[topic] = faust.Agent(self._deliver, app=self, name=topic, channel=self.topic(topic, acks=False))
        self.on_partitions_assigned.connect(self._assigned)
        self.on_partitions_revoked.connect(self._revoked)

    async def on_first_start(self) -> None:
        """Faust would make a data folder in the working directory."""

    async def on_started(self) -> None:
        await super().on_started()
        self.sensors.remove(self.monitor)  # nobody reads its figures

    def leave_group(self) -> None:
        """Just before an exit, so that the partitions pass on at once. Failing that, they do when the session ends."""
        with contextlib.suppress(Exception):
            cast(_BatchConsumer, self.consumer).group_thread.leave()

    async def _deliver(self, stream: faust.StreamT[_Batch]) -> None:
        """The agent. It never waits, so Faust's queue stays empty, and never raises, as Faust would skip the batch."""
        async for batch in stream:
            if batch.lane in self.runner.lanes:
                with self.runner.or_exit("deliver a batch"):
                    batch.lane.receive(batch.number, batch.records)

    async def _assigned(self, _: Any, /, *arguments: Any, **__: Any) -> None:
        (assigned,) = arguments
        await self.runner.revoke()
        self.runner.assign({TopicPartition(*partition) for partition in assigned})

    async def _revoked(self, *_: Any, **__: Any) -> None:
        await self.runner.revoke()
