"""Glances at the index that stay cheap however large it is: a run in a list, the latest intents, what has changed."""

from msgspec import Struct

from sealstream.labels.index.database import Index
from sealstream.labels.index.intents import LabelledIntent, intent_numbered
from sealstream.model.ids import RunId

_OF_RUN = "WHERE run = (SELECT run FROM runs WHERE transcript_ref = ? AND agent_run_id = ?)"
_LARGEST = 4
_SHAPE = 60


class Preview(Struct, frozen=True):
    """A run's `largest` intents, largest first. `shape` is the atoms and the action type of its first ones."""

    largest: list[LabelledIntent]
    shape: list[tuple[int, str | None]]


def preview_of(index: Index, run: RunId) -> Preview:
    with index.snapshot():
        largest = index.rows(f"SELECT intent FROM intents {_OF_RUN} ORDER BY atoms DESC, intent LIMIT {_LARGEST}", *run)
        shape = index.rows(f"SELECT atoms, action_type FROM intents {_OF_RUN} ORDER BY at, intent LIMIT {_SHAPE}", *run)
        return Preview([intent_numbered(index, number) for (number,) in largest], shape)


def latest_arrivals(index: Index, count: int) -> list[LabelledIntent]:
    """In the order of indexing, last first, so that an old transcript shows up when it is published."""
    with index.snapshot():
        rows = index.rows("SELECT intent FROM intents ORDER BY intent DESC LIMIT ?", count)
        return [intent_numbered(index, number) for (number,) in rows]


def stamp_of(index: Index, run: RunId | None = None) -> str:
    """A text that changes when the index does, or when what it holds of one run does."""
    if run is None:
        return f"{index.value('SELECT total_changes()')}.{index.value('PRAGMA data_version')}"
    intents = index.rows(f"SELECT count(*), total(atoms), group_concat(action_type) FROM intents {_OF_RUN}", *run)
    records = index.rows(f"SELECT count(*), max(at) FROM records {_OF_RUN}", *run)
    return str(hash((*intents, *records)))
