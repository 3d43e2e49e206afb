"""Compares a replay with what was published. Three reads, in this order, keep it clean beside live workers:

1. the sealer's positions: each intent before them must have been published;
2. the `intents` topic, which by then holds those, and perhaps later ones;
3. the journal, which by then holds the records that sealed all of these.
"""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from sealstream.clustering.fold import Fold
from sealstream.clustering.outcomes import Sealed
from sealstream.kafka.connection import Connection
from sealstream.kafka.reading import Reader
from sealstream.model.codec import encode_json
from sealstream.model.intent import SealedIntent
from sealstream.model.position import Position
from sealstream.operations.journal import Progress, fold_through
from sealstream.operations.lanes import all_lanes, read_positions
from sealstream.operations.replay.published import Publication, Publications, read_published
from sealstream.operations.replay.selection import EVERYTHING, Selection, Stretch, stretches

Kind = Literal["same", "pending", "missing", "extra", "changed"]


class Comparison(Struct, frozen=True):
    """`pending` is an intent that the sealer has yet to reach. `missing` is one that it passed, and is not published.

    `place` is that of the published record, or else of the journal's. An `extra` that is no intent has no `published`.
    """

    kind: Kind
    place: str
    replayed: SealedIntent | None
    published: SealedIntent | None

    @property
    def differs(self) -> bool:
        return self.kind not in ("same", "pending")

    @property
    def changed_fields(self) -> list[str]:
        ours, theirs = self.replayed, self.published
        if ours is None or theirs is None:
            return []
        return [name for name in ours.__struct_fields__ if getattr(ours, name) != getattr(theirs, name)]


def compare_replay(
    connection: Connection, selection: Selection = EVERYTHING, *, progress: Progress | None = None
) -> Iterator[Comparison]:
    """One for each intent on either side, byte for byte. An extra has no journal offset, so only times can bound it."""
    with Reader(connection) as reader:
        sealers = [lane for lane in all_lanes(reader) if lane.stage == "sealer"]
        positions = {lane.partition: at for lane, at in read_positions(reader, connection, sealers).items()}
        with read_published(reader, selection) as published:
            for stretch in stretches(reader, selection, progress, past_range=True):
                yield from _compare(stretch, positions.get(stretch.partition, Position()), published)
            for extra in published.rest():
                if selection.has_time(extra.timestamp_ms):
                    yield Comparison("extra", _place(extra), None, extra.intent)


def _compare(stretch: Stretch, position: Position, published: Publications) -> Iterator[Comparison]:
    for record, outcomes in fold_through(Fold(stretch.settings), stretch.records):
        for number, outcome in enumerate(outcomes):
            if not isinstance(outcome, Sealed):
                continue
            intent, found = outcome.intent, published.take(outcome.intent)
            if record.offset not in stretch.chosen:
                continue
            if found is None:
                is_due = (record.offset, number) < (position.offset, position.published)
                place = f"journal partition {stretch.partition} offset {record.offset}"
                yield Comparison("missing" if is_due else "pending", place, intent, None)
            elif found.value == encode_json(intent):
                yield Comparison("same", _place(found), intent, intent)
            else:
                yield Comparison("changed", _place(found), intent, found.intent)


def _place(publication: Publication) -> str:
    return f"intents partition {publication.partition} offset {publication.offset}"
