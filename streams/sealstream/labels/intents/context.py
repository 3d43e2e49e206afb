"""Finds, in a run's log, what was said and done around one intent's edits."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from sealstream.fold.dispute import LogItem
from sealstream.labels.intents.commits import Commit, commits_of
from sealstream.model.entry import NO_DETAILS
from sealstream.model.intent import SealedIntent
from sealstream.model.journal import AtomExcerpt, EntryExcerpt
from sealstream.text.paths import kind_of

_FILLER_GOAL = re.compile(r"(?:tool call|agent run) .* events \d+\.\.\d+", re.DOTALL)

_MAX_HINTS = 20
_MAX_PATHS = 200
_MAX_REQUESTS = 3
_MAX_EDITS_READ = 14

# What a reviewer would pass over: generated files, pictures, and the text of a commit or a pull request.
_BY_PRODUCT = re.compile(
    r"[.-]lock(?:\.\w+)?$|\.(?:sum|snap|png|jpe?g|gif|pdf|gz|zip|db|sqlite|bak|log|pyc)(?:-\w+)?$|\.stories\."
    r"|commit[-_]?(?:msg|message)|pr[-_].*body|(?:^|/)(?:memory|\.?tmp|dist|\.changeset)/",
    re.IGNORECASE,
)
_WEIGHT_OF_KIND = {"scratch": 0.05, "plan": 0.25, "test": 0.3, "docs": 0.5}


class Edit(NamedTuple):
    path: str
    atom: AtomExcerpt
    added: str  # the lines that only the new text has
    removed: str

    @classmethod
    def of(cls, path: str, atom: AtomExcerpt) -> "Edit":
        return cls(path, atom, _lines_beyond(atom.inserted, atom.deleted), _lines_beyond(atom.deleted, atom.inserted))

    @property
    def is_whole(self) -> bool:
        atom = self.atom
        return atom.inserted_characters + atom.deleted_characters <= len(atom.inserted) + len(atom.deleted)

    def reversed(self) -> "Edit":
        atom = self.atom
        undone = replace(
            atom, inserted=atom.deleted, deleted=atom.inserted, deleted_characters=atom.inserted_characters
        )
        return Edit(self.path, undone, self.removed, self.added)


class IntentContext(Struct, frozen=True):
    """The entries around an intent. `before` and `after` reach only as far as another intent's edit."""

    earlier: Sequence[LogItem]
    before: Sequence[LogItem]
    during: Sequence[LogItem]  # from the first edit to the last
    after: Sequence[LogItem]
    later: Sequence[LogItem]
    requests: tuple[str, ...]  # the person's in `before`, the latest first
    request: str  # the latest that is more than a go-ahead, even if it is in `earlier`
    summary: str
    commits: tuple[Commit, ...]
    hints: tuple[str, ...]
    paths: dict[str, int]  # how many edits each had, the weightiest file first
    weights: dict[str, float]  # each file's share of what a reviewer would read
    changes: dict[str, str]  # the files that the intent, taken whole, created or deleted
    edits: tuple[Edit, ...]  # the largest few of the weightiest files
    is_aside: bool  # nothing in the project was edited, only the agent's plans, notes or scratch files

    @property
    def lead_in(self) -> list[str]:
        """What the assistant said between the request and the first edit, the latest first."""
        return list(said("assistant", until_request(self.before[::-1])))

    @property
    def last_edit_time(self) -> str | None:
        return (self.during[-1].entry.timestamp or self.during[-1].atoms[-1].timestamp) if self.during else None


def gather(intent: SealedIntent, log: Sequence[LogItem]) -> IntentContext:
    atoms = frozenset(intent.atoms)
    all_edits = [at for at, item in enumerate(log) if item.atoms]
    own = [at for at in all_edits if log[at].atoms[0].id in atoms]
    first, stop = (own[0], own[-1] + 1) if own else (len(log), len(log))
    start = max((at + 1 for at in all_edits if at < first), default=0)
    end = min((at for at in all_edits if at >= stop), default=len(log))
    requests = tuple(said("user", log[start:first][::-1]))[:_MAX_REQUESTS]
    asked = [*requests, next(said("user", log[:start][::-1]), "")]
    project_edits = [at for at in all_edits if not is_aside(log[at].entry)]
    in_project = sorted({*own}.intersection(project_edits))
    by_path, changes = _by_path([log[at] for at in in_project or own])
    weights = _weights(by_path or {path: [] for path in intent.paths[:_MAX_PATHS]})
    return IntentContext(
        earlier=log[:start],
        before=log[start:first],
        during=log[first:stop],
        after=log[stop:end],
        later=log[end:],
        requests=requests,
        request=next((text for text in asked if len(text.split()) > 3 or not text.isascii()), asked[0]),
        summary=_summary(log[first:end], is_cut_off=end < len(log)),
        commits=commits_of(log, project_edits, frozenset(in_project)) if in_project else (),
        hints=tuple(goal_hints(intent)),
        paths={path: len(by_path.get(path, ())) or 1 for path in weights if path},
        weights=weights,
        changes=changes,
        edits=_largest(by_path, weights),
        is_aside=bool(own) and not in_project,
    )


def goal_hints(intent: SealedIntent) -> list[str]:
    """The hints in an intent's goal. Without any, the rule writes a goal that only names the span."""
    return [] if _FILLER_GOAL.fullmatch(intent.goal_description) else intent.goal_description.split("; ")[:_MAX_HINTS]


def said(role: str, items: Sequence[LogItem]) -> Iterator[str]:
    return (item.entry.text for item in items if item.entry.role == role and item.entry.text.strip())


def until_request(items: Sequence[LogItem]) -> Sequence[LogItem]:
    return items[: next((at for at, item in enumerate(items) if item.entry.role == "user"), len(items))]


def is_aside(edit: EntryExcerpt) -> bool:
    """Whether it touches only the agent's own files. A plan that is kept in the project is part of the project."""
    if (changes := (edit.details or NO_DETAILS).changes) and all(change.is_agents_own for change in changes):
        return True
    return bool(edit.paths) and all(kind_of(path) == "scratch" or ".claude/plans/" in path for path in edit.paths)


def _summary(since_first_edit: Sequence[LogItem], is_cut_off: bool) -> str:
    """The assistant's last words in the turn of the first edit, unless that turn went on to another intent."""
    turn = until_request(since_first_edit)
    if is_cut_off and len(turn) == len(since_first_edit):
        return ""
    return turn[-1].entry.text if turn and turn[-1].entry.role == "assistant" else ""


def _by_path(edits: Sequence[LogItem]) -> tuple[dict[str, list[AtomExcerpt]], dict[str, str]]:
    """Each file's atoms, and its fate. Where an entry does not pair atoms and files, the first file has them all."""
    atoms: dict[str, list[AtomExcerpt]] = {}
    fates: dict[str, str] = {}
    for item in edits:
        paths, changes = item.entry.paths or ("",), (item.entry.details or NO_DETAILS).changes
        for place, atom in enumerate(item.atoms):
            path = paths[place if len(paths) == len(item.atoms) else 0]
            kind = changes[place].kind if place < len(changes) else "modified"
            if kind == "deleted" or (kind == "created" and path not in atoms):
                fates[path] = "passing" if fates.get(path) == "created" else kind
            elif fates.get(path) in ("deleted", "passing"):
                del fates[path]
            atoms.setdefault(path, []).append(atom)
        for path in paths:
            atoms.setdefault(path, [])
    lasting = {path: each for path, each in atoms.items() if fates.get(path) != "passing"}
    return lasting or atoms, fates


def _weights(by_path: dict[str, list[AtomExcerpt]]) -> dict[str, float]:
    weights: Counter[str] = Counter()
    for path, atoms in by_path.items():
        weight = 0.05 if _BY_PRODUCT.search(path[-100:]) else _WEIGHT_OF_KIND.get(kind_of(path), 1.0)
        weights[path] = 1 + int(100 * weight * (50 + sum(map(_size, atoms))) ** 0.5)
    total = weights.total()
    return {path: weight / total for path, weight in weights.most_common(_MAX_PATHS)}


def _largest(by_path: dict[str, list[AtomExcerpt]], paths: Iterable[str]) -> tuple[Edit, ...]:
    """Each file's largest edit, then each one's second largest, and so on."""
    rows = (
        [(path, atom) for atom in sorted(by_path.get(path, ()), key=_size, reverse=True)]
        for path in islice(paths, _MAX_EDITS_READ // 2 + 1)
    )
    return tuple(Edit.of(*each) for each in islice(filter(None, chain(*zip_longest(*rows))), _MAX_EDITS_READ))


def _size(atom: AtomExcerpt) -> int:
    """Text that stands on both sides of an edit is mostly context."""
    inserted, deleted = atom.inserted_characters, atom.deleted_characters
    return max(inserted, deleted) - min(inserted, deleted) // 2


def _lines_beyond(text: str, other: str) -> str:
    if not other:
        return text
    known = set(map(str.strip, other.split("\n")))
    return "\n".join([line for line in text.split("\n") if line.strip() not in known]).strip("\n")
