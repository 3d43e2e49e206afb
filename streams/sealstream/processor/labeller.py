"""The labeller: folds the journal a second time, and publishes a label for each request and each sealed intent.

Labels are made before the transaction that publishes them begins, so no model can hold one open. What a shadow call
reports comes later, and goes out with a later commit; a crash can lose that, but never a label.
"""

import asyncio
import functools
import time
from collections import deque
from collections.abc import Callable

from sealstream.clustering.outcomes import Outcome, Sealed, Settled
from sealstream.kafka.labels import label_headers, label_key
from sealstream.labels.records import LabelRecord, encode_label_record
from sealstream.processor.folding import FoldingStage
from sealstream.processor.labeller_pool import LabellerPool
from sealstream.processor.lane import Lane, Output, Stage
from sealstream.processor.settings import WorkerSettings

_FIRST_LESSON_SECONDS = 120  # for the corrections in the whole `labels` topic
_LESSON_SECONDS = 10  # and for those since the last batch


def labeller_maker(settings: WorkerSettings) -> Callable[[Lane], Stage]:
    return functools.partial(LabellerStage, LabellerPool(settings.connection, settings.labelling))


class LabellerStage(FoldingStage):
    name = "labeller"
    keep_log = True

    def __init__(self, pool: LabellerPool, lane: Lane) -> None:
        super().__init__(lane)
        self._pool = pool
        self._reports: deque[LabelRecord] = deque()

    async def open(self) -> int:
        start, _ = await asyncio.gather(super().open(), self._pool.learn(_FIRST_LESSON_SECONDS))
        return start

    async def outputs_for(self, outcomes: list[Outcome]) -> list[Output]:
        records: list[LabelRecord] = []
        if wanted := [outcome for outcome in outcomes if isinstance(outcome, Sealed | Settled)]:
            await self._pool.learn(_LESSON_SECONDS)
            keep = functools.partial(self._keep, asyncio.get_running_loop())
            async for label in self._pool.label(wanted, keep):
                records.append(label)
                self.lane.busy_since = time.monotonic()  # slow work is no stall
        while self._reports:
            records.append(self._reports.popleft())
        return list(map(self._output, records))

    def _keep(self, loop: asyncio.AbstractEventLoop, report: LabelRecord) -> None:
        self._reports.append(report)
        loop.call_soon_threadsafe(self.lane.wake)

    def _output(self, record: LabelRecord) -> Output:
        key = label_key(record)
        partition = self.lane.partition_for("labels", key)
        return Output("labels", partition, key, encode_label_record(record), label_headers(record))
