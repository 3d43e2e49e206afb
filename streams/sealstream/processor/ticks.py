"""Rule 8: a tick is written only once all input that the broker had acknowledged before it is in the journal."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Iterator

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from sealstream.errors import BrokerError
from sealstream.kafka.connection import Connection
from sealstream.model.journal import MAX_TICK_MS, FoldSettings, Tick
from sealstream.processor import metrics
from sealstream.processor.logs import Logs

_LOOK_SECONDS = 5

log = logging.getLogger(__name__)


class Ticker:
    """The clock of all the sealers in one process. It asks the broker, so workers need not tell each other anything."""

    def __init__(self, connection: Connection, logs: Logs, settings: FoldSettings) -> None:
        self._topics = [connection.topic("atoms"), connection.topic("tool-calls")]
        self._logs = logs
        self._interval = min(max(min(settings.grace_ms, settings.idle_ms) / 4000, 0.25), 2)
        self._sealers: dict[Callable[[Tick], None], Callable[[], bool]] = {}
        self._passed: dict[TopicPartition, int] = {}

    @contextlib.contextmanager
    def serving(self, needs_ticks: Callable[[], bool], write: Callable[[Tick], None]) -> Iterator[None]:
        self._sealers[write] = needs_ticks
        try:
            yield
        finally:
            del self._sealers[write]

    async def run(self) -> None:
        marked_at = time.monotonic()
        while True:
            await asyncio.sleep(self._interval)
            elapsed, marked_at = time.monotonic() - marked_at, time.monotonic()  # the time first, then the ends
            if waiting := [write for write, needs_ticks in self._sealers.items() if needs_ticks()]:
                await self._wait_for_intake(marked_at)
                for write in self._sealers.keys() & waiting:
                    write(Tick(min(int(elapsed * 1000), MAX_TICK_MS)))

    async def _wait_for_intake(self, since: float) -> None:
        ends: dict[TopicPartition, int] = {}
        while True:
            try:
                async with asyncio.timeout(_LOOK_SECONDS):
                    ends = ends or await self._logs.ends(
                        *(each for t in self._topics for each in self._logs.partitions(t))
                    )
                    if await self._has_passed(ends):
                        break
            except (KafkaError, BrokerError, TimeoutError) as error:  # only the tick is late, so it can wait
                log.debug("a tick waits: %r", error)
            waited = time.monotonic() - since
            metrics.TICK_DELAY.set(waited)
            await asyncio.sleep(min(0.05 + waited / 4, 1))
        metrics.TICK_DELAY.set(0)

    async def _has_passed(self, ends: dict[TopicPartition, int]) -> bool:
        for source, end in ends.items():
            if self._passed.get(source, 0) == end:
                continue
            offset = await self._logs.group_offset(source)
            if offset is None:
                offset = (await self._logs.starts(source))[source]
            # The intake never moves past trailing markers or aborted records, so look for a real record there.
            if await self._logs.first(source, range(offset, end)):
                return False
            self._passed[source] = end
        return True
