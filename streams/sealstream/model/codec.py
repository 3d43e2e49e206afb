"""Public records to and from the bytes on a topic. Decoding checks the form; `verify` checks ids and signatures."""

import codecs
import functools
from typing import TypeVar
from urllib.parse import quote

import msgspec

from sealstream.errors import InvalidRecord, TooLarge
from sealstream.model import limits
from sealstream.model.atom import KEY_BYTES, MAGIC, SIGNATURE_BYTES, VERSION, Atom, Op, Provenance, Signature, body_of
from sealstream.model.cloud_events import event_headers
from sealstream.model.entry import Entry
from sealstream.model.ids import RunId
from sealstream.model.intent import Intent, Observation, SealedIntent

_ID_BYTES = 32
_EMPTY_OP_BYTES = 13

T = TypeVar("T")

SCHEMA_REGISTRY_HEAD_BYTES = 5  # a zero byte and a schema's id

_encoder = msgspec.json.Encoder()
_atoms = msgspec.json.Decoder(Atom)
_entries: msgspec.json.Decoder[Entry] = msgspec.json.Decoder(Entry)
_observations = msgspec.json.Decoder(Observation)
_intents = msgspec.json.Decoder(SealedIntent)
_harn_intents = msgspec.json.Decoder(Intent)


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


def encode_json(record: Atom | Entry | Observation | Intent) -> bytes:
    try:
        return _encoder.encode(record)
    except UnicodeEncodeError:
        raise InvalidRecord("the record's text has a lone surrogate, which UTF-8 cannot hold") from None


def decode_atom(data: bytes) -> Atom:
    """Read an atom in either form, JSON or binary."""
    data = _payload(data)
    return decode_binary(data) if data.startswith(MAGIC) else decode_json(_atoms, data, "an atom")


def decode_entry(data: bytes) -> Entry:
    return decode_json(_entries, _payload(data), "a log entry")


def decode_observation(data: bytes) -> Observation:
    return decode_json(_observations, _payload(data), "an observation")


def decode_intent(data: bytes) -> SealedIntent:
    return decode_json(_intents, _payload(data), "a sealed intent")


def decode_harn_intent(data: bytes) -> Intent:
    """Read only the five fields that Harn writes."""
    return decode_json(_harn_intents, _payload(data), "an intent")


def decode_json(decoder: msgspec.json.Decoder[T], data: bytes, what: str) -> T:
    """Decode, turning each way that msgspec can fail into an `InvalidRecord`."""
    try:
        return decoder.decode(data)
    except msgspec.DecodeError as error:
        raise InvalidRecord(f"not {what}: {str(error)[:300]}") from None
    except UnicodeDecodeError:
        raise InvalidRecord(f"not {what}: its text is not UTF-8") from None
    except RecursionError:
        raise InvalidRecord(f"not {what}: nested too deeply") from None


def _payload(data: bytes) -> bytes:
    if data[:1] != b"{":
        data = data[SCHEMA_REGISTRY_HEAD_BYTES:] if data[:1] == b"\0" else data.removeprefix(codecs.BOM_UTF8)
    if len(data) > limits.RECORD_BYTES:
        raise TooLarge(f"the record has {len(data):,} bytes; the limit is {limits.RECORD_BYTES:,}")
    return data


def intent_headers(intent: SealedIntent) -> list[tuple[str, bytes]]:
    """There is no `ce_time`: a replay must give the same headers, so they depend on the intent alone."""
    return event_headers(intent.id, "intent.sealed", 1, subject=_subject_of(intent.run))


@functools.lru_cache(maxsize=4_096)
def _subject_of(run: RunId) -> str:
    """CloudEvents forbids control characters, and bridges copy these values into HTTP headers."""
    return "/".join(quote(name, safe="") for name in run)
