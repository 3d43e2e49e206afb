"""Has aiokafka hand over its parser's own records. It would copy each into a dataclass, at three times the cost."""

from collections.abc import Iterator
from typing import Protocol

from aiokafka import TopicPartition
from aiokafka.consumer import fetcher


class Record(Protocol):
    """A fetched record. It does not know its topic or partition."""

    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None


class _BareRecords(fetcher.PartitionRecords):  # type: ignore[misc]
    def __iter__(self) -> Iterator[Record]:
        records: Iterator[Record] = self._records_iterator
        return records

    def _consumer_record(self, _: TopicPartition, record: Record) -> Record:
        return record


def fetch_bare_records() -> None:
    """For every consumer of this process, since aiokafka has no setting for it."""
    fetcher.PartitionRecords = _BareRecords


def place_of(source: TopicPartition, record: Record) -> str:
    return f"{source.topic} partition {source.partition} offset {record.offset}"
