"""An intent in the making, kept within the size that its record may have (rule 6)."""

import msgspec
from msgspec import Struct, field

from sealstream.clustering.rule import intent_of, seal, trimmed_hint
from sealstream.model import limits
from sealstream.model.ids import RunId
from sealstream.model.intent import Boundary, Observation, Seal, SealedIntent
from sealstream.model.journal import AtomExcerpt, EntryExcerpt

# Bytes of JSON for each list. With 5,000 ids (335 kB), the goal and the names, they stay under `limits.INTENT_BYTES`.
_ROOM = {"principals": 20_000, "paths": 120_000, "tool_call_ids": 200_000, "boundaries": 80_000}

_json = msgspec.json.Encoder().encode


class Member(Struct, frozen=True, array_like=True, gc=False, order=True):
    index: int
    atom_id: str
    tool_call_id: str | None


class Draft(Struct, array_like=True):
    members: list[Member] = []
    entries: set[bytes] = set()
    start: int = 0
    end: int = 0
    hints: set[str] = set()
    goal_bytes: int = 0
    complete: bool = True
    boundaries: list[Boundary] = []
    names: dict[str, dict[str, None]] = field(
        default_factory=lambda: {"principals": {}, "paths": {}, "tool_call_ids": {}}
    )
    room: dict[str, int] = field(default_factory=_ROOM.copy)

    @property
    def is_full(self) -> bool:
        return len(self.members) >= limits.INTENT_ATOMS

    def has_room_for(self, entry: EntryExcerpt) -> bool:
        return self.goal_bytes + self._goal_growth(trimmed_hint(entry.goal_description)) <= limits.INTENT_GOAL_BYTES

    def add(self, atom: AtomExcerpt, entry: EntryExcerpt) -> None:
        self.start = min(self.start, entry.index) if self.members else entry.index
        self.end = max(self.end, entry.index)
        self.members.append(Member(entry.index, atom.id, atom.tool_call_id))
        self._add_name("principals", atom.principal)
        self._add_name("tool_call_ids", atom.tool_call_id)
        if entry.digest in self.entries:
            return
        self.entries.add(entry.digest)
        if hint := trimmed_hint(entry.goal_description):
            self.goal_bytes += self._goal_growth(hint)
            self.hints.add(hint)
        self._add_name("tool_call_ids", entry.tool_call_id)
        for path in entry.paths:
            self._add_name("paths", path)

    def add_boundary(self, boundary: Boundary) -> None:
        if self._fits("boundaries", boundary):
            self.boundaries.append(boundary)

    def sealed(self, run: RunId, mark: Seal) -> SealedIntent:
        reference, run_id = run
        observations = [
            Observation(member.atom_id, run_id, reference, member.index, member.tool_call_id)
            for member in sorted(self.members)
        ]
        return msgspec.structs.replace(
            seal(intent_of(observations, self.hints), run_id),
            principals=tuple(sorted(self.names["principals"])),
            paths=tuple(sorted(self.names["paths"])),
            tool_call_ids=tuple(self.names["tool_call_ids"]),
            seal=mark,
            boundaries=tuple(self.boundaries),
            truncated=tuple(name for name in _ROOM if self.room[name] < 0),
        )

    def _goal_growth(self, hint: str) -> int:
        """Measured as JSON, where a control character takes six bytes. The quotes stand in for the separator."""
        if not hint or hint in self.hints:
            return 0
        return len(_json(hint)) - (0 if self.hints else len("; "))

    def _add_name(self, kind: str, name: str | None) -> None:
        if name is not None and name not in self.names[kind] and self._fits(kind, name):
            self.names[kind][name] = None

    def _fits(self, kind: str, item: str | Boundary) -> bool:
        if self.room[kind] >= 0:
            self.room[kind] -= len(_json(item)) + len(",")
        return self.room[kind] >= 0
