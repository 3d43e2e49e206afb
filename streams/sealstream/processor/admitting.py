"""Checks input records and cuts them down to excerpts, a batch at a time."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Raw

from sealstream.errors import InvalidRecord
from sealstream.model.atom import Atom, verify_id
from sealstream.model.codec import decode_atom, decode_entry
from sealstream.model.excerpt import excerpt_atom, excerpt_entry
from sealstream.model.ids import RunId
from sealstream.model.journal import encode_event, encode_run_events
from sealstream.processor.fetching import Record
from sealstream.trust.key_tables import Claim, KeyTables
from sealstream.trust.trust_file import Trust

PACK_BYTES = 500_000

_tables = KeyTables()  # one for all lanes, since the same keys sign on every partition


class Refusal(NamedTuple):
    record: Record
    reason: str
    detail: str


class Admission:
    """What the records of one partition come to in one transaction: each run's events, and the refusals."""

    def __init__(self, partition: int, trust: Trust | None) -> None:
        self.refused: list[Refusal] = []
        self._partition = partition
        self._trust = trust
        # Encoded at once, while they are still in the CPU's cache.
        self._events: defaultdict[tuple[str, str], list[Raw]] = defaultdict(list)

    def add_atoms(self, records: list[Record]) -> None:
        atoms = self._decoded(records)
        for (record, atom), is_signed in zip(atoms, _are_signed([atom for _, atom in atoms]), strict=True):
            try:
                if not is_signed:
                    atom.verify()  # for the error that names the wrong signature
                if self._trust is not None:
                    self._trust.check(atom)
                excerpt = excerpt_atom(atom, self._partition, record.offset, len(record.value or b""))
            except InvalidRecord as error:
                self._refuse(record, error)
            else:
                self._events[atom.provenance.transcript_ref, atom.provenance.agent_run_id].append(encode_event(excerpt))

    def add_entries(self, records: list[Record]) -> None:
        for record in records:
            value = record.value or b""
            try:
                entry = decode_entry(value)
                excerpt = excerpt_entry(entry, self._partition, record.offset, len(value))
            except InvalidRecord as error:
                self._refuse(record, error)
            else:
                self._events[entry.transcript_ref, entry.agent_run_id].append(encode_event(excerpt))

    def packs(self) -> Iterator[tuple[bytes, bytes]]:
        """The keys and values of journal records: one for each run, unless that would be too large."""
        for names, events in self._events.items():
            run = RunId(*names)
            for value in _encoded(run, events):
                yield run.key, value

    def _refuse(self, record: Record, error: InvalidRecord) -> None:
        """The error itself is let go: its traceback would hold the whole batch in a cycle."""
        self.refused.append(Refusal(record, error.reason, str(error)))

    def _decoded(self, records: list[Record]) -> list[tuple[Record, Atom]]:
        """The atoms whose ids are right."""
        atoms = []
        for record in records:
            try:
                atom = decode_atom(record.value or b"")
                verify_id(atom)
            except InvalidRecord as error:
                self._refuse(record, error)
            else:
                atoms.append((record, atom))
        return atoms


def _are_signed(atoms: list[Atom]) -> list[bool]:
    claims: list[Claim] = []
    for atom in atoms:
        digest, signed = bytes.fromhex(atom.id), atom.signature
        claims += (digest, signed.principal_key, signed.principal_sig), (digest, signed.persona_key, signed.persona_sig)
    verdicts = _tables.are_signed(claims)
    return [principal and persona for principal, persona in zip(verdicts[::2], verdicts[1::2], strict=True)]


def _encoded(run: RunId, events: list[Raw]) -> list[bytes]:
    value, half = encode_run_events(run, events), len(events) // 2
    if len(value) <= PACK_BYTES or not half:
        return [value]
    return _encoded(run, events[:half]) + _encoded(run, events[half:])
