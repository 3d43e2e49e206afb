"""Makes labels on threads for all of a process's lanes, and goes without the chat model when it is slow or away."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from msgspec.structs import replace

from sealstream.clustering.outcomes import Sealed, Settled
from sealstream.kafka.connection import Connection
from sealstream.kafka.labels import LabelFeed
from sealstream.kafka.reading import Reader
from sealstream.labels.outcome_labeller import Job, Keep, OutcomeLabeller
from sealstream.labels.records import Correction, LabelRecord, TokenUse
from sealstream.labels.settings import LabelSettings

BATCH_SECONDS = 20  # after this long, the rest of a batch is labelled locally
FAILURES_BEFORE_REST = 5
REST_SECONDS = 30

_log = logging.getLogger(__name__)


class LabellerPool:
    def __init__(self, connection: Connection, settings: LabelSettings) -> None:
        waits_for_model = settings.chat is not None and settings.mode in ("llm", "hybrid")
        self._chosen = OutcomeLabeller(settings)
        self._local = OutcomeLabeller(replace(settings, mode="local")) if waits_for_model else self._chosen
        self._threads = ThreadPoolExecutor(settings.chat.concurrency if settings.chat and waits_for_model else 1)
        self._feed = LabelFeed(Reader(connection))
        self._lesson: asyncio.Task[None] | None = None
        self._failures = 0
        self._resting_until = 0.0

    async def learn(self, patience: float) -> None:
        """Take in the corrections that are on the topic now. If that is slow, it goes on in the background."""
        if self._lesson is None or self._lesson.done():
            if self._lesson:
                self._lesson.result()
            self._lesson = asyncio.create_task(asyncio.to_thread(self._read_corrections))
        await asyncio.wait([self._lesson], timeout=patience)

    async def label(self, outcomes: Sequence[Sealed | Settled], keep: Keep) -> AsyncIterator[LabelRecord]:
        deadline, loop = time.monotonic() + BATCH_SECONDS, asyncio.get_running_loop()
        labels = [
            loop.run_in_executor(self._threads, self._run, *jobs, deadline, keep)
            for outcome in outcomes
            for jobs in zip(self._chosen.jobs(outcome), self._local.jobs(outcome), strict=True)
        ]
        try:
            for label in labels:
                yield await label
        finally:
            for label in labels:
                label.cancel()

    def _read_corrections(self) -> None:
        corrections = [record for record in self._feed.read(b'"correction"') if isinstance(record, Correction)]
        for labeller in {self._chosen, self._local}:
            labeller.learn(corrections)

    def _run(self, chosen: Job, local: Job, deadline: float, keep: Keep) -> LabelRecord:
        def watch(report: LabelRecord) -> None:
            if isinstance(report, TokenUse) and self._chosen is not self._local:
                self._note_call(failed=bool(report.failures))
            keep(report)

        return (chosen if self._resting_until <= time.monotonic() < deadline else local)(watch)

    def _note_call(self, *, failed: bool) -> None:
        self._failures = self._failures + 1 if failed else 0
        if self._failures >= FAILURES_BEFORE_REST:
            if self._resting_until <= time.monotonic():
                _log.warning("the chat model keeps failing; labels are local for the next %d s", REST_SECONDS)
            self._resting_until = time.monotonic() + REST_SECONDS
