"""The job in Python, with no Kafka: hash an atom, collect a run, apply the gap rule."""

import hashlib
import struct
from typing import Literal

import msgspec

MAX_GAP = 8
PAGE = 1024
# A tag (Quix takes a small leading number for an expiry time), pages, entries, atoms awaited, the end's `seq` or -1.
COUNTS = struct.Struct(">c4i")
EMPTY, SEALED = COUNTS.pack(b"h", 0, 0, 0, -1), b"sealed"
WHITE_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))


class Op(msgspec.Struct):
    kind: Literal["insert", "delete"]
    offset: int
    content: str


class Provenance(msgspec.Struct, kw_only=True, omit_defaults=True):
    principal: str
    persona: str
    agent_run_id: str
    tool_call_id: str | None = None
    trace_id: str
    transcript_ref: str
    timestamp: str


class Signature(msgspec.Struct):
    principal_key: bytes
    principal_sig: bytes
    persona_key: bytes
    persona_sig: bytes


class Atom(msgspec.Struct, omit_defaults=True):
    id: str
    ops: list[Op]
    parents: list[str]
    provenance: Provenance
    signature: Signature | None
    inverse_of: str | None = None


class Entry(msgspec.Struct):
    type: str
    agent_run_id: str
    transcript_ref: str
    seq: int
    transcript_event_index: int = 0
    atom_ids: list[str] = []
    goal_description: str | None = None


encode = msgspec.json.Encoder().encode
decode_atom = msgspec.json.Decoder(Atom).decode
decode_entry = msgspec.json.Decoder(Entry).decode


def text(value):
    data = value.encode()
    return struct.pack("<I", len(data)) + data


def digest(atom):
    p = atom.provenance
    parts = [b"FATM\1", struct.pack("<I", len(atom.ops))]
    for op in atom.ops:
        parts += struct.pack("<BQ", op.kind == "delete", op.offset), text(op.content)
    parts += (
        struct.pack("<I", len(atom.parents)),
        bytes.fromhex("".join(atom.parents)),
        text(p.principal),
        text(p.persona),
        text(p.agent_run_id),
        b"\0" if p.tool_call_id is None else b"\1" + text(p.tool_call_id),
        text(p.trace_id),
        text(p.transcript_ref),
        text(p.timestamp),
        b"\0" if atom.inverse_of is None else b"\1" + bytes.fromhex(atom.inverse_of),
    )
    return hashlib.sha256(b"".join(parts)).digest()


def intents(ref, run, observations):
    """Harn's gap rule over one run's (event index, atom id, tool call id, goal hint)."""
    groups = []
    for observation in sorted(observations):
        if not groups or observation[0] - groups[-1][-1][0] > MAX_GAP:
            groups.append([])
        groups[-1].append(observation)
    return [intent(ref, run, *zip(*group, strict=True)) for group in groups]


def intent(ref, run, indexes, atoms, calls, hints):
    start, end, calls = indexes[0], indexes[-1], set(calls) - {None}
    subject = f"tool call {calls.pop()}" if len(calls) == 1 else f"agent run {run}"
    goal = "; ".join(sorted({hint.strip(WHITE_SPACE) for hint in hints if hint} - {""}))
    goal = goal or f"{subject} in {ref} events {start}..{end}"
    body = b"FINT" + ref.encode() + struct.pack("<QQ", start, end) + goal.encode() + bytes.fromhex("".join(atoms))
    return {
        "id": hashlib.sha256(body).hexdigest(),
        "atoms": list(atoms),
        "goal_description": goal,
        "origin_transcript_span": {"transcript_ref": ref, "start_event_index": start, "end_event_index": end},
        "confidence": 0.75,
    }


def collect(state, record):
    """Append a verified atom or an entry to its run's state, and return the run's intents if it is now complete.

    The head holds counts and the newest lines. A full head moves to a page of its own, so that writes stay linear.
    """
    head = state.get_bytes("head") or EMPTY
    if head == SEALED:
        return []
    _, pages, entries, awaited, end = COUNTS.unpack_from(head)
    run, lines = record, head[COUNTS.size :]
    if isinstance(record, Atom):
        run, awaited = record.provenance, awaited - 1
        lines += encode([record.id, run.tool_call_id]) + b","
    elif record.type == "run_end":
        end = record.seq
    else:
        entries, awaited = entries + 1, awaited + len(record.atom_ids)
        lines += encode([record.seq, [record.transcript_event_index, record.atom_ids, record.goal_description]]) + b","

    # Counts only spare the exact check. More entries than `end` means repeats, and then `awaited` is too high.
    likely = 0 <= end <= entries and (awaited <= 0 or end < entries)
    if likely and (observations := observed(state, pages, lines, end)) is not None:
        for page in range(pages):
            state.delete(str(page))
        state.set_bytes("head", SEALED)
        return intents(run.transcript_ref, run.agent_run_id, observations)
    if len(lines) > PAGE:
        state.set_bytes(str(pages), lines)
        pages, lines = pages + 1, b""
    state.set_bytes("head", COUNTS.pack(b"h", pages, entries, awaited, end) + lines)
    return []


def observed(state, pages, lines, end):
    """The run's observations, or None if a record is missing."""
    lines = b"".join(state.get_bytes(str(page)) for page in range(pages)) + lines
    known = dict(msgspec.json.decode(b"[" + lines[:-1] + b"]"))
    try:
        return [
            (index, atom, known[atom], hint)
            for index, atoms, hint in (known[seq] for seq in range(end))
            for atom in atoms
        ]
    except KeyError:
        return None
