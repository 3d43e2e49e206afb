"""A stage that folds a journal partition and publishes each outcome once. The sealer and the labeller are two such.

The position moves with every commit, and snapshots are written only now and then. After a restart the stage reads the
journal from its last snapshots, and keeps quiet about the outcomes before its position.
"""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from sealstream.errors import StorageError
from sealstream.fold.fold import Fold
from sealstream.fold.outcomes import Outcome, Rejection, Sealed
from sealstream.fold.snapshots import Snapshots
from sealstream.fold.tally import Account
from sealstream.model.codec import encode_json
from sealstream.model.journal import SETTINGS_KEY, FoldSettings, JournalRecord, Origin, decode_journal
from sealstream.model.position import Position
from sealstream.worker.runtime import metrics
from sealstream.worker.runtime.clients import Record, place_of
from sealstream.worker.runtime.lane import Lane, Output

_OUTCOME_BYTES_A_COMMIT = 8_000_000
_LEAST_OUTCOME_BYTES = 16_000  # which makes at most 500 outcomes a commit
_SNAPSHOT_BYTES_A_COMMIT = 48_000_000
_SNAPSHOT_SECONDS = 10
_WORK_PER_SNAPSHOT = 15  # snapshots take at most one part in this many of the time, however large the runs

_log = logging.getLogger(__name__)


class _Unpublished(NamedTuple):
    outcome: Outcome
    offset: int
    number: int


class FoldingStage(ABC):
    name: str
    keep_log = keep_tally = False

    def __init__(self, lane: Lane) -> None:
        self.lane = lane
        self.fold = Fold(FoldSettings(), keep_log=self.keep_log, keep_tally=self.keep_tally)
        self.has_settings = False  # the fold has the journal's own
        self._snapshots = Snapshots(self.name)
        self._next_offset = self._saved_offset = 0
        self._pending: list[_Unpublished] = []
        self._pending_bytes = 0
        self._saved_at = time.monotonic()
        self._save_seconds = 0.0
        self._recovering_since: float | None = time.monotonic()

    @abstractmethod
    async def outputs_for(self, outcomes: list[Outcome]) -> list[Output]:
        """What to publish with these outcomes, which are new. It is also called, with none, after `lane.wake()`."""

    def apply(self, record: Record, event: JournalRecord) -> list[Outcome]:
        """Fold one record, new or not."""
        return self.fold.apply(event)

    @property
    def is_recovered(self) -> bool:
        return self._recovering_since is None

    async def open(self) -> int:
        lane, state = self.lane, self.lane.beside("state")
        async for record in lane.logs.read(state, await lane.logs.extent(state)):
            self._snapshots.read(record.key, record.value)
        restored = self._snapshots.restore(keep_log=self.keep_log, keep_tally=self.keep_tally)
        if restored and not lane.has_committed:
            raise self.lost_position()
        if restored:
            self.fold, self._next_offset = restored
            self._saved_offset, self.has_settings = self._next_offset, self._next_offset > 0
        elif self._snapshots.damaged:
            _log.warning("the %s's snapshots for %s are not whole; folding the journal again", self.name, lane)
        extent = await lane.logs.extent(lane.source)
        if self.lane.position.offset > extent.stop:
            raise StorageError(f"{lane} has lost records that the {self.name} needs; restore it, or use a new prefix")
        if self._next_offset < extent.start:
            self._begin_at(await asyncio.to_thread(_origin_of, lane))
        self._note_recovery()
        return self._next_offset

    async def run(self) -> None:
        while True:
            records = await self.lane.take()
            if records and not self.has_settings:
                self.fold.settings, self.has_settings = await self._first_settings(), True
            for record in records:
                for unpublished in self._fold(record):
                    await self._add(unpublished)
                await self.lane.give_way()
            await self._commit_all()
            metrics.RECORDS.labels(self.name).inc(len(records))
            self._note_recovery()

    def lost_position(self) -> StorageError:
        return StorageError(
            f"{self.lane.connection.topic('positions')} has lost the {self.name}'s place in {self.lane}, "
            "and going on would publish everything again; run `sealstream repair positions`"
        )

    def _begin_at(self, origin: Origin) -> None:
        """The snapshots are lost, or older than the records that are left."""
        settings = origin.settings.checked(str(self.lane)) if origin.settings else FoldSettings()
        self.fold = Fold(settings, keep_log=self.keep_log, keep_tally=self.keep_tally)
        self.fold.apply(origin)
        self._snapshots.discard()
        self._next_offset, self.has_settings = origin.start, origin.settings is not None
        if self.lane.has_committed and self.lane.position.offset < origin.start:
            _log.warning("records of %s expired before the %s had read them", self.lane, self.name)

    async def _first_settings(self) -> FoldSettings:
        """The journal's first settings hold from its start, since the intake may have written before any sealer."""
        lane, searched = self.lane, self._next_offset
        while True:
            end = (await lane.logs.extent(lane.source)).stop
            record = await lane.logs.first(lane.source, range(searched, end), SETTINGS_KEY)
            if record and isinstance(settings := self._decode(record), FoldSettings):
                return settings
            searched, lane.busy_since = end, None  # waiting for a sealer is no stall
            await asyncio.sleep(1)

    def _decode(self, record: Record) -> JournalRecord:
        return decode_journal(record.value, place_of(self.lane.source, record))

    def _fold(self, record: Record) -> list[_Unpublished]:
        outcomes = self.apply(record, self._decode(record))
        self._next_offset = record.offset + 1
        position = self.lane.position
        if not outcomes or record.offset < position.offset:
            return []
        numbered = [_Unpublished(outcome, record.offset, number) for number, outcome in enumerate(outcomes, 1)]
        return numbered[position.published :] if record.offset == position.offset else numbered

    async def _add(self, unpublished: _Unpublished) -> None:
        if self._pending_bytes > _OUTCOME_BYTES_A_COMMIT:
            last = self._pending[-1]
            await self.lane.commit(await self._pending_outputs(), Position(last.offset, last.number))
        self._pending.append(unpublished)
        self._pending_bytes += max(_size_of(unpublished.outcome), _LEAST_OUTCOME_BYTES)

    async def _pending_outputs(self) -> list[Output]:
        pending, self._pending, self._pending_bytes = self._pending, [], 0
        return await self.outputs_for([each.outcome for each in pending])

    async def _commit_all(self) -> None:
        """Snapshots too large for one transaction take several. A crash between those only fails their checksum."""
        outputs = await self._pending_outputs()
        parts = _in_parts(chain(outputs, self._snapshots_if_due()))
        if self._next_offset > self.lane.position.offset:
            await self.lane.commit(next(parts, []), Position(self._next_offset))
        for part in parts:
            await self.lane.commit(part, self.lane.position)

    def _snapshots_if_due(self) -> Iterator[Output]:
        """With no run open there may be no later commit, so then only the cost can put them off."""
        started = time.monotonic()
        pause = max(self._save_seconds * _WORK_PER_SNAPSHOT, _SNAPSHOT_SECONDS if self.fold.open_runs else 0)
        if self._next_offset == self._saved_offset or started - self._saved_at < pause:
            return
        for key, value in self._snapshots.save(self.fold, self._next_offset):
            yield Output("state", self.lane.source.partition, key, value)
        self._saved_offset, self._saved_at = self._next_offset, time.monotonic()
        self._save_seconds = self._saved_at - started

    def _note_recovery(self) -> None:
        if self._recovering_since is not None and self._next_offset >= self.lane.position.offset:
            seconds, self._recovering_since = time.monotonic() - self._recovering_since, None
            metrics.RECOVERY.labels(self.name).observe(seconds)
            _log.debug("the %s recovered %s in %.2f s", self.name, self.lane, seconds)


def _origin_of(lane: Lane) -> Origin:
    from sealstream.kafka.journal import find_origin  # most starts do without this second client library
    from sealstream.kafka.reading import Reader

    with Reader(lane.connection) as reader:
        return find_origin(reader, lane.source.partition) or Origin(0)


def _size_of(outcome: Outcome) -> int:
    if isinstance(outcome, Rejection):
        return outcome.record.size
    return len(encode_json(outcome.intent)) if isinstance(outcome, Sealed | Account) else 0


def _in_parts(outputs: Iterable[Output]) -> Iterator[list[Output]]:
    """Only snapshots are put off to a later part, since all else must commit with the position."""
    part: list[Output] = []
    size = 0
    for output in outputs:
        if output.topic == "state" and size > _SNAPSHOT_BYTES_A_COMMIT:
            yield part
            part, size = [], 0
        part.append(output)
        size += len(output.value or b"")
    if part:
        yield part
