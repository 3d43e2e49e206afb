"""Tells a topic from an earlier one of the same name, whose offsets mean nothing in it."""

from typing import NamedTuple

from kafka import KafkaAdminClient

from sealstream.kafka.clients import broker_errors, open_admin, retrying
from sealstream.kafka.connection import Connection
from sealstream.kafka.journal import decoded
from sealstream.kafka.lanes import LaneId
from sealstream.kafka.reading import Reader
from sealstream.kafka.topics import allows
from sealstream.kafka.topics_guard import OPTIONAL_SETTINGS, SETTINGS
from sealstream.model.excerpt import is_original
from sealstream.model.journal import AtomExcerpt, EntryExcerpt, Ruling, RunEvents, topic_of
from sealstream.model.position import Position, TopicIds

_LOOK_BACKS = (256, 4_096, 32_768)  # offsets from the end of each partition of the journal


class Shapes(NamedTuple):
    """Of the topics that a worker uses and that exist, by short name. A broker before Kafka 2.8 gives no ids."""

    ids: dict[str, str]
    partitions: dict[str, int]
    may_write_summaries: bool


def read_shapes(admin: KafkaAdminClient, connection: Connection) -> Shapes:
    names = {connection.topic(name): name for name in (*SETTINGS, *OPTIONAL_SETTINGS)}
    with broker_errors("describe the topics"):
        described = retrying(lambda: admin.describe_topics(list(names)))
    topics = {names[topic["name"]]: topic for topic in described if topic["partitions"]}
    return Shapes(
        {name: str(topic["topic_id"]) for name, topic in topics.items() if topic.get("topic_id")},
        {name: len(topic["partitions"]) for name, topic in topics.items()},
        "summaries" in topics and allows(topics["summaries"], "WRITE"),
    )


def topic_ids(connection: Connection) -> TopicIds:
    with open_admin(connection) as admin:
        return read_shapes(admin, connection).ids


def replaced_topics(reader: Reader, lane: LaneId, position: Position, current: TopicIds) -> list[str]:
    """The position's topics that have been made anew.

    A position of release 1 names none. There, the input must still hold the last record that the lane journalled.
    """
    if position.topic_ids or lane.stage != "intake" or not position.offset:
        return position.replaced(current)
    if position.offset > reader.end_offsets(lane.topic, committed=False)[lane.partition]:
        return [lane.topic]
    last = _last_journalled(reader, lane) if position.received > position.rejected else None
    if last is None or last.offset < reader.start_offsets(lane.topic)[lane.partition]:
        return []
    found = reader.fetch(lane.topic, lane.partition, [last.offset]).get(last.offset)
    return [] if found and is_original(last, found.value) else [lane.topic]


def _last_journalled(reader: Reader, lane: LaneId) -> AtomExcerpt | EntryExcerpt | None:
    starts, ends = reader.start_offsets("journal"), reader.end_offsets("journal")
    for look_back in _LOOK_BACKS:
        found = {
            (record.timestamp_ms, event.offset): event
            for number, end in ends.items()
            for record in map(decoded, reader.read("journal", number, max(starts[number], end - look_back), end))
            if isinstance(record.event, RunEvents)
            for event in record.event.events
            if not isinstance(event, Ruling) and (topic_of(event), event.partition) == (lane.topic, lane.partition)
        }
        if found:
            return found[max(found)]
    return None
