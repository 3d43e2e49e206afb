"""Cuts atoms and entries down to what the journal keeps, and refuses fields that are past their limits."""

import hashlib

import msgspec

from sealstream.errors import TooLarge
from sealstream.model import limits
from sealstream.model.atom import Atom, UnsignedAtom
from sealstream.model.entry import Entry, Message, RunEnd, ToolCall
from sealstream.model.intent import Observation
from sealstream.model.journal import AtomExcerpt, EntryExcerpt

DIGEST_BYTES = 8

_KEPT = limits.EXCERPT_CHARACTERS
_MAX_BYTES_A_CHARACTER = 4
_canonical = msgspec.msgpack.Encoder().encode


def excerpt_atom(atom: Atom | UnsignedAtom, partition: int = 0, offset: int = 0, size: int = 0) -> AtomExcerpt:
    source = atom.provenance
    _check_run(source.transcript_ref, source.agent_run_id)
    check_size("tool_call_id", source.tool_call_id, limits.NAME_BYTES)
    check_size("principal", source.principal, limits.NAME_BYTES)
    inserted = "".join([op.content for op in atom.ops if op.kind == "insert"])
    deleted = "".join([op.content for op in atom.ops if op.kind == "delete"])
    return AtomExcerpt(
        partition,
        offset,
        atom.id,
        source.tool_call_id,
        source.principal,
        source.timestamp,
        inserted[:_KEPT],
        deleted[:_KEPT],
        len(inserted),
        len(deleted),
        size,
    )


def excerpt_entry(entry: Entry, partition: int = 0, offset: int = 0, size: int = 0) -> EntryExcerpt:
    _check_run(entry.transcript_ref, entry.agent_run_id)
    if entry.seq is not None and entry.seq > limits.SEQ:
        raise TooLarge(f"seq is past the limit of {limits.SEQ:,}")
    if not isinstance(entry, RunEnd) and entry.transcript_event_index > limits.EVENT_INDEX:
        raise TooLarge("transcript_event_index is past the limit of 2^64 - 1")
    digest = hashlib.sha256(_canonical(entry)).digest()[:DIGEST_BYTES]
    timestamp = entry.timestamp and entry.timestamp[:_KEPT]
    if isinstance(entry, RunEnd):
        return EntryExcerpt(partition, offset, digest, "run_end", entry.seq, timestamp, size=size)
    index, text = entry.transcript_event_index, (entry.text or "")[:_KEPT]
    if isinstance(entry, Message):
        attachments = entry.attachments or ()
        return EntryExcerpt(
            partition, offset, digest, "message", entry.seq, timestamp, index, text, entry.role, attachments, size=size
        )
    check_size("tool_call_id", entry.tool_call_id, limits.NAME_BYTES)
    check_size("goal_description", entry.goal_description, limits.GOAL_HINT_BYTES)
    return EntryExcerpt(
        partition,
        offset,
        digest,
        "tool_call",
        entry.seq,
        timestamp,
        index,
        text,
        atom_ids=entry.atom_ids and tuple(dict.fromkeys(map(str.lower, entry.atom_ids))),
        tool_call_id=entry.tool_call_id,
        tool=entry.tool and entry.tool[:_KEPT],
        paths=entry.paths or (),
        goal_description=entry.goal_description,
        failed=bool(entry.failed),
        size=size,
    )


def excerpt_observation(observation: Observation, offset: int = 0) -> tuple[AtomExcerpt, EntryExcerpt]:
    """A bare observation, as an atom with no text and an entry that lists it."""
    entry = ToolCall(
        agent_run_id=observation.agent_run_id,
        transcript_ref=observation.transcript_ref,
        transcript_event_index=observation.transcript_event_index,
        tool_call_id=observation.tool_call_id or "",
        atom_ids=(observation.atom_id,),
        goal_description=observation.goal_description,
    )
    listing = msgspec.structs.replace(excerpt_entry(entry, 0, offset), tool_call_id=observation.tool_call_id)
    return AtomExcerpt(0, offset, observation.atom_id, observation.tool_call_id), listing


def _check_run(transcript_ref: str, agent_run_id: str) -> None:
    if (len(transcript_ref) + len(agent_run_id)) * _MAX_BYTES_A_CHARACTER > limits.NAME_BYTES:
        check_size("transcript_ref", transcript_ref, limits.NAME_BYTES)
        check_size("agent_run_id", agent_run_id, limits.NAME_BYTES)


def check_size(field: str, text: str | None, limit: int) -> None:
    if text and (size := len(text.encode())) > limit:
        raise TooLarge(f"{field} has {size:,} bytes; the limit is {limit:,}")
