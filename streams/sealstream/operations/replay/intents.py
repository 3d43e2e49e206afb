"""Folds the journal again. It joins no group, writes nothing, and asks no model: the verdicts are in the journal."""

from collections.abc import Iterator

from msgspec import Struct

from sealstream.clustering.dispute import LogItem
from sealstream.clustering.fold import Fold
from sealstream.clustering.outcomes import Sealed
from sealstream.kafka.connection import Connection
from sealstream.kafka.reading import Reader
from sealstream.model.codec import encode_json
from sealstream.model.intent import SealedIntent
from sealstream.operations.journal import Progress, fold_through
from sealstream.operations.replay.selection import EVERYTHING, Selection, stretches


class Replayed(Struct, frozen=True):
    """An intent, with the place of the journal record that sealed it."""

    intent: SealedIntent
    partition: int
    offset: int
    log: tuple[LogItem, ...] = ()

    @property
    def value(self) -> bytes:
        """The very bytes that the sealer publishes."""
        return encode_json(self.intent)


def replay(
    connection: Connection,
    selection: Selection = EVERYTHING,
    *,
    keep_log: bool = False,
    progress: Progress | None = None,
) -> Iterator[Replayed]:
    """The intents of the journal as it is now, one partition after another, in the order that they were sealed."""
    with Reader(connection) as reader:
        for partition, settings, chosen, records in stretches(reader, selection, progress):
            for record, outcomes in fold_through(Fold(settings, keep_log=keep_log), records):
                for outcome in outcomes:
                    if isinstance(outcome, Sealed) and record.offset in chosen:
                        yield Replayed(outcome.intent, partition, record.offset, outcome.log)
