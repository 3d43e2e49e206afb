"""Sets up aiokafka's clients: the settings that kafka-python's get, and fetches that hand over the parser's records.

aiokafka would otherwise copy each record into a dataclass, at three times the cost.
"""

import asyncio
import ctypes
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from aiokafka import TopicPartition, conn
from aiokafka.abc import AbstractTokenProvider
from aiokafka.consumer import fetcher

from sealstream.kafka.connection import Connection

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_KEPT_BYTES = 32 * 2**20
_READ_BYTES = 8 * 2**20


def aiokafka_options(connection: Connection) -> dict[str, Any]:
    """Keywords for any of aiokafka's clients: the servers, the client id and security."""
    options = connection.client_options()
    if tokens := options.get("sasl_oauth_token_provider"):
        options["sasl_oauth_token_provider"] = _AsyncTokens(tokens)
    return options


class _AsyncTokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, tokens: Any) -> None:
        self._tokens = tokens

    async def token(self) -> str:
        return str(await asyncio.to_thread(self._tokens.token))

    def extensions(self) -> dict[str, str]:
        return dict(self._tokens.extensions())


class Record(Protocol):
    """A fetched record. It does not know its topic or partition."""

    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]]


class _BareRecords(fetcher.PartitionRecords):  # type: ignore[misc]
    def __iter__(self) -> Iterator[Record]:
        records: Iterator[Record] = self._records_iterator
        return records

    def _consumer_record(self, _: TopicPartition, record: Record) -> Record:
        return record


def fetch_bare_records() -> None:
    """For every consumer of this process, since aiokafka has no settings for these."""
    fetcher.PartitionRecords = _BareRecords
    conn.READER_LIMIT = _READ_BYTES  # or the socket would be paused and resumed for each 128 kB of a fetch


def reuse_fetch_buffers() -> None:
    """glibc would give each large buffer back to the system, and the next fetch would pay a fault for every page."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, _KEPT_BYTES // 2)
        mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)


def place_of(source: TopicPartition, record: Record) -> str:
    return f"{source.topic} partition {source.partition} offset {record.offset}"
