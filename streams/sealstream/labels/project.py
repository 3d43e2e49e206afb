"""What a project has written down: its plan, a Markdown task list, and its decisions, a folder of Markdown files."""

import re
from collections.abc import Iterable
from pathlib import Path

import msgspec

from sealstream.errors import FileError
from sealstream.files import read_text
from sealstream.labels.words import stems, tidy

MAX_NOTES = 5_000
NOTE_CHARACTERS = 600

_HEADING = re.compile(r" {0,3}#{1,6}\s+(.*)")
_ITEM = re.compile(r"\s*(?:[-*+]|\d{1,9}[.)])\s+(?:\[([ xX~/-]?)\]\s*)?(\S.*)")
# These say what to do and not to what, so sharing one does not make two tasks the same.
_COMMON = stems(
    """add build change check create deploy design document file fix implement improve make new remove review
    set support test update use work write code bug issue task"""
)


class Note(msgspec.Struct, frozen=True):
    """A task of the plan, under its track, or a decision, under its file's name."""

    title: str
    place: str
    subjects: frozenset[str]
    done: bool = False


def subjects_of(text: str) -> frozenset[str]:
    return stems(re.sub(r"[/_.]", " ", text[:NOTE_CHARACTERS])) - _COMMON


def nearest(notes: Iterable[Note], subjects: frozenset[str]) -> Note | None:
    """The note that shares most with a request: at least two subjects, or half of what either has."""
    best, best_score = None, 0.0
    for note in notes:
        shared = len(note.subjects & subjects)
        if shared and (shared >= 2 or min(len(subjects), len(note.subjects)) <= 2):
            score = shared + shared / len(note.subjects) - note.done
            if score > best_score:
                best, best_score = note, score
    return best


def load_plan(path: Path) -> tuple[Note, ...]:
    """Every list item is a task, and the heading above it is its track."""
    tasks, track, in_code = [], "", False
    for line in tidy(read_text(path)).split("\n"):
        if line.lstrip().startswith(("```", "~~~")):
            in_code = not in_code
        elif in_code:
            continue
        elif heading := _HEADING.match(line):
            track = heading[1].strip(" #")[:NOTE_CHARACTERS]
        elif item := _ITEM.match(line):
            title = item[2].strip()[:NOTE_CHARACTERS]
            tasks.append(Note(title, track, subjects_of(title), done=item[1] in ("x", "X")))
            if len(tasks) > MAX_NOTES:
                raise FileError(f"{path}: more than the limit of {MAX_NOTES:,} tasks")
    if not tasks:
        raise FileError(f"{path}: no tasks; a plan is a Markdown list, with lines such as '- [ ] Add the login form'")
    return tuple(tasks)


def load_decisions(folder: Path) -> tuple[Note, ...]:
    """A decision is known by its first heading, or else by its file's name."""
    if not folder.is_dir():
        raise FileError(f"{folder}: not a folder; decisions are a folder of Markdown files")
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".md", ".markdown"))
    if len(paths) > MAX_NOTES:
        raise FileError(f"{folder}: more than the limit of {MAX_NOTES:,} decisions")
    return tuple(_decision(path) for path in paths if path.is_file() and not path.name.startswith("."))


def _decision(path: Path) -> Note:
    headings = filter(None, map(_HEADING.match, tidy(read_text(path)).split("\n")))
    title = next((heading[1].strip(" #")[:NOTE_CHARACTERS] for heading in headings), tidy(path.stem))
    return Note(title, tidy(path.name), subjects_of(title) - {"adr"})
