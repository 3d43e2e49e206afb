"""Public records to and from the bytes on a topic. Decoding checks the form; `verify` checks ids and signatures."""

import codecs
from typing import TypeVar

import msgspec

from sealstream.errors import InvalidRecord, TooLarge
from sealstream.model import limits
from sealstream.model.atom import MAGIC, Atom
from sealstream.model.binary import decode_binary
from sealstream.model.entry import Entry
from sealstream.model.intent import Intent, Observation, SealedIntent

T = TypeVar("T")

SCHEMA_REGISTRY_HEAD_BYTES = 5  # a zero byte and a schema's id

_encoder = msgspec.json.Encoder()
_atoms = msgspec.json.Decoder(Atom)
_entries: msgspec.json.Decoder[Entry] = msgspec.json.Decoder(Entry)
_observations = msgspec.json.Decoder(Observation)
_intents = msgspec.json.Decoder(SealedIntent)
_harn_intents = msgspec.json.Decoder(Intent)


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
