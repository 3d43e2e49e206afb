"""Works out which of a run's commits hold an intent's edits."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from sealstream.fold.dispute import LogItem
from sealstream.model.journal import EntryExcerpt
from sealstream.model.limits import EXCERPT_CHARACTERS
from sealstream.text.commands import commit_subject, commits_all, makes_commit

_ADD = re.compile(r"\bgit (?:-C \S+ )?(?:add|rm) ((?:\\\n|[^\n;&|])+)")
_ANY_FILE = re.compile(r"[*$`{]|(?<!\S)(?:\.|-[Au]|--all|--update)(?!\S)")


class Commit(NamedTuple):
    """A commit that may hold some of the intent's edits."""

    subject: str
    share: float  # of the intent's edits, those that it holds, with the larger counting for more
    purity: float  # of all the edits that it holds, those that are the intent's
    is_alone: bool  # if not, several commits in a row divided those edits among them, and the log does not say how
    turns_later: int  # how often the person spoke between its last edit of the intent's and the commit


class Holding(NamedTuple):
    """A commit's place in the log, and the places of the edits that it holds."""

    at: int
    subject: str
    edits: list[int]


def holdings(log: Sequence[EntryExcerpt], edits: Sequence[int], own: frozenset[int]) -> list[Holding]:
    """`edits` and `own` are places in the log. A commit holds the edits that `git add` named, or else the latest."""
    made: list[Holding] = []
    waiting: list[int] = []
    latest: list[int] = []
    commands: list[str] = []
    is_edit, last, is_committed = frozenset(edits), max(own), False
    earlier = (at for at in range(min(own), -1, -1) if subject_committed(log[at]) is not None)
    start = min(next(earlier, -1) + 1, min(own))
    for at, entry in enumerate(log[start:], start):
        if at in is_edit:
            if is_committed and at > last and own.isdisjoint(waiting):
                break
            if is_committed:
                latest, is_committed = [], False
            latest.append(at)
            waiting.append(at)
        if not entry.role and "git " in entry.text:
            commands.append(entry.text)
        if (subject := subject_committed(entry)) is not None:
            if staged := _staged(commands):
                held = [each for each in waiting if _is_among(log[each].paths, staged)]
                latest = sorted({*latest}.difference(held))
            else:
                held = latest
            made.append(Holding(at, subject, held))
            waiting, commands, is_committed = sorted({*waiting}.difference(held)), [], True
    return made


def commits_of(log: Sequence[LogItem], edits: Sequence[int], own: frozenset[int]) -> tuple[Commit, ...]:
    made = holdings([item.entry for item in log], edits, own)
    sizes = {at: bulk(log[at]) for at in own}
    found = {
        subject: Commit(
            subject,
            sum(sizes[each] for each in ours) / sum(sizes.values()),
            len(ours) / len(held),
            all(other in ("", subject) or others != held for _, other, others in made),
            sum(item.entry.role == "user" for item in log[max(ours) : at]),
        )
        for at, subject, held in made
        if subject and (ours := own.intersection(held))
    }
    return tuple(found.values())


def bulk(edit: LogItem) -> float:
    """How much an edit counts. A large one counts for more, but not in proportion."""
    return math.sqrt(50 + sum(atom.inserted_characters for atom in edit.atoms))


def subject_committed(call: EntryExcerpt) -> str | None:
    """The subject of the call's commit, which may be unknown and so empty, or None if it made none."""
    if call.details and (commit := call.details.commit):
        return (commit.subject or "") if commit.succeeded else None
    is_commit = not (call.role or call.failed) and "commit" in call.text and makes_commit(call.text)
    return commit_subject(call.text) if is_commit else None


def _staged(commands: list[str]) -> list[str]:
    """The files and folders that the commands stage by name, or nothing if they may have staged others too."""
    names = []
    for command in commands:
        if commits_all(command):
            return []
        for added in _ADD.finditer(command):
            if _ANY_FILE.search(added[1]) or added.end() >= EXCERPT_CHARACTERS:
                return []
            names += [name.strip("\"'").lstrip("./").rstrip("/") for name in added[1].split() if name[0] not in "-\\"]
    return names


def _is_among(paths: Sequence[str], staged: list[str]) -> bool:
    """Either may be relative to a folder that the other is not."""
    bare = [path.replace("\\", "/").lstrip("./").replace("/.", "/") for path in paths]
    names = [name.replace("/.", "/") for name in staged]
    return any(f"/{name}/" in f"/{path}/" or name.endswith(f"/{path}") for path in bare for name in names)
