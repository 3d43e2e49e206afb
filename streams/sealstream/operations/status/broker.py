"""What the broker knows: who the workers are, and which transactions hold readers up."""

import time
from collections.abc import Iterator, Sequence

from kafka import KafkaAdminClient, TopicPartition
from msgspec import Struct

from sealstream.errors import BrokerError
from sealstream.kafka.clients import retrying
from sealstream.kafka.connection import Connection, group_of
from sealstream.kafka.reading import Reader

Ends = dict[int, int]


class Member(Struct, frozen=True):
    """One process of a worker, with the partitions that it has of each topic."""

    group: str
    id: str
    host: str
    partitions: dict[str, list[int]]


class OpenTransaction(Struct, frozen=True):
    """Committed readers cannot pass `offset`. The id and the times are None if no coordinator will tell them."""

    topic: str
    partition: int
    offset: int
    producer_id: int
    transactional_id: str | None = None
    seconds_open: float | None = None
    timeout_seconds: float | None = None


def members_of(admin: KafkaAdminClient, connection: Connection) -> list[Member]:
    """A process that was killed stays one until its session runs out, 6 s later."""
    groups = [group_of(connection, stage) for stage in ("sealer", "labeller")]
    members = []
    for name, group in sorted(retrying(lambda: admin.describe_groups(groups)).items()):
        if group["error"] and "GroupIdNotFound" not in group["error"]:
            raise BrokerError(f"cannot tell whether the group {name} has workers: {group['error']}")
        for member in group["members"]:
            assigned = (member["member_assignment"] or {}).get("assigned_partitions", ())
            partitions = {each["topic"]: sorted(each["partitions"]) for each in assigned}
            members.append(Member(name, member["member_id"], member["client_host"].lstrip("/"), partitions))
    return members


def decided_ends(reader: Reader, names: Sequence[str], patience: float) -> tuple[dict[str, Ends], dict[str, Ends]]:
    """Wait for the transactions that are open now. Return how far each topic can be read, and where any blocks."""
    ends = {name: reader.end_offsets(name, committed=False) for name in names}
    blocked, deadline = ends, time.monotonic() + patience
    while True:
        stops = {
            name: {number: at for number, at in reader.end_offsets(name).items() if at < ends[name].get(number, 0)}
            for name in blocked
        }
        blocked = {name: offsets for name, offsets in stops.items() if offsets}
        if not blocked or time.monotonic() > deadline:
            return {name: ends[name] | blocked.get(name, {}) for name in names}, blocked
        time.sleep(0.05)


def open_transactions(
    admin: KafkaAdminClient, connection: Connection, blocked: dict[str, Ends]
) -> Iterator[OpenTransaction]:
    stops = {TopicPartition(connection.topic(name), n): at for name in blocked for n, at in blocked[name].items()}
    for source, state in sorted(retrying(lambda: admin.describe_producers(stops)).items()):
        for producer in state.active_producers:
            if producer.current_transaction_start_offset == stops[source]:
                owner = _owner(admin, producer.producer_id)
                yield OpenTransaction(source.topic, source.partition, stops[source], producer.producer_id, *owner)


def _owner(admin: KafkaAdminClient, producer_id: int) -> tuple[str | None, float | None, float | None]:
    listings = retrying(lambda: admin.list_transactions(producer_id_filters=[producer_id]))
    names = [each.transactional_id for on_broker in listings.values() for each in on_broker]
    for name, known in retrying(lambda: admin.describe_transactions(names)).items():
        seconds = round(max(0, time.time() - known.transaction_start_time_ms / 1000), 1)
        return name, seconds if known.transaction_start_time_ms >= 0 else None, known.transaction_timeout_ms / 1000
    return None, None, None
