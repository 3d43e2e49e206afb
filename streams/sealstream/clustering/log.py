"""A run's latest settled entries, which disputes and labels read. They name a stretch of it, and hold no copy."""

from msgspec import Struct
from msgspec.structs import replace

from sealstream.clustering.dispute import LOG_ENTRIES, LogItem
from sealstream.model import limits
from sealstream.model.journal import AtomExcerpt, EntryExcerpt

Window = tuple[int, int]

_SLACK = 64  # entries are dropped this many at a time
_LIST_ITEMS = 32
_LIST_CHARACTERS = 4_000


class Log(Struct, array_like=True):
    items: list[LogItem] = []
    dropped: int = 0
    floor: int = 0  # where the run last ended; no later window reaches back past that

    def add(self, entry: EntryExcerpt, atoms: tuple[AtomExcerpt, ...]) -> None:
        self.items.append(LogItem(_small(entry), atoms[:_LIST_ITEMS]))

    def window(self) -> Window:
        """The latest entries, as they are now."""
        stop = self.dropped + len(self.items)
        return max(self.floor, stop - LOG_ENTRIES), stop

    def view(self, window: Window) -> tuple[LogItem, ...]:
        return tuple(self.items[window[0] - self.dropped : window[1] - self.dropped])

    def close(self) -> None:
        self.floor = self.dropped + len(self.items)

    def trim(self) -> None:
        """Call it only when no earlier window is still needed."""
        if self.floor > self.dropped or len(self.items) > LOG_ENTRIES + _SLACK:
            start, _ = self.window()
            del self.items[: start - self.dropped]
            self.dropped = start


def _small(entry: EntryExcerpt) -> EntryExcerpt:
    """An entry's lists can fill a megabyte, and the log has hundreds of entries."""
    names = entry.paths or entry.attachments
    if len(names) + len(entry.atom_ids or ()) <= _LIST_ITEMS and (
        not names or sum(map(len, names)) <= _LIST_CHARACTERS
    ):
        return entry
    return replace(
        entry,
        atom_ids=entry.atom_ids and entry.atom_ids[:_LIST_ITEMS],
        paths=_few(entry.paths),
        attachments=_few(entry.attachments),
    )


def _few(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name[: limits.EXCERPT_CHARACTERS] for name in names[:_LIST_ITEMS])
