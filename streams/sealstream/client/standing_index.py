"""Answers where runs stand from the topics, through an index on disk, so that each record is read only once."""

import contextlib
import functools
import logging
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Self, TypeVar

from msgspec import DecodeError, Struct, msgpack
from msgspec.structs import replace

from sealstream.client.batch import SENDER_HEADER
from sealstream.client.own_writes import Gist, OwnWrites
from sealstream.client.receipts import cache_folder
from sealstream.client.standing import Content, Copy, Mark, Question, Standing, fingerprint, mark_of
from sealstream.errors import BrokerError, FileError, InvalidRecord
from sealstream.kafka.connection import Connection
from sealstream.kafka.erasures import ErasedRuns, is_forbidden
from sealstream.kafka.journal import expiries_in
from sealstream.kafka.reading import Reader, Record
from sealstream.model.codec import decode_atom, decode_entry
from sealstream.model.erasure import run_hash, session_of
from sealstream.model.excerpt import excerpt_atom, excerpt_entry
from sealstream.model.ids import RunId
from sealstream.model.journal import AtomExcerpt, EntryExcerpt, RunEvent, RunEvents, decode_journal
from sealstream.transcripts.events import DEFAULT_PRINCIPAL
from sealstream.trust.entry_signatures import SignatureChecker, claimed_author, signature_in

T = TypeVar("T")

CLOCK_MARGIN_SECONDS = 24 * 3600  # a log's clock may be wrong, or in an unnamed time zone

_RECORDS_A_COMMIT = 5_000
_BUSY_SECONDS = 30
_KEY_BYTES = 8
_TABLES = """
CREATE TABLE IF NOT EXISTS marks (
    run BLOB, seq INTEGER, offset INTEGER, run_id BLOB, call BLOB, mark BLOB, signer TEXT, key BLOB, owner TEXT,
    PRIMARY KEY (run, seq, offset)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS calls ON marks (call) WHERE call IS NOT NULL;
CREATE TABLE IF NOT EXISTS atoms (id BLOB PRIMARY KEY, content BLOB, run BLOB) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS erased (run BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS refused (run BLOB, seq INTEGER, offset INTEGER, PRIMARY KEY (run, seq, offset));
CREATE TABLE IF NOT EXISTS owners (run BLOB PRIMARY KEY, principal TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS covered (topic TEXT, part INTEGER, start INTEGER, stop INTEGER, PRIMARY KEY (topic, part));
"""
# An entry from the input has the signer that it claims. Only its copy in the journal, which has no key, says whether
# the worker believed that. The index may meet the two in either order.
_ADD_MARK = """
INSERT INTO marks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT
DO UPDATE SET signer = excluded.signer, owner = excluded.owner WHERE excluded.key IS NULL
"""
# An entry that the intake refused holds no number. The asker's own still do, since a redrive may bring them back.
_STANDS = """(
    :key IS NULL OR marks.key IS :key
    OR NOT EXISTS (SELECT 1 FROM refused WHERE (run, seq, offset) = (marks.run, marks.seq, marks.offset))
)"""

_log = logging.getLogger(__name__)
_decode_mark = msgpack.Decoder(Mark).decode
_encode = msgpack.Encoder().encode


class _Found(Struct, frozen=True, gc=False):
    """What the index takes from an event on the topics."""

    run: RunId
    gist: Gist
    offset: int = 0
    signer: str | None = None
    key: bytes | None = None  # the signer's; it is empty for an unsigned entry, and None outside `tool-calls`
    owner: str | None = None
    sender: str | None = None

    @classmethod
    def of(cls, run: RunId, event: RunEvent, key: bytes | None, sender: str | None) -> "_Found":
        if not isinstance(event, EntryExcerpt):
            return cls(run, event if isinstance(event, AtomExcerpt) else None, sender=sender)
        owner = (event.claimed_owner or "") if key is None else None
        return cls(run, mark_of(event), event.offset, event.signer, key, owner, sender)


class StandingIndex:
    """The `Standings` of one set of topics. Processes may share its file, which is only a cache.

    It reads the input topics from shortly before a run began, and the journal only if that part has expired, or
    if it matters whether the run has an owner. It reads `rejected` too, if it may.
    """

    def __init__(self, connection: Connection, topic_ids: tuple[str, ...], own_writes: OwnWrites | None = None) -> None:
        self._own_writes = own_writes or OwnWrites()
        self._connection = connection
        self._reader = Reader(connection)
        self._forbidden: set[str] = set()
        self._erased = ErasedRuns(self._reader)
        self._may_read_erasures = True
        self._signatures = SignatureChecker()
        self._has_lost_input = False
        self._expired: dict[int, tuple[int, dict[RunId, Mark]]] = {}  # by partition, with the offset that it starts at
        self._journal_unread_since: float | None = None
        name = fingerprint(connection.servers, topic_ids).hex()
        self._path = Path("standing-v4", f"{name}.sqlite")
        try:
            self._path = cache_folder() / self._path
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._database = _open(self._path)
        except (FileError, OSError, sqlite3.Error) as error:
            self._go_without_file(error)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()
        self._reader.close()

    @property
    def unread(self) -> str | None:
        names = ", ".join(map(self._connection.topic, sorted(self._forbidden - {"rejected"})))
        return f"this login may not read {names}" if names else None

    def look_up(self, questions: Sequence[Question]) -> list[Standing]:
        return self._despite_damage(lambda: self._look_up(questions))

    def catch_up(self) -> None:
        """Index all that the topics hold, for `answer` and `owner`."""
        self._despite_damage(lambda: self._catch_up(0))
        if self._has_lost_input and "journal" not in self._forbidden:
            self._find_expired()

    def follow_erasures(self) -> None:
        """Take newly erased runs out of the file."""
        self._despite_damage(self._follow_erasures)

    def is_erased(self, run: RunId) -> bool:
        """As of the last read. A sub-agent that starts after its session was erased counts too."""
        return run in self._erased or session_of(run) in self._erased

    def answer(self, question: Question, principal: str | None = None) -> Standing:
        """From what is indexed. A `principal` sees nothing of the runs that another owns."""
        if self.is_erased(question.run):
            return Standing(is_erased=True)
        if principal and self.owner(question.run) not in (None, principal):
            return Standing()
        owner = self._signing_owner(question)
        other = owner if owner != question.principal else None
        expired = next((marks[question.run] for _, marks in self._expired.values() if question.run in marks), None)
        return Standing(self._marks(question, owner), self._copies(question, principal), self.unread, other, expired)

    def owner(self, run: RunId) -> str | None:
        """The first to send for the run with a token, or to be named in one of its atoms."""
        row = self._database.execute("SELECT principal FROM owners WHERE run = ?", [_key_of(run)]).fetchone()
        return row[0] if row else None

    def _find_expired(self) -> None:
        for partition, start in self._reader.start_offsets("journal").items():
            if start != self._expired.get(partition, (0,))[0]:
                marks = {
                    each.run: Mark(each.next_seq - 1, each.last_event_index, b"", b"", None, None, None, ())
                    for each in expiries_in(self._reader, partition)
                    if each.next_seq
                }
                self._expired[partition] = start, marks

    def _despite_damage(self, work: Callable[[], T]) -> T:
        try:
            return work()
        except (sqlite3.Error, DecodeError) as error:
            self._database.close()
            self._go_without_file(error)
            return work()

    def _go_without_file(self, error: Exception) -> None:
        _log.warning("%s: %s; going on without this cache, which is safe to delete", self._path, error)
        self._database = _open("")

    def _look_up(self, questions: Sequence[Question]) -> list[Standing]:
        since = min(time.time(), *(question.began or 0 for question in questions)) - CLOCK_MARGIN_SECONDS
        self._catch_up(since)
        if since > 0 and any(self._lacks_start(question.run) for question in questions):
            self._catch_up(0)
        return [self.answer(question) for question in questions]

    def _lacks_start(self, run: RunId) -> bool:
        (first,) = self._database.execute("SELECT min(seq) FROM marks WHERE run = ?", [_key_of(run)]).fetchone()
        return bool(first)

    def _signing_owner(self, question: Question) -> str | None:
        """The run's owner in the fold. It makes no difference while one key has signed all entries for the asker."""
        run = [_key_of(question.run)]
        authors = self._database.execute("SELECT DISTINCT signer, key FROM marks WHERE run = ?", run).fetchall()
        is_in_doubt = len(authors) > 1 or any(signer not in (None, question.principal) for signer, _ in authors)
        if is_in_doubt and (since := self._journal_unread_since) is not None:
            self._journal_unread_since = None
            self._read_topic("journal", since)
        query = "SELECT owner FROM marks WHERE run = ? AND owner IS NOT NULL ORDER BY offset LIMIT 1"
        return next((owner or None for (owner,) in self._database.execute(query, run).fetchall()), None)

    def _marks(self, question: Question, owner: str | None) -> tuple[Mark, ...]:
        """As in the fold, the first entry to take a seq stands, and in a run with an owner only the owner's count."""
        query = f"""
        SELECT mark, min(offset) FROM marks WHERE run = :run AND seq >= :seq AND (:owner IS NULL OR signer = :owner)
        AND {_STANDS} GROUP BY seq ORDER BY seq
        """
        asked = {"run": _key_of(question.run), "seq": question.first_seq, "owner": owner, "key": question.key}
        rows = self._database.execute(query, asked)
        return tuple(self._with_contents(mark) for mark, _ in rows)

    def _copies(self, question: Question, principal: str | None) -> tuple[Copy, ...]:
        query = f"""
        SELECT mark, run_id = :run_id FROM marks LEFT JOIN owners USING (run)
        WHERE call = :call AND run != :run AND coalesce(principal = :principal, TRUE) AND {_STANDS}
        AND offset = (SELECT min(offset) FROM marks AS rivals WHERE rivals.run = marks.run AND rivals.seq = marks.seq)
        """
        run, run_id = _key_of(question.run), fingerprint(question.run.agent_run_id)
        asked = {"run": run, "run_id": run_id, "principal": principal, "key": question.key}
        calls = dict.fromkeys(question.calls)
        rows = (row for call in calls for row in self._database.execute(query, asked | {"call": call}))
        return tuple(Copy(self._with_contents(mark), bool(is_namesake)) for mark, is_namesake in rows)

    def _with_contents(self, stored: bytes) -> Mark:
        mark = _decode_mark(stored)
        if not mark.edits:
            return mark
        return replace(mark, edits=tuple(replace(edit, content=self._content(edit.atom_id)) for edit in mark.edits))

    def _content(self, atom_id: str) -> Content | None:
        row = self._database.execute("SELECT content FROM atoms WHERE id = ?", [bytes.fromhex(atom_id)]).fetchone()
        return msgpack.decode(row[0], type=Content) if row else None

    def _follow_erasures(self) -> None:
        try:
            erasures = self._erased.read() if self._may_read_erasures else []
        except BrokerError as error:
            if not is_forbidden(error):
                raise
            erasures, self._may_read_erasures = [], False  # the worker drops what this producer sends of such a run
        keys = [[bytes.fromhex(each.run_hash)[:_KEY_BYTES]] for each in erasures]
        with self._database:
            is_news = keys and self._database.executemany("INSERT OR IGNORE INTO erased VALUES (?)", keys).rowcount
            for table in ("marks", "atoms", "owners", "refused") if is_news else ():
                self._database.execute(f"DELETE FROM {table} WHERE run IN (SELECT run FROM erased)")
        if is_news:
            self._database.execute("VACUUM")

    def _catch_up(self, since: float) -> None:
        self._follow_erasures()
        # Entries are read first. Their atoms were sent before them, so the read of the atoms finds them all.
        has_expired = [self._read_topic(name, since) for name in ("tool-calls", "atoms")]
        self._has_lost_input = any(has_expired)
        self._journal_unread_since = None if any(has_expired) else since
        if any(has_expired):
            self._read_topic("journal", since)
        self._read_topic("rejected", since)

    def _read_topic(self, name: str, since: float) -> bool:
        """Index what was written since then. Return whether some of that may have expired."""
        if name in self._forbidden:
            return False
        try:
            ends = self._reader.end_offsets(name)
            if not any(ends.values()):
                return False
            starts, oldest = self._reader.offsets_at(name, int(since * 1000), ends), self._reader.start_offsets(name)
            for partition, end in ends.items():
                self._cover(name, partition, range(starts[partition], end))
        except BrokerError as error:
            if not is_forbidden(error):
                raise
            self._forbidden.add(name)
            return False
        return any(0 < oldest[partition] >= start for partition, start in starts.items())

    def _cover(self, name: str, partition: int, wanted: range) -> None:
        """Grow the partition's indexed stretch at both ends, in steps, so that a killed process keeps its progress."""
        query = "SELECT start, stop FROM covered WHERE topic = ? AND part = ? AND stop >= ?"
        row = self._database.execute(query, (name, partition, wanted.start)).fetchone()
        start, stop = row or (wanted.start, wanted.start)
        while start > wanted.start or stop < wanted.stop:
            if stop < wanted.stop:
                step = stop, (stop := min(stop + _RECORDS_A_COMMIT, wanted.stop))
            else:
                step = max(start - _RECORDS_A_COMMIT, wanted.start), start
                start = step[0]
            found, refused = [], []
            if name == "rejected":
                refused = list(filter(None, map(self._refused_entry, self._reader.read(name, partition, *step))))
            else:
                found = self._own(name, partition, range(*step)) or self._read(name, partition, *step)
            with self._database:  # it starts with a write, so no other process erases a run after `_add` has checked
                self._database.execute("REPLACE INTO covered VALUES (?, ?, ?, ?)", (name, partition, start, stop))
                self._database.executemany("INSERT OR IGNORE INTO refused VALUES (?, ?, ?)", refused)
                self._add(found)

    def _own(self, name: str, partition: int, offsets: range) -> list[_Found]:
        """What `_read` would find, if this process has just written all of it."""
        written = enumerate(self._own_writes.at(name, partition, offsets), offsets.start)
        return [_Found(run, gist, offset, *_own_author(record.headers)) for offset, (run, gist, record) in written]

    def _read(self, name: str, partition: int, start: int, stop: int) -> list[_Found]:
        return [found for record in self._reader.read(name, partition, start, stop) for found in self._in(name, record)]

    def _add(self, found: list[_Found]) -> None:
        query = "SELECT 1 FROM erased WHERE run = ?"
        runs = {each.run for each in found}
        erased = {run for run in runs if self._database.execute(query, [_key_of(run)]).fetchone()}
        names = {run: (_key_of(run), fingerprint(run.agent_run_id)) for run in runs - erased}
        owners: dict[bytes, str] = {}
        atoms, marks = [], []
        for each in found:
            if each.run in erased:
                continue
            gist, (run, run_id) = each.gist, names[each.run]
            if each.sender:
                owners.setdefault(run, each.sender)
            if type(gist) is Mark:
                row = run, gist.seq, each.offset, run_id, gist.call, _encode(gist), each.signer, each.key, each.owner
                marks.append(row)
            elif type(gist) is AtomExcerpt:
                atoms.append((bytes.fromhex(gist.id), _encode(Content.of(gist)), run))
                # The default principal is nobody in particular, so its runs can go on under a token.
                if gist.principal and gist.principal != DEFAULT_PRINCIPAL:
                    owners.setdefault(run, gist.principal)
        self._database.executemany("INSERT OR IGNORE INTO owners VALUES (?, ?)", owners.items())
        self._database.executemany("INSERT OR IGNORE INTO atoms VALUES (?, ?, ?)", atoms)
        self._database.executemany(_ADD_MARK, marks)

    def _refused_entry(self, record: Record) -> tuple[bytes, int, int] | None:
        """The run, seq and input offset of an entry that the intake refused for its signer."""
        headers = dict(record.headers)
        if headers.get("reason") in (b"unsigned", b"untrusted"):
            with contextlib.suppress(InvalidRecord, ValueError):  # an atom, or a stray write
                entry, offset = decode_entry(record.value or b""), int(headers.get("source-offset") or b"")
                if entry.seq is not None and max(entry.seq, abs(offset)) < 2**63 and not self.is_erased(entry.run):
                    return _key_of(entry.run), entry.seq, offset
        return None

    def _in(self, name: str, record: Record) -> Iterator[_Found]:
        sender = _sender(record)
        if name == "journal":
            if isinstance(pack := decode_journal(record.value, record.place), RunEvents):
                yield from (_Found.of(pack.run, event, None, sender) for event in pack.events)
            return
        with contextlib.suppress(InvalidRecord):  # the intake rejects it too
            if name == "atoms":
                atom = decode_atom(record.value or b"")
                yield _Found.of(atom.provenance.run, excerpt_atom(atom), None, sender)
            else:
                entry = decode_entry(record.value or b"")
                signer, key = self._signatures.author_of(record.value or b"", record.headers) or (None, b"")
                excerpt = replace(excerpt_entry(entry, record.partition, record.offset), signer=signer)
                yield _Found.of(entry.run, excerpt, key, sender)


@functools.lru_cache(maxsize=1)  # entries that were signed together come together
def _own_author(headers: tuple[tuple[str, bytes], ...]) -> tuple[str | None, bytes]:
    signature = signature_in(headers)
    return claimed_author(signature) if signature else (None, b"")


@functools.lru_cache(maxsize=1_024)  # a run's records come together
def _key_of(run: RunId) -> bytes:
    return bytes.fromhex(run_hash(run))[:_KEY_BYTES]


def _open(path: Path | str) -> sqlite3.Connection:
    """An empty path opens a temporary database."""
    database = sqlite3.connect(path, timeout=_BUSY_SECONDS, check_same_thread=False)
    try:
        database.executescript(_TABLES)
    except sqlite3.Error:
        database.close()
        raise
    return database


def _sender(record: Record) -> str | None:
    return (dict(record.headers).get(SENDER_HEADER) or b"").decode(errors="replace") or None
