"""Follows the grouper's plan as far as the verdicts allow, and seals each intent once (rules 6 and 7)."""

from collections.abc import Callable

from msgspec import Struct

from sealstream.clustering.dispute import Dispute, LogItem
from sealstream.clustering.draft import Draft
from sealstream.clustering.grouping import Batch, Cut, Doubt, Plan, placed_atoms
from sealstream.clustering.outcomes import Outbox
from sealstream.model.ids import RunId
from sealstream.model.intent import Boundary, Seal, SealReason, Verdict
from sealstream.model.journal import Ruling

Log = tuple[LogItem, ...]


class Sealer(Struct, array_like=True):
    run: RunId
    max_gap: int
    plan: Plan = []
    doubts: dict[int, int] = {}  # by the index after the gap, the place in the plan of each doubt without a verdict
    followed: int = 0  # how many items have left the front of the plan
    surveyed: int = 0  # and how many have been looked through for doubts
    draft: Draft | None = None
    end_index: int = -1
    ordinal: int = 0
    previous: str | None = None

    @property
    def waiting(self) -> int:
        planned = sum(len(edit.atoms) for item in self.plan if isinstance(item, Batch) for edit in item.edits)
        return planned + (len(self.draft.members) if self.draft else 0)

    def disputes(self) -> list[Dispute]:
        """Those that still need a verdict."""
        return [item.dispute for item in self.plan if isinstance(item, Doubt) and item.verdict is None]

    def add_ruling(self, ruling: Ruling) -> None:
        """Rule 5: the first verdict stands."""
        if (place := self.doubts.get(ruling.next_index)) is None:
            return
        doubt = self.plan[place - self.followed]
        if isinstance(doubt, Doubt) and doubt.dispute.previous.transcript_event_index == ruling.previous_index:
            doubt.verdict = ruling.verdict
            del self.doubts[ruling.next_index]

    def follow(self, recent_log: Callable[[], Log], out: Outbox) -> None:
        self._survey()
        late: list[Batch] = []
        done = 0
        for item in self.plan:
            if isinstance(item, Batch):
                if self._is_late(item):
                    late.append(item)
                else:
                    self.draft = self._extend(self.draft, item, "size", recent_log, out)
            elif isinstance(item, Cut):
                self._cut(item.reason, item.boundary, item.log, out)
            elif item.verdict:
                self._obey(item.dispute, item.verdict, out)
            else:
                break
            done += 1
        del self.plan[:done]
        self.followed += done
        if late:
            self._seal_late(late, recent_log, out)

    def _survey(self) -> None:
        for place in range(self.surveyed, self.followed + len(self.plan)):
            if isinstance(item := self.plan[place - self.followed], Doubt):
                self.doubts[item.dispute.next.transcript_event_index] = place
        self.surveyed = self.followed + len(self.plan)

    def _is_late(self, batch: Batch) -> bool:
        """Rule 7. An atom that falls between two intents, too far from the open one to join it, is late as well."""
        if not batch.edits:
            return False
        return batch.index <= self.end_index or bool(self.draft and batch.index < self.draft.start - self.max_gap)

    def _extend(
        self, draft: Draft | None, batch: Batch, when_full: SealReason, recent_log: Callable[[], Log], out: Outbox
    ) -> Draft | None:
        """Add a batch, sealing the draft each time it fills. Return the draft that is then open."""
        if draft and not batch.edits:
            draft.complete = False
        for atom, entry in placed_atoms(batch):
            if draft and not draft.has_room_for(entry):
                self._seal(draft, when_full, recent_log(), out)
                draft = None
            draft = draft or Draft()
            draft.add(atom, entry)
            draft.complete &= batch.complete
            if draft.is_full:
                self._seal(draft, when_full, recent_log(), out)
                draft = None
        return draft

    def _obey(self, dispute: Dispute, verdict: Verdict, out: Outbox) -> None:
        boundary = Boundary(
            dispute.previous.transcript_event_index,
            dispute.gap,
            verdict.verdict,
            verdict.source,
            verdict.version,
            verdict.probability,
            verdict.reasons,
        )
        if verdict.verdict == "split":
            self._cut("classifier", boundary, dispute.log, out)
        elif self.draft:
            self.draft.add_boundary(boundary)

    def _cut(self, reason: SealReason, boundary: Boundary | None, log: Log, out: Outbox) -> None:
        if self.draft:
            if boundary:
                self.draft.add_boundary(boundary)
            self._seal(self.draft, reason, log, out)
            self.draft = None

    def _seal_late(self, batches: list[Batch], recent_log: Callable[[], Log], out: Outbox) -> None:
        draft = None
        for batch in sorted(batches, key=lambda batch: batch.index):
            if draft and batch.index - draft.end > self.max_gap:
                self._seal(draft, "late", recent_log(), out)
                draft = None
            draft = self._extend(draft, batch, "late", recent_log, out)
        if draft:
            self._seal(draft, "late", recent_log(), out)

    def _seal(self, draft: Draft, reason: SealReason, log: Log, out: Outbox) -> None:
        intent = draft.sealed(self.run, Seal(reason, draft.complete, self.ordinal, self.previous))
        self.end_index = max(self.end_index, draft.end)
        self.ordinal += 1
        self.previous = intent.id
        out.seal(intent, log)
