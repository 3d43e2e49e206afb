"""A stretch of a run as a short story for a chat model: prompts, remarks, commits, to-do items and edits.

The stretch's disputes cut its edits into numbered parts, and each edit's line starts with its part's number.
"""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from sealstream.fold.dispute import Dispute, LogItem
from sealstream.text.prose import shortened

DIGEST_CHARACTERS = 32_000

_PATHS = 3
_PATH_CHARACTERS = 80
_SUBJECT_CHARACTERS = 120

# JSON lets these line breaks through. With no "<", text cannot spell most models' control tokens either.
_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<\x85\u2028\u2029"}
_RULED_LINE = re.compile(r"(\W)\1{3,}")  # also masked text; either would use up a line's few characters


class _Detail(NamedTuple):
    """Characters for each kind of text, and how many lines a part keeps at each of its ends."""

    prompt: int
    remark: int
    snippet: int
    lines: int


_DETAILS = (
    _Detail(500, 240, 80, 40),
    _Detail(500, 160, 50, 15),
    _Detail(350, 100, 30, 8),
    _Detail(250, 60, 0, 4),
    _Detail(120, 40, 0, 2),
)


class _Line(NamedTuple):
    part: int
    kind: str
    text: str
    paths: tuple[str, ...] = ()


def digest(disputes: Sequence[Dispute]) -> str:
    """Dispute n lies between parts n and n + 1, counting from 1. A long stretch is told in less detail."""
    lines = _without_repeats(_story(disputes))
    for detail in _DETAILS:
        text = "\n".join(_rendered(lines, detail))
        if len(text) <= DIGEST_CHARACTERS:
            break
    return text


def _story(disputes: Sequence[Dispute]) -> Iterator[_Line]:
    """Whatever is said in a disputed gap goes with the part after it, which it introduces."""
    items = {item.entry.digest: item for dispute in disputes for item in (*dispute.log, *dispute.ahead)}
    indexed: list[tuple[int, LogItem | str]] = [(item.entry.index, item) for item in items.values()]
    # The log may not reach back to the edit before a long gap, and the batch rule has no log at all.
    edited = {item.entry.index for item in items.values() if item.atoms}
    sides = {side.transcript_event_index: side for each in disputes for side in (each.previous, each.next)}
    indexed += [(index, side.goal_description or "") for index, side in sides.items() if index not in edited]
    starts = [dispute.previous.transcript_event_index + 1 for dispute in disputes]
    for index, item in sorted(indexed, key=lambda pair: pair[0]):
        part = bisect_right(starts, index) + 1
        yield from [_Line(part, "edit", item)] if isinstance(item, str) else _lines_of(item, part)


def _lines_of(item: LogItem, part: int) -> Iterator[_Line]:
    entry, facts = item.entry, item.entry.facts
    if entry.role in ("user", "assistant") and (said := entry.text.strip() or " ".join(entry.attachments)):
        yield _Line(part, "USER" if entry.role == "user" else "AGENT", said)
    if item.atoms:
        yield _Line(part, "edit", _change_in(item), entry.paths)
    for status, kind in (("completed", "DONE"), ("in_progress", "TODO")):
        yield from (_Line(part, kind, todo.text) for todo in facts.todos if todo.status == status)
    if facts.commit and facts.commit.succeeded:
        yield _Line(part, "COMMIT", facts.commit.subject or "")


def _change_in(item: LogItem) -> str:
    """The goal hint comes last. In an agent's log it repeats the prompt, which would pose as the file's text."""
    atom, changes = item.atoms[0], item.entry.facts.changes
    if changes and all(change.is_agents_own for change in changes):
        return "(agent's own plan or notes)"
    if atom.inserted.strip():
        return atom.inserted
    if atom.deleted.strip():
        return f"(removes) {atom.deleted}"
    if changes and changes[0].kind == "deleted":
        return "(deletes or moves)"  # a move starts with a deletion
    return item.entry.goal_description or ""


def _without_repeats(lines: Iterator[_Line]) -> list[_Line]:
    """Of several remarks in a row, the last says what was done or comes next. A to-do item is told only once."""
    kept: list[_Line] = []
    started: set[str] = set()
    for line in lines:
        if line.kind == "TODO":
            started.add(line.text)
        elif line.kind == "DONE" and line.text in started:
            continue
        if kept and (kept[-1].kind == line.kind == "AGENT" or kept[-1] == line):
            kept.pop()
        kept.append(line)
    return kept


def _rendered(lines: list[_Line], detail: _Detail) -> Iterator[str]:
    for _, group in groupby(lines, key=lambda line: line.part):
        part = list(group)
        # A part's first edit, and what was said just before it, matter most.
        first = next((at for at, line in enumerate(part) if line.kind == "edit"), 0)
        prompts = [at for at, line in enumerate(part[:first]) if line.kind == "USER"][-detail.lines :]
        near = range(first - detail.lines, first + detail.lines)
        shown = {*prompts, *near, *range(len(part) - detail.lines, len(part))}
        for is_shown, places in groupby(range(len(part)), key=shown.__contains__):
            run = [part[at] for at in places]
            yield from (_text_of(line, detail) for line in run) if is_shown else [f"({len(run)} lines left out)"]


def _text_of(line: _Line, detail: _Detail) -> str:
    if line.kind != "edit":
        width = {"USER": detail.prompt, "AGENT": detail.remark}.get(line.kind, _SUBJECT_CHARACTERS)
        return f"{line.kind} {_quoted(line.text, width)}"
    paths = ["/".join(re.split(r"[\\/]", path)[-3:])[-_PATH_CHARACTERS:] for path in line.paths[:_PATHS]]
    words = [f"PART {line.part} edit", *(_quoted(path, _PATH_CHARACTERS) for path in paths)]
    if len(line.paths) > _PATHS:
        words.append(f"and {len(line.paths) - _PATHS} more")
    if width := detail.snippet if line.paths else detail.prompt:
        words += ["|", _quoted(line.text, width)]
    return " ".join(words)


def _quoted(text: str, characters: int) -> str:
    """A JSON string on one line, where the log's text cannot pose as a line of the digest."""
    brief = shortened(_RULED_LINE.sub(r"\1\1\1", " ".join(text.split())), characters)
    return json.dumps(brief, ensure_ascii=False).translate(_ESCAPES)
