"""Harn's rule over a run's settled entries, one at a time (rule 5).

The grouper never waits for a verdict. It writes what it finds as a plan of batches, doubts and cuts, which the sealer
follows as far as the verdicts allow. So no dispute depends on another, and no intent on when a verdict came.
"""

from msgspec import Struct

from sealstream.clustering.dispute import LOG_ENTRIES, Dispute, LogItem
from sealstream.clustering.outcomes import Outbox, Settled
from sealstream.clustering.settling import Step
from sealstream.model import limits
from sealstream.model.ids import RunId
from sealstream.model.intent import Boundary, Observation, SealReason, Verdict
from sealstream.model.journal import AtomExcerpt, EntryExcerpt

_LOG_SLACK = 64  # the log is trimmed this many entries at a time
_ATOMS_A_LOG_ITEM = 32


class Batch(Struct, array_like=True, gc=False, tag=0):
    """The edits at one event index. An empty batch only says that the open intent is not complete."""

    index: int
    edits: list[LogItem]
    complete: bool = True


class Doubt(Struct, array_like=True, gc=False, tag=1):
    dispute: Dispute
    verdict: Verdict | None = None


class Cut(Struct, array_like=True, gc=False, tag=2):
    reason: SealReason
    boundary: Boundary | None
    log: tuple[LogItem, ...]


Plan = list[Batch | Doubt | Cut]


class Grouper(Struct, array_like=True):
    run: RunId
    max_gap: int
    budget: int
    log: list[LogItem] = []
    frontier: int = -1  # the highest settled index
    batch: Batch | None = None  # held back while more can settle at its index, since that could change the dispute
    last: Batch | None = None  # the end of the open group
    cut_at: int = -1
    incomplete_until: int = -1  # something missing may have belonged with a batch up to this index

    def add(self, step: Step, plan: Plan, out: Outbox) -> None:
        entry = step.entry
        if step.skipped_entries:
            self.note_missing(entry.index, plan, out)
        if entry.index > self.frontier:
            self.close_index(plan, out)
            self.frontier = entry.index
        if not step.straggler and (self.budget or out.keep_log):
            self._write_log(entry, step.atoms, out)
        if step.atoms:
            self._add_edit(LogItem(entry, step.atoms), not step.missing_atoms, plan, out)
        self._cut_if_passed(plan, out)
        if step.missing_atoms and not step.atoms:
            self.note_missing(entry.index, plan, out)

    def note_missing(self, index: int, plan: Plan, out: Outbox) -> None:
        """Mark the open intent as not complete, and the next if it is near, or if there is no open one to say so."""
        if index > self.frontier:
            self.close_index(plan, out)
        if self.batch:
            self.batch.complete = False
        elif self.last:
            plan.append(Batch(index, [], complete=False))
        reach = index + self.max_gap if self.batch or self.last else limits.EVENT_INDEX
        self.incomplete_until = min(max(reach, self.incomplete_until), limits.EVENT_INDEX)

    def close_index(self, plan: Plan, out: Outbox) -> None:
        if batch := self.batch:
            self.batch = None
            self._plan_batch(batch, plan, out)

    def end(self, reason: SealReason, plan: Plan, out: Outbox) -> None:
        self.close_index(plan, out)
        self._cut(reason, None, plan, out)
        self.log = []
        self.incomplete_until = -1

    def recent_log(self) -> tuple[LogItem, ...]:
        return tuple(self.log[-LOG_ENTRIES:])

    def _write_log(self, entry: EntryExcerpt, atoms: tuple[AtomExcerpt, ...], out: Outbox) -> None:
        self.log.append(LogItem(entry, atoms[:_ATOMS_A_LOG_ITEM]))
        if len(self.log) > LOG_ENTRIES + _LOG_SLACK:
            del self.log[:-LOG_ENTRIES]
        if out.keep_log and entry.role == "user":
            out.outcomes.append(Settled(self.run, self.recent_log()))

    def _add_edit(self, edit: LogItem, complete: bool, plan: Plan, out: Outbox) -> None:
        index = edit.entry.index
        if index < self.frontier or index <= self.cut_at:
            self._plan_batch(Batch(index, [edit], complete), plan, out)
        elif self.batch:
            self.batch.edits.append(edit)
            self.batch.complete &= complete
        else:
            self.batch = Batch(index, [edit], complete)

    def _plan_batch(self, batch: Batch, plan: Plan, out: Outbox) -> None:
        last = self.last
        if batch.index > self.cut_at and (last is None or batch.index >= last.index):
            if last and (gap := batch.index - last.index) > self.max_gap:
                self._dispute(last, batch, gap, plan, out)
            self.last = batch
            batch.complete &= batch.index > self.incomplete_until
            self.incomplete_until = -1
        plan.append(batch)

    def _dispute(self, before: Batch, after: Batch, gap: int, plan: Plan, out: Outbox) -> None:
        if not self.budget:
            self._cut("gap", Boundary(before.index, gap, "split", "budget"), plan, out)
            return
        self.budget -= 1
        dispute = Dispute(self._observations(before)[-1], self._observations(after)[0], gap, self.recent_log())
        plan.append(Doubt(dispute))
        out.outcomes.append(dispute)

    def _cut_if_passed(self, plan: Plan, out: Outbox) -> None:
        """Rule 6: with no budget left, nothing can join a group once the log is a wide gap past it."""
        if self.last and not self.budget and (gap := self.frontier - self.last.index) > self.max_gap:
            self._cut("gap", Boundary(self.last.index, gap, "split", "budget"), plan, out)

    def _cut(self, reason: SealReason, boundary: Boundary | None, plan: Plan, out: Outbox) -> None:
        if self.last:
            plan.append(Cut(reason, boundary, self.recent_log() if out.keep_log else ()))
            self.cut_at, self.last = self.last.index, None

    def _observations(self, batch: Batch) -> list[Observation]:
        reference, run_id = self.run
        return [
            Observation(atom.id, run_id, reference, batch.index, atom.tool_call_id, entry.goal_description)
            for atom, entry in placed_atoms(batch)
        ]


def placed_atoms(batch: Batch) -> list[tuple[AtomExcerpt, EntryExcerpt]]:
    """Each atom with its entry, in Harn's order."""
    return sorted(((atom, edit.entry) for edit in batch.edits for atom in edit.atoms), key=lambda pair: pair[0].id)
