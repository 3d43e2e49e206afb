"""What a run remembers, so that each record counts once (rule 2)."""

from msgspec import Struct, field

from sealstream.model.excerpt import DIGEST_BYTES
from sealstream.model.journal import EntryExcerpt

_ID_DIGITS_KEPT = 30  # 120 bits: too many to forge, and Python stores 15 bytes in one size class less than 16


class Memory(Struct, array_like=True):
    """Fingerprints of the records since the watermark. Entries below `first_seq` or up to `end_index` are forgotten."""

    first_seq: int = 0
    end_index: int = -1
    atoms: set[bytes] = set()
    in_order: bytearray = field(default_factory=bytearray)  # the digests of `first_seq` and on, without a break
    out_of_order: dict[int, bytes] = {}
    without_seq: set[bytes] = set()

    def has_atom(self, atom_id: str) -> bool:
        return bytes.fromhex(atom_id[:_ID_DIGITS_KEPT]) in self.atoms

    def add_atom(self, atom_id: str) -> None:
        self.atoms.add(bytes.fromhex(atom_id[:_ID_DIGITS_KEPT]))

    def is_forgotten(self, entry: EntryExcerpt) -> bool:
        return entry.index <= self.end_index if entry.seq is None else entry.seq < self.first_seq

    def has_entry(self, entry: EntryExcerpt) -> bool:
        return entry.digest in self.without_seq if entry.seq is None else self._digest_at(entry.seq) == entry.digest

    def has_seq(self, seq: int) -> bool:
        return seq < self._next_in_order or seq in self.out_of_order

    def add_entry(self, entry: EntryExcerpt) -> None:
        if entry.seq is None:
            self.without_seq.add(entry.digest)
        elif entry.seq != self._next_in_order:
            self.out_of_order[entry.seq] = entry.digest
        else:
            self.in_order += entry.digest
            while self.out_of_order and (digest := self.out_of_order.pop(self._next_in_order, None)):
                self.in_order += digest

    @property
    def _next_in_order(self) -> int:
        return self.first_seq + len(self.in_order) // DIGEST_BYTES

    def _digest_at(self, seq: int) -> bytes | bytearray | None:
        start = (seq - self.first_seq) * DIGEST_BYTES
        return self.in_order[start : start + DIGEST_BYTES] or self.out_of_order.get(seq)
