"""Records on their way to the input topics: what every sender takes, and what a gateway reads and answers."""

from collections.abc import Sequence
from typing import Literal, Protocol

from msgspec import Struct
from msgspec.structs import replace

from sealstream.errors import BrokerError
from sealstream.model.atom import Signer
from sealstream.model.ids import RunId
from sealstream.trust.entry_signatures import HEADER, sign_entries

BATCH_TYPE = "application/vnd.sealstream.batch+msgpack"
BATCH_VERSION = 1
SENDER_HEADER = "sealstream-sender"  # a gateway writes the token's principal here

InputTopic = Literal["atoms", "tool-calls"]


class Encoded(Struct, frozen=True, omit_defaults=True, gc=False):
    """A record as Kafka will hold it. Nothing on the way changes its value or its headers, so both may be signed."""

    topic: str  # without the prefix
    value: bytes
    headers: tuple[tuple[str, bytes], ...] = ()
    key: bytes = b""  # a gateway works this out from the value


Written = dict[tuple[str, int], dict[int, Encoded]]  # by topic and partition, and then by offset


def signed(entries: Sequence[Encoded], principal: str, key: Signer) -> list[Encoded]:
    """The entries, signed together."""
    headers = sign_entries([entry.value for entry in entries], principal, key)
    return [replace(entry, headers=((HEADER, header),)) for entry, header in zip(entries, headers, strict=True)]


class Batch(Struct, frozen=True):
    """Records for a gateway, in the order in which they are to be written."""

    version: int
    records: list[Encoded]


class Refusal(Struct, frozen=True):
    """A record that was not written. `number` counts a batch's records, or its lines, from 1."""

    number: int
    reason: str
    message: str
    run: RunId | None = None


class Outcome(Struct, frozen=True):
    """Kafka has acknowledged every record that is not in `refused`."""

    accepted: int
    refused: list[Refusal]


class Topics(Struct, frozen=True):
    """Kafka's ids for the input topics behind a gateway, and the principal of the token that asked."""

    topic_ids: tuple[str, ...]
    principal: str | None


class Refused(BrokerError):
    """A gateway refused these records and wrote all the others."""

    def __init__(self, refusals: Sequence[Refusal]) -> None:
        first, more = refusals[0], f" (and {len(refusals) - 1:,} more)" if refusals[1:] else ""
        super().__init__(f"the gateway refused a record as {first.reason}: {first.message}{more}")
        self.refusals = refusals


class Sender(Protocol):
    """Where a producer's records go. Threads may share one."""

    @property
    def topic_ids(self) -> tuple[str, ...]: ...

    def send(self, records: Sequence[Encoded]) -> None:
        """Queue the records, in order."""

    def flush(self) -> None:
        """Return once everything sent so far is safe."""

    def close(self) -> None:
        """Flush, and let go of the connection."""
