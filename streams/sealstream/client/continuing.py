"""Fits the records of a log onto what is already published of its run.

Another release, principal or masking makes other records from the same log. So entries are matched by what every
reader agrees on: a call's id, a message's time and text, an edit's file. What has a match is left out. The rest goes
after the run's last entry, with new numbers and parents. A run that agrees with its log is not changed at all.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from msgspec.structs import replace

from sealstream.client.producer import Input
from sealstream.client.standing import Content, Copy, Edit, Mark, Question, Standing
from sealstream.model.atom import UnsignedAtom
from sealstream.model.entry import Message, RunEnd, ToolCall
from sealstream.model.excerpt import excerpt_atom, excerpt_entry
from sealstream.model.ids import RunId

# An entry that an earlier reader missed goes this many events after the run's last, so that it starts a new intent.
GAP_BEFORE_MISSED = 100

_SAME_MOMENT_SECONDS = 300

Likeness = Callable[[Edit], Hashable]


def _same_text(edit: Edit) -> Hashable:
    return edit.file_name, edit.content


# How the edits of one call are paired, surest first. Readers may spell a path differently, or find other text.
_LIKENESSES: tuple[Likeness, ...] = (
    lambda edit: (edit.path, edit.content),
    _same_text,
    lambda edit: (edit.path, edit.content and edit.content.size),
    lambda edit: edit.path,
    lambda edit: edit.file_name,
    lambda edit: edit.content if edit.content and any(edit.content.size) else edit.atom_id,
)


class Step:
    """An entry that was read, with the unsigned atoms that it lists."""

    def __init__(self, entry: Message | ToolCall, atoms: Sequence[UnsignedAtom] = ()) -> None:
        self.entry = entry
        self.run = entry.run
        self.atoms = {atom.id: atom for atom in atoms}
        self.mark = mark = Mark.of(excerpt_entry(entry))
        # Whether a reader made it from a log just now.
        self.is_imported = not (mark.reader or "sdk/").startswith("sdk/") and len(self.atoms) == len(mark.edits)

    @property
    def records(self) -> list[Input]:
        return [*self.atoms.values(), self.entry]

    def edits(self) -> list[Edit]:
        return [replace(edit, content=Content.of(excerpt_atom(self.atoms[edit.atom_id]))) for edit in self.mark.edits]

    def moved(self, seq: int, index: int, edits: Iterable[Edit], parent: str | None) -> "Step":
        """This step at another place in its run, with only these of its edits."""
        entry = replace(self.entry, seq=seq, transcript_event_index=index)
        if not isinstance(entry, ToolCall) or not self.atoms:
            return Step(entry)
        wanted = {edit.atom_id for edit in edits}
        kept, atoms = [], []
        for number, atom in enumerate(self.atoms.values()):
            if atom.id in wanted:
                kept.append(number)
                atoms.append(_with_parent(atom, parent))
                parent = atoms[-1].id
        if entry.details and (changes := entry.details.changes):
            entry = replace(entry, details=replace(entry.details, changes=tuple(changes[number] for number in kept)))
        paths = entry.paths and tuple(entry.paths[number] for number in kept)
        return Step(replace(entry, paths=paths or entry.paths, atom_ids=tuple(atom.id for atom in atoms)), atoms)


class Continuation:
    """One run. Give it each `Standing` with `learn`, and the log's steps in order with `fit`.

    The steps may be only a later part of the log: they start at a `seq` above 0, or they are a turn that `is_turn`.
    """

    def __init__(self, run: RunId, *, is_turn: bool = False) -> None:
        self.run = run
        self._is_turn = is_turn
        self._first_seq: int | None = None
        self.is_verbatim = False  # its records are their author's own, so they are never changed
        self._is_as_read = True  # no step so far has been changed or left out
        self._has_all_atoms = True  # the look-up could read the atoms, so an edit with no content never arrived
        self._began: float | None = None
        self._reader: str | None = None
        self._digests: dict[int, bytes] = {}
        self._first_unconfirmed = 0
        self._last: Mark | None = None
        self._last_in_log: int | None = None  # the log's own index for `_last`, once the log has reached it
        self._parents: dict[str, str | None] = {}
        self._last_atom: str | None = None
        # What is published, and has no match in the log so far.
        self._by_identity: dict[bytes, list[Mark]] = defaultdict(list)
        self._by_time: dict[Hashable, list[Mark]] = defaultdict(list)
        self._by_text: dict[Hashable, list[tuple[Mark, Edit]]] = defaultdict(list)
        self._matched: set[int | str] = set()  # seqs and atom ids

    def question(self, steps: Sequence[Step] = ()) -> Question:
        self._began = self._began or min((step.mark.time for step in steps if step.mark.time), default=None)
        self.is_verbatim |= not all(step.is_imported for step in steps)
        calls = () if self.is_verbatim else tuple(call for step in steps if (call := step.mark.call))
        return Question(self.run, self._began, self._first_unconfirmed, calls)

    def learn(self, standing: Standing) -> None:
        self._has_all_atoms = not standing.unread
        if self._is_turn and standing.expired:  # a whole log needs none, as the fold takes that part for repeats
            self._note(standing.expired)
            self._first_unconfirmed = max(self._first_unconfirmed, standing.expired.seq + 1)
        for mark in standing.marks:
            self._first_unconfirmed += mark.seq == self._first_unconfirmed
            if self._digests.get(mark.seq) != mark.digest:
                self._note(mark)
                self._by_identity[mark.identity].append(mark)
                if mark.role and mark.time:
                    self._by_time[mark.role, mark.time].append(mark)
                for edit in mark.edits:
                    self._by_text[_same_text(edit)].append((mark, edit))

    def has_confirmed(self, seq: int) -> bool:
        return seq < self._first_unconfirmed

    def conflicts_with(self, mark: Mark) -> bool:
        return self._digests.get(mark.seq, mark.digest) != mark.digest

    def fit(self, step: Step, copies: Sequence[Copy]) -> tuple[list[UnsignedAtom], Step | None]:
        """Return the atoms that published entries list but still lack, and what is to be sent of the step."""
        if self.is_verbatim:
            return [], step
        mark, self._reader = step.mark, step.mark.reader
        if self._first_seq is None:
            self._first_seq = mark.seq
            self._is_as_read = not (self._is_later_part and self._last)
        if self._is_as_read and not (self._by_identity or copies or mark.seq in self._digests):  # it is all new
            return [], self._placed(step, mark.index)
        marks = self._take_marks(mark)
        if self._last in marks:
            self._last_in_log = mark.index
        published = [edit for each in marks for edit in each.edits]
        if self._digests.get(mark.seq) == mark.digest:
            self._matched.update(edit.atom_id for edit in published)
            return [], step
        owed, edits = self._find_owed(step, published)
        if edits:
            edits = self._without_renamed(mark, self._without(edits, published, _LIKENESSES))
        for copy in copies:
            edits = self._without(edits, copy.mark.edits, _LIKENESSES if copy.is_namesake else [_same_text])
        self._is_as_read &= not marks and len(edits) == len(mark.edits) and mark.seq not in self._digests
        if marks and not edits:
            return owed, None
        if not self._is_as_read:
            step = step.moved(self._next_seq, self._index_for(mark), edits, self._last_atom)
        return owed, self._placed(step, mark.index)

    def end(self, end: RunEnd) -> RunEnd | None:
        """The end of the run as it now stands. A log that stops short of that is an older copy, and ends nothing."""
        if self.is_verbatim or not self._last:
            return end
        if self._last_in_log is None and self._last.reader == self._reader:
            return end if self._is_as_read else None
        return replace(end, seq=self._next_seq)

    @property
    def _is_later_part(self) -> bool:
        return self._is_turn or bool(self._first_seq)

    @property
    def _next_seq(self) -> int:
        return self._last.seq + 1 if self._last else 0

    def _index_for(self, mark: Mark) -> int:
        """Keep the log's own distances, which decide the intents."""
        if not self._last:
            return mark.index
        if self._last_in_log is None and self._is_later_part:
            if not self._is_turn and mark.seq == self._next_seq and mark.index >= self._last.index:
                return mark.index
            return self._last.index + (1 if self._last.role else 2)  # a call's result is an event too
        distance = GAP_BEFORE_MISSED if self._last_in_log is None else mark.index - self._last_in_log
        return self._last.index + max(distance, 0)

    def _placed(self, step: Step, index_in_log: int) -> Step:
        self._note(step.mark)
        if self._last is step.mark:
            self._last_in_log = index_in_log
        return step

    def _note(self, mark: Mark) -> None:
        self._digests[mark.seq] = mark.digest
        if mark.seq >= self._next_seq:
            self._last, self._last_in_log = mark, None
            for edit in mark.edits:
                self._parents[edit.atom_id], self._last_atom = self._last_atom, edit.atom_id

    def _take_marks(self, mark: Mark) -> list[Mark]:
        """The published entries that match this one. A call has several if a later reader found more of its edits."""
        marks = [each for each in self._by_identity.get(mark.identity, ()) if each.seq not in self._matched]
        if self._is_later_part:
            marks = [each for each in marks if not self._is_from_earlier_part(each, mark)]
        if mark.role:
            reworded = (each for each in self._by_time.get((mark.role, mark.time), ()) if each.reader != mark.reader)
            marks = (marks or [each for each in reworded if each.seq not in self._matched])[:1]
        self._matched.update(each.seq for each in marks)
        return marks

    def _is_from_earlier_part(self, published: Mark, mark: Mark) -> bool:
        """An earlier part of the log may have used the same call id, or said the same words, at another time."""
        if mark.time and published.time == mark.time:
            return False
        return self._is_turn or published.seq < (self._first_seq or 0)

    def _find_owed(self, step: Step, published: Sequence[Edit]) -> tuple[list[UnsignedAtom], list[Edit]]:
        """Make again the atoms that a broken publish listed and did not deliver. Return them, and the other edits."""
        owed, edits = [], step.edits()
        for lost in (edit for edit in published if not edit.content):
            for edit in (edit for edit in edits if edit.file_name == lost.file_name):
                atom = _with_parent(step.atoms[edit.atom_id], self._parents.get(lost.atom_id))
                if atom.id == lost.atom_id:
                    owed.append(atom)
                    self._matched.add(atom.id)
                    edits.remove(edit)
                    break
        return owed, edits

    def _without(self, edits: list[Edit], published: Sequence[Edit], likenesses: Iterable[Likeness]) -> list[Edit]:
        """The edits that are left once each published one has been paired with one like it."""
        for likeness in likenesses if published else ():
            alike = defaultdict(list)
            for old in reversed(published):
                if (old.content or not self._has_all_atoms) and old.atom_id not in self._matched:
                    alike[likeness(old)].append(old.atom_id)
            unpaired = []
            for edit in edits:
                if atom_ids := alike[likeness(edit)]:
                    self._matched.add(atom_ids.pop())
                else:
                    unpaired.append(edit)
            edits = unpaired
        return edits

    def _without_renamed(self, mark: Mark, edits: list[Edit]) -> list[Edit]:
        """Another reader may have put the same edit, at about the same time, under another call's id."""
        published = [
            old
            for text in dict.fromkeys(map(_same_text, edits))
            for other, old in self._by_text.get(text, ())
            if other.reader != mark.reader and abs((other.time or 0) - (mark.time or 0)) <= _SAME_MOMENT_SECONDS
        ]
        return self._without(edits, published, [_same_text])


def _with_parent(atom: UnsignedAtom, parent: str | None) -> UnsignedAtom:
    return UnsignedAtom.of(atom.ops, [parent] if parent else [], atom.provenance)
