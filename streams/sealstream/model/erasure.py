"""A record of the `erasures` topic: who erased one run, and when. It is JSON, and holds nothing of the run.

Even a run's names can tell of a person, so an erasure has only their hash.
"""

import hashlib
from typing import Literal

import msgspec
from msgspec import Struct

from sealstream.errors import InvalidRecord, StorageError, needs_upgrade
from sealstream.model.cloud_events import event_headers
from sealstream.model.codec import decode_json
from sealstream.model.ids import Id, RunId

VERSION = 1

ChosenBy = Literal["run", "principal", "repository"]

_TOMBSTONE = "\0erased"


class Erasure(Struct, frozen=True, kw_only=True, tag_field="type", tag="erasure"):
    """`run_hash` is that of the run, and `chosen_by` says how the run was chosen. `time` is RFC 3339, in UTC."""

    version: Literal[1] = 1
    run_hash: Id
    time: str
    author: str
    chosen_by: ChosenBy

    def covers(self, run: RunId) -> bool:
        return run_hash(run) == self.run_hash

    def __str__(self) -> str:
        return f"{self.time}  {self.run_hash}  erased by {self.author}, chosen by {self.chosen_by}"


class _Head(Struct):
    version: int = VERSION


_erasures = msgspec.json.Decoder(Erasure)
_heads = msgspec.json.Decoder(_Head)


def run_hash(run: RunId) -> str:
    """SHA-256 of the hex SHA-256 of the transcript_ref, followed by the agent_run_id. A tombstone has its run's."""
    if is_tombstone(run):
        return run.agent_run_id
    reference = hashlib.sha256(run.transcript_ref.encode()).hexdigest()
    return hashlib.sha256(f"{reference}{run.agent_run_id}".encode()).hexdigest()


def tombstone_of(run: RunId) -> RunId:
    """The name under which an erased run is remembered, once its own names must be gone."""
    return RunId(_TOMBSTONE, run_hash(run))


def is_tombstone(run: RunId) -> bool:
    return run.transcript_ref == _TOMBSTONE


def session_of(run: RunId) -> RunId:
    """The importers name a sub-agent's run SESSION/AGENT, in its session's transcript. Any other run is its own."""
    return run._replace(agent_run_id=run.agent_run_id.partition("/")[0])


def erasure_headers(erasure: Erasure) -> list[tuple[str, bytes]]:
    return event_headers(erasure.run_hash, "erasure", erasure.version, time=erasure.time)


def encode_erasure(erasure: Erasure) -> bytes:
    return msgspec.json.encode(erasure)


def decode_erasure(data: bytes, place: str) -> Erasure:
    """A damaged record is an error, since passing over it could bring a run back."""
    try:
        if (version := decode_json(_heads, data, "an erasure").version) > VERSION:
            raise needs_upgrade(place, "an erasure", version)
        return decode_json(_erasures, data, "an erasure")
    except InvalidRecord as error:
        raise StorageError(f"{place}: {error}") from None
