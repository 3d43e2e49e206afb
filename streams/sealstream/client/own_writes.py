"""What a producer has just written, so that the index of standings need not read it back."""

from sealstream.client.batch import Encoded, Written
from sealstream.client.standing import Mark
from sealstream.model.ids import RunId
from sealstream.model.journal import AtomExcerpt

Gist = AtomExcerpt | Mark | None  # what the index needs of a record; None for an entry that holds no `seq`


class OwnWrites:
    """It holds one flush. Whatever it lacks is read from the topics."""

    def __init__(self) -> None:
        self._expected: dict[bytes, tuple[RunId, Gist]] = {}  # by value
        self._gists: dict[bytes, tuple[RunId, Gist]] = {}
        self._written: Written = {}

    def expect(self, value: bytes, run: RunId, gist: Gist) -> None:
        self._expected[value] = run, gist

    def confirm(self, written: Written) -> None:
        """The broker has acknowledged the expected records."""
        self._gists, self._expected, self._written = self._expected, {}, written

    def at(self, topic: str, partition: int, offsets: range) -> list[tuple[RunId, Gist, Encoded]]:
        """The record at each offset, or none at all if any is another's."""
        written = self._written.get((topic, partition), {})
        if not all(map(written.__contains__, offsets)):
            return []
        return [(*self._gists[written[offset].value], written[offset]) for offset in offsets]
