"""A fold as the records of a compacted topic: a head, and each run in one or more chunks.

A value is a version byte, then MessagePack. Structs are stored as arrays, so a new field goes last, with a default.
The head has a checksum of all chunks, so that a topic that has lost records is never taken for a whole one.
Its version is 2 once the fold has met the second rules, so that a release which lacks them stops.
"""

import hashlib
import zlib
from collections.abc import Iterator
from itertools import count, takewhile

import lz4.block
import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from sealstream.errors import needs_upgrade
from sealstream.fold.fold import Fold
from sealstream.fold.outcomes import Ledger
from sealstream.fold.runs import PackedRun
from sealstream.model.ids import RunId
from sealstream.model.journal import FOLD_RULES, StoredSettings

VERSION = 2
CHUNK_BYTES = 512_000

StateRecord = tuple[bytes, bytes | None]

_CHUNK_VERSION = b"\1"
_FIRST_PRINTABLE = 0x20  # a value that starts with text is damaged, and not of a later version
_PLACE = "the state topic"
_FIRST_CHUNK = b"/0"
_NAMES_AT = 3  # after the version, and the tags of two short arrays
_LENGTH_BYTES = {0xD9: 1, 0xDA: 2, 0xDB: 4}  # by MessagePack's tag of a string; a short one has its length in the tag
_encode = msgspec.msgpack.Encoder().encode


class _Head(Struct, frozen=True):
    offset: int
    now: int
    settings: StoredSettings
    ledger: Ledger
    checksum: int
    newest_rules: int = 1


class Snapshots:
    """One stage's records in one partition of the `state` topic. `read` them all, `restore`, then `save` at will."""

    def __init__(self, stage: str) -> None:
        self._prefix = f"{stage}/".encode()
        self._head_key = self._prefix + b"head"
        self._head: bytes | None = None
        self._chunks: dict[bytes, bytes] = {}
        self._checksums: dict[bytes, int] = {}
        self._checksum = 0
        self._stale: set[bytes] = set()
        self.damaged = False

    def read(self, key: bytes | None, value: bytes | None) -> None:
        if key == self._head_key:
            self._head = value
        elif key and key.startswith(self._prefix):
            self._note(key, value or None)
            if value:
                self._chunks[key] = lz4.block.compress(value)  # all are held until the checksum is known
            else:
                self._chunks.pop(key, None)

    def leave_out(self, checksum: int) -> None:
        """Count chunks that will not be read, by the sum of their `checksum_of`. Such a fold must not be saved."""
        self._checksum += checksum

    def only_key(self, run: RunId) -> bytes:
        """The key of a run that fits in one chunk."""
        return self._stem(run) + _FIRST_CHUNK

    def restore(self, *, keep_log: bool = False, keep_tally: bool = False) -> tuple[Fold, int] | None:
        """The fold, and the journal offset that it has yet to read. None means: fold the journal from its start."""
        head = self._read_head()
        if head is None or head.checksum != self._checksum:
            self.damaged = head is not None or bool(self._chunks)
            self.discard()
            return None
        if head.newest_rules > FOLD_RULES:
            raise needs_upgrade(_PLACE, "fold rules", head.newest_rules)
        settings = head.settings.checked(_PLACE)
        fold = Fold(settings, keep_log=keep_log, keep_tally=keep_tally, now=head.now, ledger=head.ledger)
        fold.newest_rules = head.newest_rules
        fold.restore(map(self._read_run, [key for key in self._chunks if key.endswith(_FIRST_CHUNK)]))
        return fold, head.offset

    def discard(self) -> None:
        """Disregard what was read. The next `save` deletes whatever it does not replace."""
        self._stale |= self._checksums.keys()
        self._head, self._chunks, self._checksums, self._checksum = None, {}, {}, 0

    def save(self, fold: Fold, offset: int) -> Iterator[StateRecord]:
        """The records to write, with the head last, for what has changed. `offset` is the next to fold.

        They are made as they are taken, since all at once would double the memory. Take all before the fold moves on.
        """
        for run in fold.dropped_runs():
            yield from self._replace(run, b"")
        for packed in fold.changed_runs():
            yield from self._replace(packed.run, _encode(packed))
        stale, self._stale = self._stale, set()
        yield from ((key, None) for key in stale if key not in self._checksums)
        settings, rules = StoredSettings(*astuple(fold.settings)), max(fold.newest_rules, fold.settings.rules_in_effect)
        head = _Head(offset, fold.now, settings, fold.ledger, self._checksum, rules)
        yield self._head_key, (b"\2" if rules > 1 else b"\1") + _encode(head)

    def _replace(self, run: RunId, data: bytes) -> Iterator[StateRecord]:
        """The run's new chunks, and a deletion for each old one beyond them."""
        for key, start in zip(_chunk_keys(self._stem(run)), count(0, CHUNK_BYTES)):
            value = _CHUNK_VERSION + data[start : start + CHUNK_BYTES] if start < len(data) else None
            if value is None and key not in self._checksums:
                return
            self._note(key, value)
            yield key, value

    def _stem(self, run: RunId) -> bytes:
        return self._prefix + hashlib.sha256(_encode(run)).hexdigest()[:32].encode()

    def _note(self, key: bytes, value: bytes | None) -> None:
        self._checksum -= self._checksums.pop(key, 0)
        if value is not None:
            self._checksums[key] = checksum_of(key, value)
            self._checksum += self._checksums[key]

    def _read_head(self) -> _Head | None:
        if not (value := self._head):
            return None
        if VERSION < value[0] < _FIRST_PRINTABLE:
            raise needs_upgrade(_PLACE, "snapshots", value[0])
        try:
            return msgspec.msgpack.decode(value[1:], type=_Head)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return None

    def _read_run(self, first_key: bytes) -> PackedRun:
        keys = takewhile(self._chunks.__contains__, _chunk_keys(first_key.removesuffix(_FIRST_CHUNK)))
        return PackedRun.decoded(b"".join(lz4.block.decompress(self._chunks.pop(key))[1:] for key in keys))


def checksum_of(key: bytes, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(key))


def closed_run(key: bytes, value: bytes) -> PackedRun | None:
    """The run that this one record holds, if it is whole and closed."""
    try:
        run = PackedRun.decoded(value[1:]) if key.endswith(_FIRST_CHUNK) else None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    return run if run and not run.is_open else None


def run_named_in(key: bytes, value: bytes) -> RunId | None:
    """For a run's first chunk, whole or not. msgspec reads no part of a value, so the two strings are cut out here."""
    if not key.endswith(_FIRST_CHUNK):
        return None
    names, at = [], _NAMES_AT
    for _ in RunId._fields:
        tag = int.from_bytes(value[at : at + 1])
        start = at + 1 + _LENGTH_BYTES.get(tag, 0)
        at = start + (int.from_bytes(value[at + 1 : start]) or tag & 0x1F)
        names.append(value[start:at].decode(errors="replace"))
    return RunId(*names)


def _chunk_keys(stem: bytes) -> Iterator[bytes]:
    return (b"%b/%d" % (stem, number) for number in count())
