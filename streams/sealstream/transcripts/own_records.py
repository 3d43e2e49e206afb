"""Reads Sealstream's and Harn's own records, which need no importer."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from sealstream.errors import InvalidRecord
from sealstream.model import limits
from sealstream.model.codec import decode_atom, decode_entry, decode_harn_intent, decode_intent, decode_observation
from sealstream.model.entry import Message, RunEnd, ToolCall
from sealstream.model.ids import RunId
from sealstream.transcripts.located import Located, Record
from sealstream.trust.dsse import decode_envelope


def decoder_for(value: dict[str, Any]) -> Callable[[bytes], Record] | None:
    """The decoder of the record that this object is meant to be, going by the fields that only that kind has."""
    if "provenance" in value and ("ops" in value or "signature" in value):
        return decode_atom
    if "origin_transcript_span" in value:
        return decode_intent if "seal" in value or "agent_run_id" in value else decode_harn_intent
    if "payloadType" in value:
        return decode_envelope
    if "atom_id" in value:
        return decode_observation
    if "type" in value and ("agent_run_id" in value or "transcript_ref" in value):
        return decode_entry
    return None


def own_record(value: dict[str, Any]) -> Record:
    decode = decoder_for(value)
    if decode is None:
        raise InvalidRecord("not an atom, a log entry, an observation or an intent")
    # msgspec would write NaN as null, and so turn a bad number into an absent one.
    return decode(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode())


class OpenRuns:
    """Follows the entries that were read, to end each run that they leave open."""

    def __init__(self) -> None:
        self._counts: dict[RunId, tuple[int | None, str]] = {}
        self._ends: set[tuple[RunId, int | None]] = set()

    def note(self, located: Located) -> None:
        entry = located.record
        if isinstance(entry, RunEnd):
            self._ends.add((entry.run, entry.seq))
        elif isinstance(entry, Message | ToolCall) and (entry.seq or 0) < limits.SEQ:
            count, _ = self._counts.get(entry.run, (None, ""))
            self._counts[entry.run] = count if entry.seq is None else max(count or 0, entry.seq + 1), located.place

    def ends(self) -> Iterator[Located]:
        last_ends: dict[RunId, float] = {}
        for run, seq in self._ends:
            last_ends[run] = max(last_ends.get(run, 0), float("inf") if seq is None else seq)
        for run, (count, place) in self._counts.items():
            if last_ends.get(run, -1) < (count or 0):
                yield Located(
                    RunEnd(agent_run_id=run.agent_run_id, transcript_ref=run.transcript_ref, seq=count), place
                )
