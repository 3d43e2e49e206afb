"""What a producer has just written, so that the index of standings need not read it back."""

from sealstream.client.batch import Encoded, Written
from sealstream.model.ids import RunId
from sealstream.model.journal import AtomExcerpt, EntryExcerpt

Excerpt = AtomExcerpt | EntryExcerpt
OwnRecord = tuple[RunId, Excerpt, Encoded]


class OwnWrites:
    """It holds one flush. Whatever it lacks is read from the topics."""

    def __init__(self) -> None:
        self._waiting: dict[bytes, tuple[RunId, Excerpt]] = {}  # by value
        self._excerpts: dict[bytes, tuple[RunId, Excerpt]] = {}
        self._written: Written = {}

    def expect(self, value: bytes, run: RunId, excerpt: Excerpt) -> None:
        self._waiting[value] = run, excerpt

    def confirm(self, written: Written) -> None:
        """The broker has acknowledged the expected records."""
        self._excerpts, self._waiting, self._written = self._waiting, {}, written

    def at(self, topic: str, partition: int, offsets: range) -> list[OwnRecord]:
        """The record at each offset, or none at all if any is another's."""
        written = self._written.get((topic, partition), {})
        if not all(map(written.__contains__, offsets)):
            return []
        return [(*self._excerpts[written[offset].value], written[offset]) for offset in offsets]
