"""What a run remembers, so that each record counts once (rule 2)."""

from msgspec import Struct, field

from sealstream.model.excerpt import DIGEST_BYTES
from sealstream.model.journal import EntryExcerpt

_ID_DIGITS_KEPT = 30  # 120 bits: too many to forge, and Python stores 15 bytes in one size class less than 16


class Memory(Struct, array_like=True):
    """Fingerprints of the records since the watermark. Entries below `first_seq` or up to `end_index` are forgotten."""

    first_seq: int = 0
    end_index: int = -1
    next_in_order: int = 0
    atoms: set[bytes] = set()
    in_order: bytearray = field(default_factory=bytearray)  # the digests from `first_seq` up to `next_in_order`
    out_of_order: dict[int, bytes] = {}
    without_seq: set[bytes] = set()

    def has_atom(self, atom_id: str) -> bool:
        return bytes.fromhex(atom_id[:_ID_DIGITS_KEPT]) in self.atoms

    def add_atom(self, atom_id: str) -> None:
        self.atoms.add(bytes.fromhex(atom_id[:_ID_DIGITS_KEPT]))

    def is_forgotten(self, entry: EntryExcerpt) -> bool:
        return entry.index <= self.end_index if entry.seq is None else entry.seq < self.first_seq

    def earlier_digest(self, entry: EntryExcerpt) -> bytes | bytearray | None:
        """That of the entry already known under this one's seq. With no seq, only the same entry is known."""
        if entry.seq is None:
            return entry.digest if entry.digest in self.without_seq else None
        if entry.seq >= self.next_in_order:
            return self.out_of_order.get(entry.seq)
        start = (entry.seq - self.first_seq) * DIGEST_BYTES
        return self.in_order[start : start + DIGEST_BYTES]

    def has_seq(self, seq: int) -> bool:
        return seq < self.next_in_order or seq in self.out_of_order

    def add_entry(self, entry: EntryExcerpt) -> None:
        if entry.seq is None:
            self.without_seq.add(entry.digest)
        elif entry.seq != self.next_in_order:
            self.out_of_order[entry.seq] = entry.digest
        else:
            self.in_order += entry.digest
            self.next_in_order += 1
            while self.next_in_order in self.out_of_order:
                self.in_order += self.out_of_order.pop(self.next_in_order)
                self.next_in_order += 1
