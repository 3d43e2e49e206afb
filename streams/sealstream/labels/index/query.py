"""The parts that the index's queries share: conditions, pages and short ids."""

import re
from datetime import datetime
from typing import Generic, TypeVar

from msgspec import Struct

from sealstream.errors import NotFound, SettingsError
from sealstream.labels.index.database import Index
from sealstream.labels.records import seconds_of

T = TypeVar("T")

_MAX_ROWS = 2**62  # SQLite's integers have 64 bits


class Page(Struct, Generic[T], frozen=True):
    """Some of the `total` results."""

    items: list[T]
    total: int


class Where:
    """A WHERE clause that grows, with its values kept apart from its text."""

    def __init__(self) -> None:
        self._conditions: list[str] = []
        self.values: list[object] = []

    def add(self, condition: str, *values: object) -> None:
        self._conditions.append(f"({condition})")
        self.values += values

    def between(self, since: datetime | None, until: datetime | None) -> None:
        if since:
            self.add("at >= ?", seconds_of(since))
        if until:
            self.add("at < ? AND at != 0", seconds_of(until))

    def __str__(self) -> str:
        return "WHERE " + " AND ".join(self._conditions) if self._conditions else ""


def paging(limit: int, offset: int) -> str:
    if limit < 0 or offset < 0:
        raise SettingsError("a page's limit and offset cannot be negative")
    return f"LIMIT {min(limit, _MAX_ROWS):d} OFFSET {min(offset, _MAX_ROWS):d}"


def whole_id(index: Index, prefix: str, what: str, *sources: str) -> str:
    """The one id that starts with the prefix. A source is a SELECT of a column `id`."""
    prefix = prefix.strip().lower()
    if not re.fullmatch("[0-9a-f]{4,64}", prefix):
        raise NotFound(f"an id is from 4 to 64 hex digits, not {prefix[:80]!r}")
    found = {
        row[0]
        for source in sources
        for row in index.rows(f"SELECT id FROM ({source}) WHERE id >= ? AND id < ? LIMIT 2", prefix, prefix + "g")
    }
    if len(found) > 1:
        raise NotFound(f"more than one {what} has an id that starts with {prefix}; give more digits")
    if not found:
        raise NotFound(f"no {what} has an id that starts with {prefix}")
    return str(found.pop())
