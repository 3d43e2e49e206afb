"""The labeller: folds the journal a second time, and publishes a label for each request and each sealed intent.
With them go the summaries, if there is a topic for those.

Labels are made before the transaction that publishes them begins, so no model can hold one open. What a shadow call
reports comes later, and goes out with a later commit; a crash can lose that, but never a label.
"""

import asyncio
import functools
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeGuard

from msgspec.structs import replace

from sealstream.fold.outcomes import Outcome, Sealed, Settled
from sealstream.fold.tally import Account, Stopped
from sealstream.labels.outcome_labeller import Job, Keep, OutcomeLabeller
from sealstream.labels.records import LabelRecord, TokenUse, encode_label_record, label_headers, label_key
from sealstream.labels.requests.settings import LabelSettings
from sealstream.trust.keys import Key
from sealstream.worker.runtime.lane import Lane, Output, Stage
from sealstream.worker.runtime.logs import Logs
from sealstream.worker.runtime.settings import WorkerSettings
from sealstream.worker.stages.corrections import CorrectionFeed
from sealstream.worker.stages.folding import FoldingStage
from sealstream.worker.stages.summaries import Summariser

BATCH_SECONDS = 20  # after this long, the rest of a batch is labelled locally
FAILURES_BEFORE_REST = 5
REST_SECONDS = 30

_log = logging.getLogger(__name__)

_FIRST_LESSON_SECONDS = 120  # for the corrections in the whole `labels` topic
_LESSON_SECONDS = 10  # and for those since the last batch
_LOCAL_JOBS_AT_ONCE = 64  # so that the hand-over between threads is paid for seldom


class LabellerPool:
    def __init__(self, feed: CorrectionFeed, settings: LabelSettings, *, labels_requests: bool = True) -> None:
        self._labels_requests = labels_requests
        waits_for_model = settings.chat is not None and settings.mode in ("llm", "hybrid")
        self._chosen = OutcomeLabeller(settings)
        self._local = OutcomeLabeller(replace(settings, mode="local")) if waits_for_model else self._chosen
        self._threads = ThreadPoolExecutor(settings.chat.concurrency if settings.chat and waits_for_model else 1)
        self._feed = feed
        self._lesson: asyncio.Task[None] | None = None
        self._failures = 0
        self._resting_until = 0.0

    def wants(self, outcome: Outcome) -> TypeGuard[Sealed | Settled]:
        return isinstance(outcome, Sealed) or (self._labels_requests and isinstance(outcome, Settled))

    async def learn(self, patience: float) -> None:
        """Take in new corrections, or join a lane that is doing so. If that is slow, it goes on in the background."""
        if self._lesson is None or self._lesson.done():
            if self._lesson:
                self._lesson.result()
            self._lesson = asyncio.create_task(self._read_corrections())
        for lesson in (await asyncio.wait([self._lesson], timeout=patience))[0]:
            lesson.result()

    async def label(self, outcomes: Sequence[Sealed | Settled], keep: Keep) -> AsyncIterator[LabelRecord]:
        deadline, loop = time.monotonic() + BATCH_SECONDS, asyncio.get_running_loop()
        chosen = [job for each in outcomes for job in self._chosen.jobs(each)]
        local = chosen if self._chosen is self._local else [job for each in outcomes for job in self._local.jobs(each)]
        jobs = list(zip(chosen, local, strict=True))
        size = _LOCAL_JOBS_AT_ONCE if self._chosen is self._local else 1

        def run_from(start: int) -> list[LabelRecord]:
            return [self._run(*pair, deadline, keep) for pair in jobs[start : start + size]]

        chunks = [loop.run_in_executor(self._threads, run_from, start) for start in range(0, len(jobs), size)]
        try:
            for chunk in chunks:
                for label in await chunk:
                    yield label
        finally:
            for chunk in chunks:
                chunk.cancel()

    async def _read_corrections(self) -> None:
        if corrections := await self._feed.read():
            for labeller in {self._chosen, self._local}:
                await asyncio.to_thread(labeller.learn, corrections)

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


def labeller_maker(settings: WorkerSettings, logs: Logs, summary_partitions: int) -> Callable[[Lane], Stage]:
    key = Key.load(settings.sealing_key) if settings.sealing_key else None
    feed = CorrectionFeed(logs, settings.connection.topic("labels"))
    pool = LabellerPool(feed, settings.labelling, labels_requests=settings.label_requests)
    return functools.partial(LabellerStage, pool, summary_partitions, key)


class LabellerStage(FoldingStage):
    name = "labeller"
    keep_log = keep_tally = True

    def __init__(self, pool: LabellerPool, summary_partitions: int, key: Key | None, lane: Lane) -> None:
        super().__init__(lane)
        self._summariser = Summariser(summary_partitions, key, lane) if summary_partitions else None
        self._pool = pool
        self._reports: deque[LabelRecord] = deque()

    async def open(self) -> int:
        start, _ = await asyncio.gather(super().open(), self._pool.learn(_FIRST_LESSON_SECONDS))
        return start

    async def outputs_for(self, outcomes: list[Outcome]) -> list[Output]:
        records: list[LabelRecord] = []
        if wanted := list(filter(self._pool.wants, outcomes)):
            await self._pool.learn(_LESSON_SECONDS)
            keep = functools.partial(self._keep, asyncio.get_running_loop())
            async for label in self._pool.label(wanted, keep):
                records.append(label)
                self.lane.busy_since = time.monotonic()  # slow work is no stall
        while self._reports:
            records.append(self._reports.popleft())
        tallied = [outcome for outcome in outcomes if isinstance(outcome, Account | Stopped)]
        summaries = await self._summariser.outputs_for(records, tallied) if self._summariser else []
        return [*map(self._output, records), *summaries]

    def _keep(self, loop: asyncio.AbstractEventLoop, report: LabelRecord) -> None:
        self._reports.append(report)
        loop.call_soon_threadsafe(self.lane.wake)

    def _output(self, record: LabelRecord) -> Output:
        key = label_key(record)
        partition = self.lane.partition_for("labels", key)
        return Output("labels", partition, key, encode_label_record(record), label_headers(record))
