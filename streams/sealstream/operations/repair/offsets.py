"""Moves the intake's offsets. Going back is safe, as the fold counts each record once; going forward skips input."""

from collections.abc import Collection
from datetime import datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from sealstream.errors import SettingsError
from sealstream.kafka.connection import Connection
from sealstream.kafka.reading import Reader
from sealstream.kafka.topics_guard import INPUTS
from sealstream.model.position import Position
from sealstream.operations.lanes import LaneId, all_lanes, read_positions
from sealstream.operations.repair.owning import owning, refuse_live_workers

Target = Literal["earliest", "latest"] | int | datetime


class Move(Struct, frozen=True):
    """`start` and `end` are those of the partition's log."""

    topic: str
    partition: int
    before: int
    after: int
    start: int
    end: int


def move_offsets(
    connection: Connection,
    target: Target,
    topics: Collection[str] = INPUTS,
    partitions: Collection[int] = (),
    *,
    confirmed: bool = False,
) -> list[Move]:
    """A dry run unless `confirmed`, and then it refuses while workers are live. Every move is checked before any."""
    if confirmed:
        refuse_live_workers(connection)
    with Reader(connection) as reader:
        lanes = _chosen(reader, topics, partitions)
        positions = read_positions(reader, connection, lanes, reader.end_offsets("positions", committed=False))
        moves = {lane: _plan(reader, connection, lane, positions.get(lane, Position()), target) for lane in lanes}
        for lane, move in moves.items():
            if confirmed and move.after != move.before:
                with owning(reader, connection, lane) as owned:
                    owned.commit(replace(owned.position() or Position(), offset=move.after))  # the ledger's counts stay
    return list(moves.values())


def _chosen(reader: Reader, topics: Collection[str], partitions: Collection[int]) -> list[LaneId]:
    if strangers := set(topics) - set(INPUTS):
        raise SettingsError(f"the intake reads {' and '.join(INPUTS)}, not {min(strangers)}")
    lanes = [lane for lane in all_lanes(reader) if lane.topic in topics]
    if absent := set(partitions) - {lane.partition for lane in lanes}:
        raise SettingsError(f"there is no partition {min(absent)} of {' or '.join(topics)}")
    return [lane for lane in lanes if not partitions or lane.partition in partitions]


def _plan(reader: Reader, connection: Connection, lane: LaneId, position: Position, target: Target) -> Move:
    topic, number = connection.topic(lane.topic), lane.partition
    start, end = reader.start_offsets(lane.topic)[number], reader.end_offsets(lane.topic)[number]
    if isinstance(target, datetime):
        offset = min(end, reader.offsets_at(lane.topic, round(target.timestamp() * 1000))[number])
    else:
        offset = target if isinstance(target, int) else {"earliest": start, "latest": end}[target]
    if not start <= offset <= end:
        raise SettingsError(f"{topic} partition {number} runs from offset {start} to {end}, so it has no {offset}")
    return Move(topic, number, position.offset, offset, start, end)
