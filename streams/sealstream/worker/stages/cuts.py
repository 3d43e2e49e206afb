"""Turns a batch of input records into encoded journal events, with no Python object for their inner parts.

`native/src/excerpts.rs` does that for the usual record, several times as fast. `cut_atom` and `cut_entry` are its
twins. They take every record that it declines, and all of them in an install without it.
"""

from ctypes import byref, c_bool, c_char, c_char_p, c_size_t, c_uint32, c_void_p
from typing import TypeVar

import msgspec
from msgspec import Raw, Struct

from sealstream.errors import InvalidRecord
from sealstream.model.atom import Claim, canonical_timestamp, verify_id
from sealstream.model.codec import decode_atom, decode_entry, decode_json
from sealstream.model.entry import Details
from sealstream.model.excerpt import excerpt_atom, excerpt_entry
from sealstream.model.journal import encode_event
from sealstream.trust.key_tables import LIBRARY
from sealstream.worker.runtime.clients import Record

T = TypeVar("T")


class AtomCut(Struct, array_like=True, gc=False):
    """An atom whose id is right. Its two signatures, the principal's and the persona's, are still to be checked."""

    run: tuple[str, str]
    event: Raw
    claims: tuple[Claim, Claim]
    principal: str
    persona: str
    timestamp: str


class EntryCut(Struct, array_like=True, gc=False):
    """`details` is JSON that is still to be checked and put into the event."""

    run: tuple[str, str]
    event: Raw
    details: bytes | None = None


_encode = msgspec.msgpack.Encoder().encode
_atom_cuts = msgspec.msgpack.Decoder(list[AtomCut | None])
_entry_cuts = msgspec.msgpack.Decoder(list[EntryCut | None])
_details = msgspec.json.Decoder(Details)

# An entry's event ends with its details, its signer and `may_own`. Without them, each takes one byte.
_DETAILS_AT, _SIGNER_AT = -3, -2

NATIVE_CUT = getattr(LIBRARY, "cut_v1", None)
if NATIVE_CUT:
    NATIVE_CUT.argtypes, NATIVE_CUT.restype = [c_bool, c_uint32, c_char_p, c_size_t, c_void_p, c_size_t], c_size_t


def cut_atom(record: Record, partition: int) -> AtomCut:
    value = record.value or b""
    atom = decode_atom(value)
    verify_id(atom)
    digest, by, signed = bytes.fromhex(atom.id), atom.provenance, atom.signature
    event = encode_event(excerpt_atom(atom, partition, record.offset, len(value)))
    claims = (digest, signed.principal_key, signed.principal_sig), (digest, signed.persona_key, signed.persona_sig)
    return AtomCut((by.transcript_ref, by.agent_run_id), event, claims, by.principal, by.persona, by.timestamp)


def cut_entry(record: Record, partition: int) -> EntryCut:
    value = record.value or b""
    entry = decode_entry(value)
    event = encode_event(excerpt_entry(entry, partition, record.offset, len(value)))
    return EntryCut((entry.transcript_ref, entry.agent_run_id), event)


def native_atom_cuts(records: list[Record], partition: int) -> list[AtomCut | None]:
    """None stands for a record that is left to `cut_atom`."""
    cuts = _natively(_atom_cuts, records, partition)
    return [cut if cut and _is_canonical(cut.timestamp) else None for cut in cuts]


def native_entry_cuts(records: list[Record], partition: int) -> list[EntryCut | None]:
    """None stands for a record that is left to `cut_entry`."""
    cuts = _natively(_entry_cuts, records, partition)
    return [_with_details(cut, cut.details) if cut and cut.details else cut for cut in cuts]


def ending_for(signer: str | None, may_own: bool) -> bytes:
    return _encode(signer) + _encode(may_own)


def with_ending(event: Raw, ending: bytes) -> Raw:
    """Put the result of `ending_for` into an entry's event."""
    return Raw(bytes(event)[:_SIGNER_AT] + ending)


def _natively(
    decoder: msgspec.msgpack.Decoder[list[T | None]], records: list[Record], partition: int
) -> list[T | None]:
    if NATIVE_CUT:
        batch = _encode([(record.offset, record.value) for record in records])
        result = bytearray(2 * len(batch) + 100)
        start = byref(c_char.from_buffer(result))
        if size := NATIVE_CUT(decoder is _atom_cuts, partition, batch, len(batch), start, len(result)):
            return decoder.decode(memoryview(result)[:size])
    return [None] * len(records)


def _is_canonical(timestamp: str) -> bool:
    try:
        return canonical_timestamp(timestamp) == timestamp
    except InvalidRecord:
        return False


def _with_details(cut: EntryCut, json: bytes) -> EntryCut | None:
    try:
        details = decode_json(_details, json, "details")
    except InvalidRecord:
        return None
    event = bytes(cut.event)
    return EntryCut(cut.run, Raw(event[:_DETAILS_AT] + _encode(details) + event[_SIGNER_AT:]))
