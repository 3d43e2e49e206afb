"""A run's chain of intents: follows the plan as far as the verdicts allow, and seals each once (rules 6 and 7)."""

from msgspec import Struct

from sealstream.clustering.draft import Draft
from sealstream.clustering.log import Log, Window
from sealstream.clustering.outcomes import Outbox, Sealed
from sealstream.clustering.plan import Cut, Edits, Plan, Question
from sealstream.model.ids import RunId
from sealstream.model.intent import Boundary, Seal, SealReason, Verdict
from sealstream.model.journal import Ruling


class Chain(Struct, array_like=True):
    run: RunId
    max_gap: int
    followed: int = 0  # how many items have left the front of the plan
    surveyed: int = 0  # and how many have been looked through for questions
    questions: dict[int, int] = {}  # by the index after the gap, the place of each question that has no verdict
    draft: Draft | None = None
    late: list[Edits] = []
    end_index: int = -1
    ordinal: int = 0
    previous: str | None = None

    def add_ruling(self, ruling: Ruling, plan: Plan) -> None:
        """Rule 5: the first verdict stands."""
        self._survey(plan)
        if (place := self.questions.get(ruling.next_index)) is None:
            return
        question = plan[place - self.followed]
        if isinstance(question, Question) and question.previous.transcript_event_index == ruling.previous_index:
            question.verdict = ruling.verdict
            del self.questions[ruling.next_index]

    def follow(self, plan: Plan, log: Log, out: Outbox) -> None:
        done = 0
        for item in plan:
            if isinstance(item, Edits):
                if self._is_late(item):
                    self.late.append(item)
                else:
                    self.draft = self._extend(self.draft, item, "size", log, out)
            elif isinstance(item, Cut):
                if item.reason == "late":
                    self._seal_late(log, item.window, out)
                else:
                    self._cut(item.reason, item.boundary, log, item.window, out)
            elif item.verdict:
                self._obey(item, item.verdict, log, out)
            else:
                break
            done += 1
        del plan[:done]
        self.followed += done

    def _survey(self, plan: Plan) -> None:
        for place in range(max(self.surveyed, self.followed), self.followed + len(plan)):
            if isinstance(item := plan[place - self.followed], Question):
                self.questions[item.next.transcript_event_index] = place
        self.surveyed = self.followed + len(plan)

    def _is_late(self, edits: Edits) -> bool:
        """Rule 7. An atom that falls between two intents, too far from the open one to join it, is late as well."""
        if not edits.entries:
            return False
        return edits.index <= self.end_index or bool(self.draft and edits.index < self.draft.start - self.max_gap)

    def _extend(self, draft: Draft | None, edits: Edits, when_full: SealReason, log: Log, out: Outbox) -> Draft | None:
        """Add the edits, sealing the draft each time it fills. Return the draft that is then open."""
        if draft and not edits.entries:
            draft.complete = False
        for atom, entry in edits.atoms():
            if draft and not draft.has_room_for(entry):
                self._seal(draft, when_full, log, log.window(), out)
                draft = None
            draft = draft or Draft()
            draft.add(atom, entry)
            draft.complete &= edits.complete
            if draft.is_full:
                self._seal(draft, when_full, log, log.window(), out)
                draft = None
        return draft

    def _obey(self, question: Question, verdict: Verdict, log: Log, out: Outbox) -> None:
        boundary = Boundary(
            question.previous.transcript_event_index,
            question.gap,
            verdict.verdict,
            verdict.source,
            verdict.version,
            verdict.probability,
            verdict.reasons,
        )
        if verdict.verdict == "split":
            self._cut("classifier", boundary, log, question.window, out)
        elif self.draft:
            self.draft.add_boundary(boundary)

    def _cut(self, reason: SealReason, boundary: Boundary | None, log: Log, window: Window, out: Outbox) -> None:
        if self.draft:
            if boundary:
                self.draft.add_boundary(boundary)
            self._seal(self.draft, reason, log, window, out)
            self.draft = None

    def _seal_late(self, log: Log, window: Window, out: Outbox) -> None:
        late, self.late, draft = self.late, [], None
        for edits in sorted(late, key=lambda edits: edits.index):
            if draft and edits.index - draft.end > self.max_gap:
                self._seal(draft, "late", log, window, out)
                draft = None
            draft = self._extend(draft, edits, "late", log, out)
        if draft:
            self._seal(draft, "late", log, window, out)

    def _seal(self, draft: Draft, reason: SealReason, log: Log, window: Window, out: Outbox) -> None:
        intent = draft.sealed(self.run, Seal(reason, draft.complete, self.ordinal, self.previous))
        self.end_index = max(self.end_index, draft.end)
        self.ordinal += 1
        self.previous = intent.id
        out.ledger.sealed += len(intent.atoms)
        out.outcomes.append(Sealed(intent, log.view(window) if out.keep_log else ()))
