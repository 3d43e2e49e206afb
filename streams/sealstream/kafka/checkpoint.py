"""Where a run's log stands, so that another process can go on with it."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from sealstream.errors import InvalidRecord
from sealstream.kafka.atoms import run_events
from sealstream.kafka.connection import Connection
from sealstream.kafka.partitioner import partition_of
from sealstream.kafka.reading import Reader
from sealstream.model.codec import decode_entry
from sealstream.model.excerpt import excerpt_entry
from sealstream.model.ids import RunId
from sealstream.model.journal import EntryExcerpt
from sealstream.transcripts.goal_hints import goal_hint


class Checkpoint(NamedTuple):
    """The next entry's numbers, the last atom, and the goal hint in force. As a tuple, it is plain JSON."""

    seq: int = 0
    event_index: int = 0
    parent: str | None = None
    goal: str | None = None


def find_checkpoint(connection: Connection, run: RunId) -> Checkpoint:
    """Read it off the topics: `tool-calls` has what no worker has seen yet, and the journal what has expired."""
    with Reader(connection) as reader:
        entries = _by_seq(_sent(reader, run))
        if len(entries) <= max(entries, default=0):
            entries |= _by_seq(event for event in run_events(reader, run) if isinstance(event, EntryExcerpt))
    checkpoint = Checkpoint()
    for seq, entry in sorted(entries.items()):
        checkpoint = Checkpoint(
            seq + 1,
            entry.index + (2 if entry.kind == "tool_call" else 1),
            entry.atom_ids[-1] if entry.atom_ids else checkpoint.parent,
            (entry.role == "user" and goal_hint(entry.text)) or checkpoint.goal,
        )
    return checkpoint


def _sent(reader: Reader, run: RunId) -> Iterator[EntryExcerpt]:
    key = run.key
    for record in reader.read("tool-calls", partition_of(key, reader.partition_count("tool-calls"))):
        if record.key == key:
            with contextlib.suppress(InvalidRecord):  # the intake rejects it, so it takes no number
                if (entry := decode_entry(record.value or b"")).run == run:
                    yield excerpt_entry(entry)


def _by_seq(entries: Iterator[EntryExcerpt]) -> dict[int, EntryExcerpt]:
    numbered: dict[int, EntryExcerpt] = {}
    for entry in entries:
        if entry.seq is not None and entry.kind != "run_end":
            numbered.setdefault(entry.seq, entry)
    return numbered
