"""An intent in the making, kept within the size that its record may have (rule 6)."""

import msgspec
from msgspec import Struct, field

from sealstream.clustering.rule import intent_of, trimmed_hint
from sealstream.model import limits
from sealstream.model.ids import RunId
from sealstream.model.intent import Boundary, Seal, SealedIntent, Span
from sealstream.model.journal import AtomExcerpt, EntryExcerpt

# Bytes of JSON for each list. With 5,000 ids (335 kB), the goal and the names, they stay under `limits.INTENT_BYTES`.
_PRINCIPALS_BYTES = 20_000
_PATHS_BYTES = 120_000
_TOOL_CALL_IDS_BYTES = 200_000
_BOUNDARIES_BYTES = 80_000

_json = msgspec.json.Encoder().encode


class Member(Struct, frozen=True, array_like=True, gc=False, order=True):
    index: int
    atom_id: str
    tool_call_id: str | None


class Names(Struct, array_like=True, gc=False):
    """Distinct names in order of arrival, for as long as there is room. A negative `room` means that some were lost."""

    room: int
    kept: dict[str, None] = {}

    def add(self, name: str | None) -> None:
        if name is not None and name not in self.kept and self.room >= 0:
            self.room -= len(_json(name)) + len(",")
            if self.room >= 0:
                self.kept[name] = None


class Draft(Struct, array_like=True):
    members: list[Member] = []
    entries: set[bytes] = set()
    start: int = 0
    end: int = 0
    hints: set[str] = set()
    goal_bytes: int = 0
    complete: bool = True
    principals: Names = field(default_factory=lambda: Names(_PRINCIPALS_BYTES))
    paths: Names = field(default_factory=lambda: Names(_PATHS_BYTES))
    tool_call_ids: Names = field(default_factory=lambda: Names(_TOOL_CALL_IDS_BYTES))
    boundaries: list[Boundary] = []
    boundaries_room: int = _BOUNDARIES_BYTES

    @property
    def is_full(self) -> bool:
        return len(self.members) >= limits.INTENT_ATOMS

    def has_room_for(self, entry: EntryExcerpt) -> bool:
        hint = entry.goal_description
        return not hint or self.goal_bytes + self._goal_growth(trimmed_hint(hint)) <= limits.INTENT_GOAL_BYTES

    def add(self, atom: AtomExcerpt, entry: EntryExcerpt) -> None:
        if not self.members or entry.index < self.start:
            self.start = entry.index
        self.end = max(self.end, entry.index)
        self.members.append(Member(entry.index, atom.id, atom.tool_call_id))
        self.principals.add(atom.principal)
        self.tool_call_ids.add(atom.tool_call_id)
        if entry.digest not in self.entries:
            self._add_entry(entry)

    def add_boundary(self, boundary: Boundary) -> None:
        self.boundaries_room -= len(_json(boundary)) + len(",")
        if self.boundaries_room >= 0:
            self.boundaries.append(boundary)

    def sealed(self, run: RunId, seal: Seal) -> SealedIntent:
        members, span = sorted(self.members), Span(run.transcript_ref, self.start, self.end)
        calls = (member.tool_call_id for member in members)
        intent = intent_of([member.atom_id for member in members], self.hints, calls, run.agent_run_id, span)
        rooms = {
            "principals": self.principals.room,
            "paths": self.paths.room,
            "tool_call_ids": self.tool_call_ids.room,
            "boundaries": self.boundaries_room,
        }
        return SealedIntent(
            **msgspec.structs.asdict(intent),
            agent_run_id=run.agent_run_id,
            principals=tuple(sorted(self.principals.kept)),
            paths=tuple(sorted(self.paths.kept)),
            tool_call_ids=tuple(self.tool_call_ids.kept),
            seal=seal,
            boundaries=tuple(self.boundaries),
            truncated=tuple(name for name, room in rooms.items() if room < 0),
        )

    def _add_entry(self, entry: EntryExcerpt) -> None:
        self.entries.add(entry.digest)
        if entry.goal_description and (hint := trimmed_hint(entry.goal_description)):
            self.goal_bytes += self._goal_growth(hint)
            self.hints.add(hint)
        self.tool_call_ids.add(entry.tool_call_id)
        for path in entry.paths:
            self.paths.add(path)

    def _goal_growth(self, hint: str) -> int:
        """Measured as JSON, where a control character takes six bytes. The quotes stand in for the separator."""
        if not hint or hint in self.hints:
            return 0
        return len(_json(hint)) - (0 if self.hints else len("; "))
