"""The state of a deployment, worked out from its topics alone, so it needs no worker to be up."""

import heapq
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence

from kafka import KafkaAdminClient, TopicPartition
from msgspec import Struct

from sealstream.admin.ledger import Totals, add_snapshot, indexed_fold, latest_positions, read_snapshots, sealers_fold
from sealstream.admin.problems import Positions, differing_settings, lost_input, lost_output, stalls, unsafe_topics
from sealstream.errors import BrokerError
from sealstream.fold.waits import OpenRun, describe_run
from sealstream.history.database import Index
from sealstream.history.erasing import is_erased
from sealstream.history.topics import TopicHistory, history_of
from sealstream.kafka.clients import broker_errors, open_admin, retrying
from sealstream.kafka.connection import Connection, group_of
from sealstream.kafka.groups import describe_groups
from sealstream.kafka.identity import read_shapes, replaced_topics
from sealstream.kafka.journal import first_settings
from sealstream.kafka.lanes import LaneId, all_lanes, former_lanes
from sealstream.kafka.reading import Reader, Record
from sealstream.kafka.topics import TOPICS
from sealstream.model.position import STALL_SECONDS, Position

Ends = dict[int, int]

_RUNS_LISTED = 10


class Member(Struct, frozen=True):
    """One process of a worker, with the partitions that it has of each topic. A sealer tells its `settings`."""

    group: str
    id: str
    host: str
    partitions: dict[str, list[int]]
    settings: str = ""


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
    for name, group in sorted(describe_groups(admin, groups).items()):
        if group["error"] and "GroupIdNotFound" not in group["error"]:
            raise BrokerError(f"cannot tell whether the group {name} has workers: {group['error']}")
        for member in group["members"]:
            assigned = (member["member_assignment"] or {}).get("assigned_partitions", ())
            partitions = {each["topic"]: sorted(each["partitions"]) for each in assigned}
            told = (member["member_metadata"] or {}).get("user_data") or ""
            members.append(Member(name, member["member_id"], member["client_host"].lstrip("/"), partitions, told))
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


class LaneStatus(Struct, frozen=True):
    """`lag` counts offsets, from the next record to be read. `offset` is None before the lane's first commit."""

    stage: str
    topic: str
    partition: int
    offset: int | None
    end: int
    lag: int
    worker: str | None


class Status(Struct, frozen=True):
    """`oldest` are the open runs that have waited longest, with those that are held up first.

    `balances` is None if an open transaction hides part of what the ledger counts. Each of the `problems` starts with
    its name and a colon.
    """

    workers: list[Member]
    lanes: list[LaneStatus]
    open_runs: int
    oldest: list[OpenRun]
    transactions: list[OpenTransaction]
    ledger: Totals
    balances: bool | None
    problems: list[str]


def read_status(connection: Connection, *, patience: float = 3, stall_timeout: float = STALL_SECONDS) -> Status:
    """Read-only. A transaction that stays open for `patience` seconds is reported as blocking its readers.

    A stage whose next record is older than `stall_timeout` is watched for up to half that time, to see if it moves.
    """
    with history_of(connection) as history:
        return history.index.retrying(lambda: _status(history, patience, stall_timeout))


def _status(history: TopicHistory, patience: float, stall_timeout: float) -> Status:
    connection = history.connection
    with Reader(connection) as reader, open_admin(connection) as admin, broker_errors("read the status"):
        offsets = _read_offsets(history, reader, patience)
        lanes, after = offsets.lanes, offsets.after
        workers, ids = members_of(admin, connection), read_shapes(admin, connection).ids
        replaced = {lane: replaced_topics(reader, lane, after[lane], ids) for lane in lanes if lane in after}
        usable = {lane: after[lane] for lane in replaced if lane.topic not in replaced[lane]}
        transactions = list(open_transactions(admin, connection, offsets.blocked))
        tally = _count_records(history, reader, offsets, usable)
        rows, overdue = _measure_lag(reader, connection, offsets, usable, workers, tally.without_input, stall_timeout)
        balances = None if offsets.blocked.keys() & {"positions", "journal"} else tally.ledger.unaccounted == 0
        problems = [
            *unsafe_topics(connection),
            *lost_input(reader, connection, after, replaced),
            *lost_output(connection, replaced),
            *differing_settings(_hosts_by_settings(workers)),
            *stalls(overdue, after, lambda: latest_positions(history, lanes), stall_timeout / 2),
            *tally.problems,
            *_problems(rows, transactions, tally.ledger, balances),
        ]
    return Status(workers, rows, tally.open_runs, tally.oldest, transactions, tally.ledger, balances, problems)


class _Offsets(Struct, frozen=True):
    """How far each topic can be read. The positions were read `before` and `after` those ends."""

    lanes: list[LaneId]
    before: Positions
    state_ends: Ends
    ends: dict[str, Ends]
    blocked: dict[str, Ends]
    after: Positions


def _read_offsets(history: TopicHistory, reader: Reader, patience: float) -> _Offsets:
    lanes = all_lanes(reader)
    known = lanes + former_lanes(reader)
    before = latest_positions(history, known)
    # Snapshots first, so that none is ahead of the journal's ends; positions last, so that none is behind them.
    state_ends = reader.end_offsets("state")
    ends, blocked = decided_ends(reader, [name for name in TOPICS if name != "positions"], patience)
    position_ends, position_stops = decided_ends(reader, ["positions"], patience)
    after = latest_positions(history, known, position_ends["positions"])
    return _Offsets(lanes, before, state_ends, ends, blocked | position_stops, after)


def _hosts_by_settings(workers: list[Member]) -> dict[str, set[str]]:
    hosts = defaultdict(set)
    for each in workers:
        if each.settings:
            hosts[each.settings].add(each.host)
    return hosts


class _Tally:
    """Takes one journal partition at a time, so that only one fold is ever in memory."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self.ledger = Totals()
        self.open_runs = 0
        self.oldest: list[OpenRun] = []
        self.problems: list[str] = []
        self.without_input: set[LaneId] = set()

    def add(self, reader: Reader, lane: LaneId, position: Position | None, state_end: int, end: int) -> None:
        offset, is_damaged = position.offset if position else 0, False
        if not (restored := indexed_fold(self._index, reader, lane.partition, state_end, min(offset, end))):
            snapshots = read_snapshots(reader, lane.stage, lane.partition, state_end)
            restored, is_damaged = snapshots.restore(), snapshots.damaged
            if restored and self._index.position(f"state/{lane.partition}") == state_end:
                self._index.clear("state")  # it missed a deletion that the broker has since compacted away
        fold, queued = sealers_fold(reader, lane.partition, restored, offset, end)
        self.ledger.add_partition(fold, queued)
        self.without_input |= set() if queued else {lane}
        self.open_runs += len(fold.open_runs)
        shown = (state for state in fold.open_runs.values() if not is_erased(self._index, state.id))
        runs = [*self.oldest, *(describe_run(fold, state, lane.partition) for state in shown)]
        self.oldest = heapq.nlargest(_RUNS_LISTED, runs, lambda run: (run.is_held_up, run.waiting > 0, run.seconds))
        if position is None and first_settings(reader, lane.partition, end):  # a sealer writes both at once
            self.problems.append(f"lost_position: {lane} has lost its position; run `sealstream repair positions`")
        if is_damaged:
            self.problems.append(
                f"damaged_snapshots: {lane} has damaged snapshots; restart it, or run `sealstream repair snapshots`"
            )


def _count_records(history: TopicHistory, reader: Reader, offsets: _Offsets, usable: Positions) -> _Tally:
    history.follow("state", add_snapshot, offsets.state_ends)
    tally = _Tally(history.index)
    for lane in offsets.lanes:
        if lane.stage == "sealer" and (lane in usable or lane not in offsets.after):
            state_end, end = offsets.state_ends.get(lane.partition, 0), offsets.ends["journal"][lane.partition]
            tally.add(reader, lane, offsets.after.get(lane), state_end, end)
    tally.ledger.add_intake(_of_intake(offsets.before), _of_intake(offsets.after))
    return tally


def _of_intake(positions: Positions) -> list[Position]:
    return [position for lane, position in positions.items() if lane.stage == "intake"]


def _measure_lag(
    reader: Reader,
    connection: Connection,
    offsets: _Offsets,
    usable: Positions,
    workers: list[Member],
    without_input: set[LaneId],
    stall_timeout: float,
) -> tuple[list[LaneStatus], dict[LaneId, str | None]]:
    """Return each lane's status, and the worker of each lane whose next record is older than `stall_timeout`."""
    rows, overdue = [], {}
    for lane in offsets.lanes:
        row, waiting = _lane_status(reader, connection, lane, usable.get(lane), offsets.ends[lane.topic], workers)
        rows.append(row)
        is_old = waiting and waiting.timestamp_ms / 1000 < time.time() - stall_timeout
        if is_old and (row.worker or lane not in without_input):  # a sealer that stops leaves a tick unread
            overdue[lane] = row.worker
    return rows, overdue


def _lane_status(
    reader: Reader,
    connection: Connection,
    lane: LaneId,
    position: Position | None,
    ends: dict[int, int],
    workers: list[Member],
) -> tuple[LaneStatus, Record | None]:
    topic, group = connection.topic(lane.topic), group_of(connection, lane.stage)
    offset = position.offset if position else None
    end = ends[lane.partition]
    if offset is not None and offset > end:  # it has moved on since, or else the topic has lost records
        end = reader.end_offsets(lane.topic, committed=False)[lane.partition]
    owners = (each.id for each in workers if each.group == group and lane.partition in each.partitions.get(topic, ()))
    waiting = _next_record(reader, lane, offset or 0, end)
    lag = end - waiting.offset if waiting else 0
    return LaneStatus(lane.stage, topic, lane.partition, offset, end, lag, next(owners, None)), waiting


def _next_record(reader: Reader, lane: LaneId, offset: int, end: int) -> Record | None:
    """No stage moves past a trailing marker or aborted records, so a plain difference would never come to 0."""
    if offset >= end:
        return None
    start = max(offset, reader.start_offsets(lane.topic)[lane.partition])
    readable = min(end, reader.end_offsets(lane.topic)[lane.partition])
    return next(reader.read(lane.topic, lane.partition, start, readable), None)


def _problems(
    lanes: list[LaneStatus], transactions: list[OpenTransaction], ledger: Totals, balances: bool | None
) -> Iterator[str]:
    for lane in lanes:
        if lane.offset is not None and lane.offset > lane.end:
            advice = "run `sealstream repair offsets`" if lane.stage == "intake" else "restore it, or use a new prefix"
            place = f"{lane.topic} partition {lane.partition}"
            yield f"records_lost: {place} ends before the {lane.stage}'s offset; {advice}"
    for each in transactions:
        owner = each.transactional_id or f"producer {each.producer_id}"
        age = f", open for {each.seconds_open:g} s of at most {each.timeout_seconds:g}," if each.seconds_open else ""
        yield (
            f"open_transaction: a transaction of {owner}{age} blocks the readers of {each.topic} "
            f"partition {each.partition} at offset {each.offset}; stop that producer, or wait for its timeout"
        )
    if balances is False:
        side = "the journal lacks" if ledger.unaccounted > 0 else "the intake's positions lack"
        advice = "restore a backup" if ledger.unaccounted > 0 else "run `sealstream repair positions`"
        yield f"ledger: the ledger does not balance: {side} {abs(ledger.unaccounted):,} of the records; {advice}"
