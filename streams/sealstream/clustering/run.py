"""One run's part of the fold: its records pass from the settler to the grouper to the sealer, and ticks move it on."""

from msgspec import Struct

from sealstream.clustering.grouping import Grouper
from sealstream.clustering.outcomes import Outbox
from sealstream.clustering.sealing import Sealer
from sealstream.clustering.settling import Settler, Step
from sealstream.model.ids import RunId
from sealstream.model.journal import MAX_TICK_MS, AtomExcerpt, EntryExcerpt, FoldSettings, RunEvent

REMEMBER_MS = 7 * 24 * 3600 * 1000


class RunState(Struct, array_like=True):
    settler: Settler
    grouper: Grouper
    sealer: Sealer
    active: bool = False  # something has settled since the run last ended or went idle
    end: EntryExcerpt | None = None  # its `run_end`, until it resumes
    quiet_since: int | None = None  # the first tick after its last record; None until that tick
    forget_at: int | None = None

    @classmethod
    def start(cls, run: RunId, settings: FoldSettings) -> "RunState":
        """Rule 5: a run keeps the gap and budget in force at its first record."""
        return cls(Settler(), Grouper(run, settings.max_gap, settings.budget), Sealer(run, settings.max_gap))

    @property
    def id(self) -> RunId:
        return self.sealer.run

    @property
    def is_open(self) -> bool:
        return self._needs_time or bool(self.sealer.plan)

    @property
    def waiting(self) -> int:
        """How many of its records are not yet folded or sealed."""
        held = sum(len(edit.atoms) for edit in self.grouper.batch.edits) if self.grouper.batch else 0
        return self.settler.waiting + held + self.sealer.waiting

    def add(self, event: RunEvent, now: int, out: Outbox) -> None:
        if isinstance(event, AtomExcerpt):
            steps = self.settler.add_atom(event, out)
        elif isinstance(event, EntryExcerpt):
            steps = self.settler.add_entry(event, out)
        else:
            self.sealer.add_ruling(event)
            self._seal(out)
            return
        out.ledger.received += 1
        self.forget_at = now + MAX_TICK_MS + REMEMBER_MS  # the next tick may include time from before this record
        if steps is not None:
            self.quiet_since = None
            if steps:
                self._take(steps, out)

    def due(self, settings: FoldSettings) -> int | None:
        """The earliest time at which `tick` has something to do."""
        if not self._needs_time:
            return None if self.sealer.plan else self.forget_at
        if self.quiet_since is None:
            return 0
        times = [self.quiet_since + settings.idle_ms]
        if self.settler.waits:
            times.append(self.settler.waits[0][0] + settings.grace_ms)
        if self.grouper.batch:
            times.append(self.quiet_since + settings.grace_ms)
        return min(times)

    def tick(self, now: int, settings: FoldSettings, out: Outbox) -> None:
        if not self._needs_time:
            self._forget()
            return
        if self.quiet_since is None:  # rule 8: a wait starts at the first tick after the record
            self.quiet_since = now
            self.settler.start_waits(now)
        if now - self.quiet_since >= settings.idle_ms:
            self.go_idle(now, out)
            return
        self._take(self.settler.settle_overdue(now - settings.grace_ms, out), out)
        if now - self.quiet_since >= settings.grace_ms:
            self.grouper.close_index(self.sealer.plan, out)
            self._seal(out)

    def go_idle(self, now: int, out: Outbox) -> None:
        self.settler.start_waits(now)
        self._take(self.settler.settle_overdue(now, out), out)
        self.settler.reject_unplaced(out)
        self.grouper.end("idle", self.sealer.plan, out)
        self.active = False
        self._seal(out)

    @property
    def _needs_time(self) -> bool:
        return self.active or self.settler.waiting > 0

    def _take(self, steps: list[Step], out: Outbox) -> None:
        grouper, plan = self.grouper, self.sealer.plan
        for step in steps:
            if step.entry.kind == "run_end":
                if step.skipped_entries:
                    grouper.note_missing(grouper.frontier, plan, out)
                self._end(out)
                self.end = step.entry
                continue
            if self.end and _resumes(step, self.end):
                self._end(out)
                self.end = None
            self.active = True
            grouper.add(step, plan, out)
        if self.end and self.active:
            self._end(out)
        self._seal(out)

    def _end(self, out: Outbox) -> None:
        self.grouper.end("run_end", self.sealer.plan, out)
        self.active = False

    def _seal(self, out: Outbox) -> None:
        if self.sealer.plan:
            self.sealer.follow(self.grouper.recent_log, out)

    def _forget(self) -> None:
        self.settler = self.settler.watermark(self.sealer.end_index)
        self.forget_at = None


def _resumes(step: Step, end: EntryExcerpt) -> bool:
    """Whether this goes on from the run's end, rather than filling a hole before it."""
    return not step.straggler and (step.entry.seq is None or end.seq is None or step.entry.seq >= end.seq)
