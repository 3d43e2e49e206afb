"""Rebuilds snapshots from the journal. Positions say what is published, and they stay, so nothing goes out twice."""

from collections.abc import Collection

from msgspec import Struct

from sealstream.clustering.fold import Fold
from sealstream.clustering.snapshots import Snapshots
from sealstream.errors import StorageError
from sealstream.kafka.connection import Connection
from sealstream.kafka.reading import Reader
from sealstream.model.position import Position
from sealstream.operations.journal import first_settings, fold_through, read_journal
from sealstream.operations.lanes import LaneId, all_lanes, stored_positions
from sealstream.operations.repair.owning import owning, refuse_live_workers
from sealstream.operations.replay.selection import Selection
from sealstream.operations.transactions import Write


class Rebuilt(Struct, frozen=True):
    """The stage's snapshots now stand at `offset` of the journal."""

    stage: str
    partition: int
    offset: int
    open_runs: int


def rebuild_snapshots(connection: Connection, partitions: Collection[int] = ()) -> list[Rebuilt]:
    """One transaction for each stage and partition. It refuses while workers are live."""
    refuse_live_workers(connection)
    rebuilt = []
    with Reader(connection) as reader:
        chosen = Selection(partitions=tuple(partitions)).partitions_among(reader.partition_count("journal"))
        lanes = [lane for lane in all_lanes(reader) if lane.topic == "journal" and lane.partition in chosen]
        started = stored_positions(reader, connection, lanes, reader.end_offsets("positions", committed=False))
        for lane in lanes:
            if lane not in started and lane.stage == "labeller":
                continue
            with owning(reader, connection, lane) as owned:
                position = owned.position()
                if fold := _refolded(reader, lane, position):
                    position = position or Position()
                    owned.commit(position, _snapshot_writes(reader, connection, lane, fold, position.offset))
                    rebuilt.append(Rebuilt(lane.stage, lane.partition, position.offset, len(fold.open_runs)))
    return rebuilt


def _refolded(reader: Reader, lane: LaneId, position: Position | None) -> Fold | None:
    """The fold just before the position. None means that no sealer has run, and there is nothing to rebuild."""
    end = reader.end_offsets("journal", committed=False)[lane.partition]
    if position and position.offset > end:
        raise StorageError(f"the journal has lost records that {lane} has read; restore it, or use a new prefix")
    if (settings := first_settings(reader, lane.partition, end)) is None:
        return None
    if position is None:
        raise StorageError(f"{lane} has lost its position; run `sealstream repair positions` first")
    fold = Fold(settings, keep_log=lane.stage == "labeller")
    for _ in fold_through(fold, read_journal(reader, lane.partition, 0, position.offset)):
        pass
    return fold


def _snapshot_writes(reader: Reader, connection: Connection, lane: LaneId, fold: Fold, offset: int) -> list[Write]:
    """They also delete each old record that they do not replace."""
    snapshots = Snapshots(lane.stage)
    end = reader.end_offsets("state", committed=False)[lane.partition]
    for record in reader.read("state", lane.partition, end=end):
        snapshots.read(record.key, record.value and record.value[:1])  # only which keys are there matters
    snapshots.discard()
    return [Write(connection.topic("state"), lane.partition, key, value) for key, value in snapshots.save(fold, offset)]
