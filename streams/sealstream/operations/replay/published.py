"""The published intents, set aside on disk so that a replay can tick them off in any order, in bounded memory."""

import contextlib
import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from sealstream.errors import FileError, InvalidRecord
from sealstream.kafka.partitioner import partition_of
from sealstream.kafka.reading import Reader
from sealstream.model.codec import decode_intent, encode_json
from sealstream.model.intent import SealedIntent
from sealstream.operations.replay.selection import EVERYTHING, Selection


class Publication(NamedTuple):
    """A record of the `intents` topic, which anyone with the right to write there could have made."""

    partition: int
    offset: int
    timestamp_ms: int
    value: bytes

    @property
    def intent(self) -> SealedIntent | None:
        try:
            return decode_intent(self.value)
        except InvalidRecord:
            return None


class Publications:
    """A replayed intent's counterpart is the record with the same run and ordinal."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def take(self, intent: SealedIntent) -> Publication | None:
        """Remove and return the counterpart; of several, the first that has the same bytes."""
        row = self._database.execute(
            "SELECT rowid, number, place, time, value FROM published WHERE slot = ? ORDER BY value != ?, rowid LIMIT 1",
            (_slot(intent), encode_json(intent)),
        ).fetchone()
        if row is None:
            return None
        self._database.execute("DELETE FROM published WHERE rowid = ?", row[:1])
        return Publication(*row[1:])

    def rest(self) -> Iterator[Publication]:
        rows = self._database.execute("SELECT number, place, time, value FROM published ORDER BY rowid")
        return map(Publication._make, rows)


@contextlib.contextmanager
def read_published(reader: Reader, selection: Selection = EVERYTHING) -> Iterator[Publications]:
    """All that is written by now. It waits for open transactions, since committed records can stand behind them."""
    try:
        with contextlib.closing(sqlite3.connect("")) as database:  # no name: a private file that is never left behind
            database.execute("CREATE TABLE published (slot, number, place, time, value)")
            database.executemany("INSERT INTO published VALUES (?, ?, ?, ?, ?)", _rows(reader, selection))
            database.execute("CREATE INDEX by_slot ON published (slot)")
            yield Publications(database)
    except sqlite3.OperationalError as error:
        raise FileError(f"cannot set the published intents aside: {error}; point TMPDIR at a larger disk") from error


def _rows(reader: Reader, selection: Selection) -> Iterator[tuple[object, ...]]:
    count = reader.partition_count("journal")
    chosen = selection.partitions_among(count)
    for partition, end in reader.end_offsets("intents", committed=False).items():
        for record in reader.read("intents", partition, end=end):
            publication = Publication(partition, record.offset, record.timestamp_ms, record.value or b"")
            if (intent := publication.intent) is None:
                if not selection.runs and partition % count in chosen:
                    yield None, *publication
            elif selection.has_run(intent.run) and (
                len(chosen) == count or partition_of(intent.run.key, count) in chosen
            ):
                yield _slot(intent), *publication


def _slot(intent: SealedIntent) -> bytes:
    return msgspec.json.encode((intent.run, intent.seal.ordinal))
