"""The index takes a publish's own records from memory, and ends up as if it had read them."""

import contextlib
import sqlite3

import pytest

from sealstream.client.producer import BatchProducer, Producer
from sealstream.client.publishing import Publisher
from sealstream.client.standing_index import StandingIndex
from sealstream.kafka.reading import Reader
from sealstream.transcripts.records import read_records
from sealstream.transcripts.sources import SAMPLE
from sealstream.trust.keyring import AtomKeys
from sealstream.trust.keys import Key

KEYS = AtomKeys(Key.generate(), Key.generate())


@pytest.fixture
def indexed(connection, tmp_path, monkeypatch):
    """Gives the rows of a new index, and how many records it read for them."""
    plain_read, records_read = Reader.read, []

    def counted_read(*arguments):
        for record in plain_read(*arguments):
            records_read.append(record)
            yield record

    def rows(folder, own_writes=None):
        records_read.clear()
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / folder))
        with StandingIndex(connection, (), own_writes) as index:
            index.catch_up()
        with contextlib.closing(sqlite3.connect(*(tmp_path / folder).rglob("*.sqlite"))) as database:
            return sorted(database.iterdump()), len(records_read)

    monkeypatch.setattr(Reader, "read", counted_read)
    return rows


@pytest.mark.parametrize("principal", ["ada", None])
@pytest.mark.parametrize("by_another", [0, 10])
def test_own_writes_give_the_rows_that_reading_gives(connection, indexed, principal, by_another):
    records = [record for record, _ in read_records(SAMPLE, principal="ada")]
    with Producer(connection) as other:
        other.send(*records[:by_another], principal="bob")
    with BatchProducer(connection, KEYS) as producer:
        producer.send(*records, principal=principal)
    from_memory, read_beside_memory = indexed("one", producer.own_writes)
    assert indexed("other") == (from_memory, len(records) + by_another)
    assert bool(read_beside_memory) == bool(by_another)


def test_the_marks_that_a_publisher_foresees_give_the_rows_that_reading_gives(connection, indexed):
    with BatchProducer(connection, KEYS) as producer:
        published = Publisher(producer, principal="ada").publish(read_records(SAMPLE, principal="ada"))
    from_memory, read_beside_memory = indexed("one", producer.own_writes)
    assert indexed("other") == (from_memory, published.atoms + published.entries)
    assert read_beside_memory == 0
