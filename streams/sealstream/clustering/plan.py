"""What the grouper has found and the chain has yet to act on. The plan waits at a question that has no verdict."""

from msgspec import Struct

from sealstream.clustering.dispute import Dispute, LogItem
from sealstream.clustering.log import Log, Window
from sealstream.model.intent import Boundary, Observation, SealReason, Verdict
from sealstream.model.journal import AtomExcerpt, EntryExcerpt


class Edits(Struct, array_like=True, gc=False, tag=0):
    """The entries with atoms at one event index. With no entries, it only says that the open intent is not complete."""

    index: int
    entries: list[LogItem]
    complete: bool = True

    def atoms(self) -> list[tuple[AtomExcerpt, EntryExcerpt]]:
        """Each atom with its entry, in Harn's order."""
        pairs = [(atom, item.entry) for item in self.entries for atom in item.atoms]
        return sorted(pairs, key=lambda pair: pair[0].id) if len(pairs) > 1 else pairs


class Question(Struct, array_like=True, gc=False, tag=1):
    """A dispute's place in the plan."""

    previous: Observation
    next: Observation
    window: Window
    verdict: Verdict | None = None

    @property
    def gap(self) -> int:
        return self.next.transcript_event_index - self.previous.transcript_event_index

    def dispute(self, log: Log) -> Dispute:
        """The log is in order of settling, which after a wait in vain may not be the order of indexes."""
        known = [item for item in log.view(self.window) if item.entry.index <= self.next.transcript_event_index]
        return Dispute(self.previous, self.next, self.gap, tuple(sorted(known, key=lambda item: item.entry.index)))


class Cut(Struct, array_like=True, gc=False, tag=2):
    """The open intent ends here. With the reason `late`, it is the late atoms so far that are sealed."""

    reason: SealReason
    window: Window
    boundary: Boundary | None = None


Plan = list[Edits | Question | Cut]
