"""What Harn's own code answered, from tests/vectors, and a few small records to test with."""

import json
from pathlib import Path
from typing import Any

import pytest

from sealstream.model.atom import Atom, Op, Provenance, UnsignedAtom
from sealstream.model.intent import Intent, Seal, SealedIntent, Span
from sealstream.trust.keys import Key

ADA, CODER, SEALER, STRANGER = (Key(bytes([number]) * 32) for number in range(1, 5))

# Points of order 1, 2, 4 and 8.
SMALL_ORDER_KEYS = [
    bytes.fromhex("01" + "00" * 31),
    bytes.fromhex("ec" + "ff" * 30 + "7f"),
    bytes(32),
    bytes.fromhex("c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac037a"),
]


def vectors(name: str) -> list[dict[str, Any]]:
    path = Path(__file__).parents[1] / "vectors" / f"{name}.jsonl"
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def each_vector(name: str) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("case", vectors(name), ids=lambda case: case["name"])


def provenance(**changes: Any) -> Provenance:
    fields = {
        "principal": "user:ada",
        "persona": "coder",
        "agent_run_id": "run-1",
        "trace_id": "trace-1",
        "transcript_ref": "log-1",
        "timestamp": "2026-03-01T09:30:00Z",
    }
    return Provenance(**fields | changes)


def signed_atom(text: str = "hello", keys: tuple[Key, Key] = (ADA, CODER), **changes: Any) -> Atom:
    return UnsignedAtom.of([Op("insert", 0, text)], [], provenance(**changes)).sign(*keys)


def sealed_chain(*atoms: Atom) -> list[SealedIntent]:
    """An intent for each atom, each linked to the one before."""
    chain: list[SealedIntent] = []
    for ordinal, atom in enumerate(atoms):
        source = atom.provenance
        span = Span(source.transcript_ref, ordinal * 10, ordinal * 10)
        intent = Intent.of([atom.id], f"goal {ordinal}", span, 0.75)
        seal = Seal("gap", True, ordinal, chain[-1].id if chain else None)
        ours = source.agent_run_id, (source.principal,), ("app.py",), (), seal, ()
        chain.append(SealedIntent(intent.id, intent.atoms, intent.goal_description, span, 0.75, *ours))
    return chain
