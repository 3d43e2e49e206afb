"""Where a run stands: what a producer must know of its published part to go on with it.

`Standings` is the only way to ask. Questions and answers are plain data with no prompt, code or path in them, so a
server can answer for a producer that may not read the topics.
"""

import hashlib
from collections.abc import Sequence
from datetime import datetime
from typing import Protocol

import msgspec
from msgspec import Struct

from sealstream.model.ids import RunId
from sealstream.model.journal import AtomExcerpt, EntryExcerpt
from sealstream.text.paths import file_name

_FINGERPRINT_BYTES = 8
_encode = msgspec.msgpack.Encoder().encode


class Content(Struct, frozen=True, array_like=True, gc=False):
    """A fingerprint of an atom's text, and its size. Different masking changes `text`, but never `size`."""

    text: bytes
    size: tuple[int, int]

    @classmethod
    def of(cls, atom: AtomExcerpt) -> "Content":
        size = atom.inserted_characters, atom.deleted_characters
        return cls(fingerprint(atom.inserted, atom.deleted, size), size)


class Edit(Struct, frozen=True, array_like=True, gc=False):
    """An atom that an entry lists, with fingerprints of its file. It has no `content` if it never arrived."""

    atom_id: str
    path: bytes
    file_name: bytes
    content: Content | None = None


class Mark(Struct, frozen=True, array_like=True, gc=False):
    """An entry that holds a `seq`. `identity` is a fingerprint of a call's id, or of a message's time and text."""

    seq: int
    index: int
    digest: bytes
    identity: bytes
    role: str | None  # None for a tool call
    time: float | None
    reader: str | None
    edits: tuple[Edit, ...]

    @classmethod
    def of(cls, entry: EntryExcerpt) -> "Mark":
        assert entry.seq is not None
        edits = _edits(entry.atom_ids, entry.paths) if entry.atom_ids else ()
        identity = fingerprint(entry.timestamp, entry.text) if entry.role else fingerprint(entry.tool_call_id)
        time = _seconds(entry.timestamp)
        return cls(entry.seq, entry.index, entry.digest, identity, entry.role, time, entry.facts.reader, edits)

    @property
    def call(self) -> bytes | None:
        """What identifies a call with edits in any run. An id alone does not, as some logs just count their calls."""
        return fingerprint(self.identity, self.time) if self.edits and self.time else None


class Question(Struct, frozen=True):
    """Asks for a run's marks from `first_seq` on, and for other runs' marks of these `calls`.

    `began` is the time of the run's first entry, in seconds since 1970. Nothing of it was published before then.
    `principal` is whom the asker signs for, and `key` the public key that it signs with.
    """

    run: RunId
    began: float | None = None
    first_seq: int = 0
    calls: tuple[bytes, ...] = ()
    principal: str | None = None
    key: bytes | None = None


class Copy(Struct, frozen=True):
    """A call that another run holds. That run `is_namesake` if it has the same `agent_run_id`."""

    mark: Mark
    is_namesake: bool


class Standing(Struct, frozen=True):
    """The marks are in order, and each is the first entry to take its `seq`. `unread` says why some may be missing.

    If a principal other than the asker's owns the run, and a worker has seen that, `owner` names it.
    """

    marks: tuple[Mark, ...] = ()
    copies: tuple[Copy, ...] = ()
    unread: str | None = None
    owner: str | None = None
    expired: Mark | None = None  # from a gateway: the place of the last entry that has expired
    is_erased: bool = False  # the run or its session is, so nothing more is to be sent


class Standings(Protocol):
    def look_up(self, questions: Sequence[Question]) -> list[Standing]:
        """An answer to each question. It covers all that the broker has acknowledged, whether or not a worker runs."""


def mark_of(entry: EntryExcerpt) -> Mark | None:
    """None for an entry that holds no `seq`. A run's end only counts the entries before it."""
    return None if entry.seq is None or entry.kind == "run_end" else Mark.of(entry)


def fingerprint(*values: object) -> bytes:
    return hashlib.sha256(_encode(values)).digest()[:_FINGERPRINT_BYTES]


def _edits(atom_ids: Sequence[str], paths: Sequence[str]) -> tuple[Edit, ...]:
    paths = paths if len(paths) == len(atom_ids) else [""] * len(atom_ids)
    return tuple(
        Edit(atom_id, fingerprint(path), fingerprint(file_name(path)))
        for atom_id, path in zip(atom_ids, paths, strict=True)
    )


def _seconds(timestamp: str | None) -> float | None:
    try:
        return datetime.fromisoformat(timestamp).timestamp() if timestamp else None
    except (ValueError, OverflowError):
        return None
