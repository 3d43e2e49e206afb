"""The fold: journal records in, outcomes out, with no clock, socket or model. `docs/design.md` numbers its rules.

    record ─> settling.py ─> grouping.py ─> chain.py ─> intent
              rules 1 to 4   rule 5         rules 6, 7

`run.py` joins those three for one run. This file holds the runs of one journal partition and their only clock, the sum
of the ticks (rule 8). The same records always give the same outcomes in the same order, across any snapshot.
"""

import heapq
from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Struct

from sealstream.clustering.dispute import Dispute
from sealstream.clustering.outcomes import Ledger, Outbox, Outcome
from sealstream.clustering.run import RunState
from sealstream.model.ids import RunId
from sealstream.model.journal import MAX_TICK_MS, FoldSettings, JournalRecord, RunEvents, Tick

_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(RunState).decode


class PackedRun(Struct, frozen=True, array_like=True, gc=False):
    """A run as bytes, with what the fold must know of it without unpacking it."""

    run: RunId
    is_open: bool
    forget_at: int | None
    state: bytes


class Fold:
    """`settings` hold until the journal gives others. With `keep_log`, outcomes carry the log that led up to them."""

    def __init__(
        self, settings: FoldSettings, *, keep_log: bool = False, now: int = 0, ledger: Ledger | None = None
    ) -> None:
        self.settings = settings
        self.now = now
        self.ledger = ledger or Ledger()
        self.open_runs: dict[RunId, RunState] = {}
        self._out = Outbox(self.ledger, keep_log)
        self._closed: dict[RunId, RunState] = {}  # not packed yet, since packing costs as much as a run is long
        self._packed: dict[RunId, PackedRun] = {}
        self._changed: set[RunId] = set()
        self._alarms: list[tuple[int, RunId]] = []
        self._earliest_alarm: dict[RunId, int] = {}

    def apply(self, record: JournalRecord) -> list[Outcome]:
        if isinstance(record, RunEvents):
            state = self._take(record.run)
            state.add(record.events, self.now, self._out)
            self._put(state)
        elif isinstance(record, Tick):
            self._tick(record)
        elif record != self.settings:
            self.settings = record
            for state in self.open_runs.values():
                self._set_alarm(state.id, state.due(record))
        return self._outcomes()

    def finish(self) -> Iterator[list[Outcome]]:
        """Treat each open run as idle, for input that is known to be over. A journal never is."""
        for run in list(self.open_runs):
            state = self._take(run)
            state.go_idle(self.now, self._out)
            self._put(state)
            yield self._outcomes()

    def disputes(self) -> list[Dispute]:
        """Those that still need a verdict."""
        return [dispute for state in self.open_runs.values() for dispute in state.disputes()]

    def compact(self) -> None:
        """Pack the closed runs, which are kept only against repeats. It changes no outcome."""
        self._packed.update((run, _packed(state)) for run, state in self._closed.items())
        self._closed = {}

    def changed_runs(self) -> Iterator[PackedRun]:
        """The runs that have changed since the last call."""
        self.compact()
        changed, self._changed = self._changed, set()
        return (self._packed.get(run) or _packed(self.open_runs[run]) for run in changed)

    def restore(self, runs: Iterable[PackedRun]) -> None:
        for packed in runs:
            if packed.is_open:
                state = self.open_runs[packed.run] = _unpack(packed.state)
                self._set_alarm(packed.run, state.due(self.settings))
            else:
                self._packed[packed.run] = packed
                self._set_alarm(packed.run, packed.forget_at)

    def _tick(self, tick: Tick) -> None:
        self.now += max(0, min(tick.elapsed_ms, MAX_TICK_MS))
        woken = set()
        while self._alarms and self._alarms[0][0] <= self.now:
            at, run = heapq.heappop(self._alarms)
            if self._earliest_alarm.get(run) == at:
                del self._earliest_alarm[run]
                woken.add(run)
        # Alarms may ring early, and differ after a restore, so they decide neither what happens nor in what order.
        for run in sorted(woken):
            due = self._due(run)
            if due is not None and due <= self.now:
                state = self._take(run)
                state.tick(self.now, self.settings, self._out)
                self._put(state)
            else:
                self._set_alarm(run, due)

    def _due(self, run: RunId) -> int | None:
        state = self.open_runs.get(run) or self._closed.get(run)
        return state.due(self.settings) if state else self._packed[run].forget_at

    def _take(self, run: RunId) -> RunState:
        if state := self.open_runs.get(run) or self._closed.pop(run, None):
            return state
        packed = self._packed.pop(run, None)
        return _unpack(packed.state) if packed else RunState.start(run, self.settings)

    def _put(self, state: RunState) -> None:
        run = state.id
        if state.is_open:
            self.open_runs[run] = state
        else:
            self.open_runs.pop(run, None)
            self._closed[run] = state
        self._changed.add(run)
        self._set_alarm(run, state.due(self.settings))

    def _set_alarm(self, run: RunId, at: int | None) -> None:
        if at is not None and at < self._earliest_alarm.get(run, at + 1):
            self._earliest_alarm[run] = at
            heapq.heappush(self._alarms, (at, run))

    def _outcomes(self) -> list[Outcome]:
        outcomes, self._out.outcomes = self._out.outcomes, []
        return outcomes


def _packed(state: RunState) -> PackedRun:
    return PackedRun(state.id, state.is_open, state.forget_at, _pack(state))
