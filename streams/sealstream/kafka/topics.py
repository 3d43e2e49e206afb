"""Creates the topics, and checks that they are safe to use."""

import logging
import time
from collections.abc import Mapping
from typing import Any

import msgspec
from kafka import KafkaAdminClient
from kafka.admin import ConfigResource, ConfigResourceType
from kafka.errors import (
    InvalidConfigurationError,
    InvalidRequestError,
    NoError,
    PolicyViolationError,
    TopicAlreadyExistsError,
    TopicAuthorizationFailedError,
    for_code,
)

from sealstream.errors import BrokerError, SettingsError, StorageError
from sealstream.kafka.clients import broker_errors, open_admin, open_producer, retrying
from sealstream.kafka.connection import Connection
from sealstream.kafka.reading import Reader
from sealstream.kafka.topics_guard import (
    DISPENSABLE,
    FOLLOWS,
    INPUTS,
    OPTIONAL_SETTINGS,
    SETTINGS,
    Topic,
    dangers,
    doubts,
)

_log = logging.getLogger(__name__)

TOPICS = tuple(SETTINGS)
DEFAULT_PARTITIONS = 6
MAX_PARTITIONS = 1_000
LAYOUT_KEY = b"layout"  # in partition 0 of `positions`

SPANS_SECONDS = 86_400  # how long a span waits for the end of its turn
SPANS_SETTINGS = SETTINGS["tool-calls"] | {"retention.ms": str(SPANS_SECONDS * 1000)}

_READY_SECONDS = 60


class _Versioned(msgspec.Struct, frozen=True):
    version: int


class Layout(_Versioned, frozen=True):
    """The journal's first partition count. With any other, a run's key would lead to a different partition."""

    journal_partitions: int


def create_topics(connection: Connection, partitions: int | None = None, replicas: int | None = None) -> dict[str, int]:
    """Create the topics that are missing, check them all, and return each one's partition count.

    `partitions` defaults to the journal's, if it exists, and `replicas` to one on each broker, up to three.
    """
    if partitions is not None:
        _check_count(partitions)
    with open_admin(connection) as admin, broker_errors("create the topics"):
        existing = _describe(admin, connection)
        layout = _read_layout(connection) if "positions" in existing else None
        _refuse_dangers(connection, existing, layout)
        counts = _plan(existing, partitions)
        replicas = replicas or min(_count_brokers(admin), 3)
        if counts:
            _create(admin, connection, counts, replicas)
        for name in OPTIONAL_SETTINGS.keys() - existing.keys():
            try:
                _create(admin, connection, {name: counts.get("journal") or existing["journal"].partitions}, replicas)
            except BrokerError as error:
                _log.warning("%s; all else works without it", error)
        if layout is None:
            _write_layout(connection)
    return check_topics(connection)


def create_topics_like(connection: Connection, counts: dict[str, int], replicas: int | None = None) -> None:
    """As `create_topics`, with a count for each of these topics. An input that exists may have more partitions."""
    with Reader(connection) as reader:
        found = {name: reader.partition_count(name) for name in counts if reader.has_topic(name)}
        if "journal" not in found and reader.has_topic("positions"):  # an empty journal would hide its loss
            raise BrokerError(f"{connection.prefix} has lost its journal; delete its other topics, or use a new prefix")
    for name, count in found.items():
        if count < counts[name] or (count > counts[name] and name not in INPUTS):
            raise BrokerError(
                f"{connection.topic(name)} has {count} partitions and needs {counts[name]}; if the topics "
                f"{connection.prefix}.* hold nothing, delete them, or else use a new prefix"
            )
    if missing := {name: count for name, count in counts.items() if name not in found}:
        with open_admin(connection) as admin, broker_errors("create the topics"):
            _create(admin, connection, missing, replicas or min(_count_brokers(admin), 3))
    create_topics(connection, None, replicas)


def add_input_partitions(connection: Connection, partitions: int) -> dict[str, int]:
    """Raise both input topics to this many partitions, beside running workers. Returns each topic's count.

    `positions` is raised first, so the topics are safe to use whenever this stops, and it can be run again.
    """
    _check_count(partitions)
    with open_admin(connection) as admin, broker_errors("add partitions"):
        topics = _describe(admin, connection)
        _refuse_missing(connection, topics)
        for topic in (topics[name] for name in INPUTS if topics[name].partitions > partitions):
            raise SettingsError(f"{topic.name} has {topic.partitions} partitions, and Kafka cannot take any away")
        for name in (name for name in ("positions", *INPUTS) if topics[name].partitions < partitions):
            admin.create_partitions({connection.topic(name): partitions})
            _wait_until_served(connection, {name: partitions})
    return check_topics(connection)


def create_spans_topic(connection: Connection) -> None:
    """Only a gateway that takes traces needs this topic, so it is made apart from the others, with their replicas."""
    topic = connection.topic("spans")
    with open_admin(connection) as admin, broker_errors(f"create {topic}"):
        found = {each["name"]: each["partitions"] for each in admin.describe_topics([topic, connection.topic("atoms")])}
        if not found[topic]:
            atoms = found[connection.topic("atoms")]
            _create(admin, connection, {"spans": len(atoms)}, len(atoms[0]["replica_nodes"]))


def usable_partitions(admin: KafkaAdminClient, connection: Connection, name: str, operation: str) -> int:
    """An optional topic's partition count, or 0 if it is missing or this login may not READ or WRITE it, as asked."""
    with broker_errors(f"describe {connection.topic(name)}"):
        (topic,) = retrying(lambda: admin.describe_topics([connection.topic(name)]))
    return len(topic["partitions"]) if allows(topic, operation) else 0


def allows(described: dict[str, Any], operation: str) -> bool:
    """A broker that does not report the rights gets the benefit of the doubt."""
    return operation in (described.get("authorized_operations") or [operation])


def check_topics(connection: Connection) -> dict[str, int]:
    """Each topic's partition count, by its short name. Raises BrokerError if any is missing or unsafe."""
    with open_admin(connection) as admin, broker_errors("check the topics"):
        topics, brokers = _describe(admin, connection), _count_brokers(admin)
    _refuse_missing(connection, topics)
    layout = _read_layout(connection)
    _refuse_dangers(connection, topics, layout)
    if layout is None:
        raise BrokerError(f"{connection.topic('positions')} has no layout record; run `sealstream topics create`")
    for doubt in doubts(topics, brokers):
        _log.warning("%s", doubt)
    return {name: topic.partitions for name, topic in topics.items()}


def _check_count(partitions: int) -> None:
    if not 1 <= partitions <= MAX_PARTITIONS:
        raise SettingsError(f"the number of partitions must be from 1 to {MAX_PARTITIONS:,}")


def _refuse_missing(connection: Connection, topics: dict[str, Topic]) -> None:
    if missing := [connection.topic(name) for name in TOPICS if name not in topics]:
        names = f"{connection.prefix}.*" if not topics else ", ".join(missing)
        raise BrokerError(
            f"Kafka at {connection.bootstrap_servers} has no topic {names}; run `sealstream topics create`"
        )


def _refuse_dangers(connection: Connection, topics: dict[str, Topic], layout: Layout | None) -> None:
    journal = connection.topic("journal")
    if layout and "journal" not in topics:
        raise BrokerError(
            f"{journal} was deleted, and input already read would be skipped; restore it, or use a new prefix"
        )
    if layout and layout.journal_partitions != topics["journal"].partitions:
        raise BrokerError(
            f"{journal} has {topics['journal'].partitions} partitions but was created with "
            f"{layout.journal_partitions}, which would split runs; use a new prefix"
        )
    if found := list(dangers(topics)):
        raise BrokerError(". ".join(found))


def _plan(existing: dict[str, Topic], partitions: int | None) -> dict[str, int]:
    """The partition count of each missing topic."""
    if journal := existing.get("journal"):
        if partitions not in (None, journal.partitions):
            raise BrokerError(
                f"{journal.name} has {journal.partitions} partitions, and a change to {partitions} would split runs; "
                "keep that number, or use a new prefix"
            )
        partitions = journal.partitions
    counts = {
        name: existing[name].partitions if name in existing else partitions or DEFAULT_PARTITIONS for name in TOPICS
    }
    if "positions" in existing:  # an input that is made anew gets back the partitions that were added to it
        counts |= {name: existing["positions"].partitions for name in INPUTS if name not in existing}
    for name, sources in FOLLOWS.items():
        counts[name] = max(counts[source] for source in sources)
        if name in existing and existing[name].partitions < counts[name]:
            raise BrokerError(
                f"{existing[name].name} has {existing[name].partitions} partitions; raise it to {counts[name]}"
            )
    return {name: count for name, count in counts.items() if name not in existing}


def _create(admin: KafkaAdminClient, connection: Connection, counts: dict[str, int], replicas: int) -> None:
    """Where the cluster refuses a topic, ask again with fewer of the settings that it can do without."""
    # A write then counts only once a majority of the replicas has it.
    majority = {"min.insync.replicas": str(replicas // 2 + 1)}
    settings = SETTINGS | OPTIONAL_SETTINGS | {"spans": SPANS_SETTINGS}
    missing = {connection.topic(name): name for name in counts}
    left_out: list[str] = []
    for group in ((), *DISPENSABLE):
        left_out += group
        requests = {
            topic: {
                "num_partitions": counts[name],
                "replication_factor": replicas,
                "configs": {key: value for key, value in (settings[name] | majority).items() if key not in left_out},
            }
            for topic, name in missing.items()
        }
        refusals = _refusals(admin, requests)
        if left_out and (made := [topic for topic in missing if topic not in refusals]):
            _log.warning("after a refusal, %s got the cluster's own %s", ", ".join(made), ", ".join(left_out))
        if not (missing := {topic: missing[topic] for topic in refusals}):
            break
    else:
        raise next(iter(refusals.values()))
    admin.wait_for_topics(list(map(connection.topic, counts)), _READY_SECONDS * 1000)
    _wait_until_served(connection, counts)


def _refusals(admin: KafkaAdminClient, requests: Mapping[str, object]) -> dict[str, BrokerError]:
    """Create the topics. Return the errors that other settings may avoid, by topic, and raise any other."""
    refusals = {}
    for result in admin.create_topics(requests, raise_errors=False)["topics"]:
        kind = for_code(result["error_code"])
        error = BrokerError(f"cannot create {result['name']}: {result['error_message'] or kind.__name__}")
        if kind in (PolicyViolationError, InvalidConfigurationError, InvalidRequestError):
            refusals[result["name"]] = error
        elif kind not in (NoError, TopicAlreadyExistsError):
            raise error
    return refusals


def _wait_until_served(connection: Connection, counts: Mapping[str, int]) -> None:
    """Brokers hear of a new partition one by one, and its leader gives offsets only once it has opened the log."""
    deadline = time.monotonic() + _READY_SECONDS
    while time.monotonic() < deadline:
        with Reader(connection, _READY_SECONDS) as reader:  # a new one, since a reader keeps the count that it knows
            if all(reader.has_topic(name) and len(reader.end_offsets(name)) >= counts[name] for name in counts):
                return
        time.sleep(0.1)
    raise BrokerError(f"{', '.join(map(connection.topic, counts))}: not every partition is served yet; run this again")


def _count_brokers(admin: KafkaAdminClient) -> int:
    """A broker that has stopped stays in the list, as fenced, until an operator unregisters it."""
    return sum(not broker.get("is_fenced") for broker in retrying(admin.describe_cluster)["brokers"])


def _describe(admin: KafkaAdminClient, connection: Connection) -> dict[str, Topic]:
    """Those of our topics that exist, by short name."""
    names = {connection.topic(name): name for name in (*TOPICS, *OPTIONAL_SETTINGS)}
    partitions = {}
    for topic in retrying(lambda: admin.describe_topics(list(names))):
        if for_code(topic["error_code"]) is TopicAuthorizationFailedError and names[topic["name"]] in TOPICS:
            raise BrokerError(f"this login may not describe {topic['name']}; allow it the topics {connection.prefix}.*")
        if topic["partitions"]:
            partitions[topic["name"]] = topic["partitions"]
    if not partitions:
        return {}
    resources = [ConfigResource(ConfigResourceType.TOPIC, topic) for topic in partitions]
    settings = retrying(lambda: admin.describe_configs(resources, config_filter="all"))["topic"]
    return {
        name: Topic(
            topic,
            len(partitions[topic]),
            min(len(partition["replica_nodes"]) for partition in partitions[topic]),
            {key: setting["value"] for key, setting in settings[topic].items() if setting["value"] is not None},
        )
        for topic, name in names.items()
        if topic in partitions
    }


def _read_layout(connection: Connection) -> Layout | None:
    """The layout is the partition's first record, and compaction keeps it there, so this reads one batch."""
    with Reader(connection) as reader:
        record = next((record for record in reader.read("positions", 0) if record.key == LAYOUT_KEY), None)
    if record is None:
        return None
    try:
        if (version := msgspec.json.decode(record.value or b"", type=_Versioned).version) != 1:
            raise StorageError(f"{record.place}: the layout has version {version}; upgrade Sealstream")
        return msgspec.json.decode(record.value or b"", type=Layout)
    except msgspec.DecodeError as error:
        raise StorageError(f"{record.place}: the layout record is damaged: {error}") from error


def _write_layout(connection: Connection) -> None:
    with Reader(connection) as reader:
        ends = reader.end_offsets("journal")
    if any(ends.values()):
        lost = connection.topic("positions")
        _log.warning("%s was lost; run `sealstream repair positions` before you start a worker", lost)
    layout = Layout(version=1, journal_partitions=len(ends))
    # Writing it twice does no harm, and an idempotent producer would first wait for an id.
    with open_producer(connection, enable_idempotence=False) as producer:
        topic = connection.topic("positions")
        producer.send(topic, msgspec.json.encode(layout), LAYOUT_KEY, partition=0).get(_READY_SECONDS)
