"""An atom's binary form: its body, its id, then each key with its signature."""

from sealstream.errors import InvalidRecord
from sealstream.model.atom import KEY_BYTES, MAGIC, SIGNATURE_BYTES, VERSION, Atom, Op, Provenance, Signature, body_of

_ID_BYTES = 32
_EMPTY_OP_BYTES = 13


def encode_binary(atom: Atom) -> bytes:
    signature = atom.signature
    return b"".join(
        (
            body_of(atom.ops, atom.parents, atom.provenance, atom.inverse_of),
            bytes.fromhex(atom.id),
            signature.principal_key,
            signature.principal_sig,
            signature.persona_key,
            signature.persona_sig,
        )
    )


def decode_binary(data: bytes) -> Atom:
    cursor = _Cursor(data)
    if cursor.take(len(MAGIC)) != MAGIC:
        raise InvalidRecord(f"a binary atom starts with {MAGIC.decode()}")
    if (version := cursor.number(1)) != VERSION:
        raise InvalidRecord(f"binary atom of version {version}; only version {VERSION} is known")
    ops = tuple(
        Op("delete" if cursor.flag() else "insert", cursor.number(8), cursor.text())
        for _ in range(cursor.count(_EMPTY_OP_BYTES))
    )
    parents = tuple(cursor.id() for _ in range(cursor.count(_ID_BYTES)))
    provenance = Provenance(
        principal=cursor.text(),
        persona=cursor.text(),
        agent_run_id=cursor.text(),
        tool_call_id=cursor.text() if cursor.flag() else None,
        trace_id=cursor.text(),
        transcript_ref=cursor.text(),
        timestamp=cursor.text(),
    )
    inverse_of = cursor.id() if cursor.flag() else None
    atom_id = cursor.id()
    signature = Signature(*map(cursor.take, (KEY_BYTES, SIGNATURE_BYTES, KEY_BYTES, SIGNATURE_BYTES)))
    if cursor.at != len(data):
        raise cursor.error("bytes follow the signature")
    return Atom(atom_id, ops, parents, provenance, signature, inverse_of)


class _Cursor:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.at = 0

    def error(self, problem: str) -> InvalidRecord:
        return InvalidRecord(f"binary atom, byte {self.at}: {problem}")

    def take(self, size: int) -> bytes:
        if self.at + size > len(self.data):
            raise self.error(f"{size:,} more bytes are needed, but the record ends")
        self.at += size
        return self.data[self.at - size : self.at]

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def count(self, item_bytes: int) -> int:
        count = self.number(4)
        if count * item_bytes > len(self.data) - self.at:
            raise self.error(f"a count of {count:,} is more than the rest of the record can hold")
        return count

    def flag(self) -> bool:
        if (value := self.number(1)) > 1:
            raise self.error(f"a tag is 0 or 1, not {value}")
        return bool(value)

    def id(self) -> str:
        return self.take(_ID_BYTES).hex()

    def text(self) -> str:
        try:
            return self.take(self.number(4)).decode()
        except UnicodeDecodeError:
            raise self.error("the text that ends here is not UTF-8") from None
