"""What every repair does before it writes a lane's position or snapshots: it becomes that lane's only owner."""

import contextlib
from collections.abc import Iterable, Iterator

from kafka import TopicPartition

from sealstream.errors import BrokerError
from sealstream.kafka.clients import broker_errors, open_admin
from sealstream.kafka.connection import Connection, group_of
from sealstream.kafka.reading import Reader
from sealstream.model.position import Position, encode_position
from sealstream.operations.lanes import LaneId, read_positions, stored_positions
from sealstream.operations.status.broker import members_of
from sealstream.operations.transactions import Write, Writer, sole_writer

_TRANSACTION_SECONDS = 300  # all of a partition's snapshots go in one; a worker that starts ends it at once


def refuse_live_workers(connection: Connection) -> None:
    with open_admin(connection) as admin, broker_errors("look for live workers"):
        members = members_of(admin, connection)
    if members:
        hosts = ", ".join(sorted({member.host for member in members}))
        raise BrokerError(
            f"workers of {connection.prefix} are live on {hosts}; stop them all first. One that was killed counts "
            "for 6 s more"
        )


class OwnedLane:
    """A lane under its own transactional id. A worker that starts meanwhile takes the id back, and `commit` fails."""

    def __init__(self, reader: Reader, connection: Connection, lane: LaneId, writer: Writer) -> None:
        self._reader = reader
        self._connection = connection
        self._lane = lane
        self._writer = writer

    def position(self) -> Position | None:
        return read_positions(self._reader, self._connection, [self._lane], self._ends()).get(self._lane)

    def stored_position(self) -> bytes | None:
        return stored_positions(self._reader, self._connection, [self._lane], self._ends()).get(self._lane)

    def commit(self, position: Position, writes: Iterable[Write] = ()) -> None:
        """The group's offset moves with the position, since ticks wait for it."""
        connection, lane = self._connection, self._lane
        key = lane.name(connection).encode()
        mark = Write(connection.topic("positions"), lane.partition, key, encode_position(position))
        offsets = {TopicPartition(connection.topic(lane.topic), lane.partition): position.offset}
        self._writer.commit([*writes, mark], group_of(connection, lane.stage), offsets)

    def _ends(self) -> dict[int, int]:
        return self._reader.end_offsets("positions", committed=False)


@contextlib.contextmanager
def owning(reader: Reader, connection: Connection, lane: LaneId) -> Iterator[OwnedLane]:
    refuse_live_workers(connection)
    with sole_writer(connection, lane.name(connection), _TRANSACTION_SECONDS) as writer:
        yield OwnedLane(reader, connection, lane, writer)
