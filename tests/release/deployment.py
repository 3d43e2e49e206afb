"""What a release left on a broker and in a home folder, and how to copy that out and put it back."""

import contextlib
import gzip
import itertools
import json
import os
import time
import uuid
from pathlib import Path

import msgspec
from click.testing import CliRunner
from confluent_kafka import Consumer, Producer, TopicPartition
from msgspec import Struct

import sealstream
from sealstream.cli.root import root
from sealstream.kafka.clients import open_admin
from sealstream.kafka.identity import topic_ids
from sealstream.kafka.topics_guard import OPTIONAL_SETTINGS, SETTINGS
from tests.support.worker import CHECKOUT, PATIENCE, Worker, read, wait_for

TOPICS = (*SETTINGS, *OPTIONAL_SETTINGS)
PARTITIONS = 2


class Record(Struct, frozen=True, array_like=True):
    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes]]


class Deployment(Struct, frozen=True):
    """A worker was stopped with runs still open. The same release then went on, and finished them."""

    prefix: str
    stopped: list[Record]
    ends: dict[str, list[int]]  # each partition's next offset at the stop
    home: dict[str, bytes]  # the files at the stop
    printed: list[tuple[list[str], str]]  # commands that were run at the stop, with their output
    grown_log: bytes  # logs/growing.jsonl after the stop
    later: list[Record]  # the input and the output after the stop
    topic_ids: dict[str, str] = {}

    @classmethod
    def load(cls, path):
        return msgspec.msgpack.decode(gzip.decompress(path.read_bytes()), type=cls)

    def save(self, path):
        with path.open("xb") as file:  # A release's sample never changes.
            file.write(gzip.compress(msgspec.msgpack.encode(self), mtime=0))


def command(*arguments, connection=None):
    """The standard output of a command that must succeed."""
    place = ["--bootstrap-servers", connection.bootstrap_servers, "--prefix", connection.prefix] if connection else []
    result = CliRunner().invoke(root, [*map(str, arguments), *place], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def start_worker(connection, home, classifier="local"):
    """Its waits are so long that only records seal an intent, however slow the machine is."""
    flags = ["--stages", "intake,sealer,labeller", "--classifier", classifier, "--grace", "1d", "--idle", "2d"]
    keys = ["--trust-file", home / "trust.toml", "--sealing-key", home / ".config/sealstream/keys/sealer.pem"]
    paths = os.pathsep.join(map(str, (Path(sealstream.__file__).parents[1], CHECKOUT)))
    return Worker(connection, *flags, *keys, environment={"PYTHONPATH": paths})


def wait_for_ends(connection, runs):
    """Wait until this many runs have ended, and each intent has its label."""

    def is_done():
        intents, labels = (bodies(copy_out(connection, topic)) for topic in ("intents", "labels"))
        ended = {each["agent_run_id"] for each in intents if each["seal"]["reason"] == "run_end"}
        return len(ended) == runs and {each["id"] for each in intents} <= {each.get("intent_id") for each in labels}

    wait_for(is_done, f"{runs} runs to end and be labelled")


def of_topics(records, *topics):
    return [record for record in records if record.topic in topics]


def bodies(records):
    return [json.loads(record.value) for record in records]


def copy_out(connection, *topics):
    records = [
        Record(
            topic, each.partition(), each.offset(), each.timestamp()[1], each.key(), each.value(), each.headers() or []
        )
        for topic in topics
        for each in read(connection, topic)
    ]
    return sorted(records, key=lambda record: (record.topic, record.partition, record.offset))


def end_offsets(connection, topics=TOPICS):
    consumer = Consumer({"bootstrap.servers": connection.bootstrap_servers, "group.id": str(uuid.uuid4())})

    def end(topic, number):
        return consumer.get_watermark_offsets(TopicPartition(connection.topic(topic), number), PATIENCE)[1]

    with contextlib.closing(consumer):
        return {topic: [end(topic, number) for number in range(PARTITIONS)] for topic in topics}


def put_back(deployment, connection):
    """Make the topics as they were at the stop. Only the prefix, the topics' ids and the timestamps differ.

    The journal, the snapshots and the positions name offsets, so the gaps that transactions left must come back too.
    A commit's marker makes a gap of one offset. Aborted records and their marker make a wider one.
    """
    sealstream.create_topics(connection, PARTITIONS)
    with open_admin(connection) as admin:
        later = {connection.topic(name) for name in TOPICS if name not in deployment.ends}
        if later:
            admin.delete_topics(list(later))
        wait_for(lambda: later.isdisjoint(admin.list_topics()))
    ends = end_offsets(connection, deployment.ends)  # The layout record is there already.
    places = itertools.product(ends, range(PARTITIONS))
    partitions = [list(_stretches(deployment, topic, number, ends[topic][number])) for topic, number in places]
    producer = _producer(connection, {"transactional.id": str(uuid.uuid4())})
    producer.init_transactions(PATIENCE)

    def transact(records, finish):
        if records:
            producer.begin_transaction()
            _produce(producer, deployment, connection, records)
            finish(PATIENCE)

    def wait_for_markers():  # A transaction ends before its markers are written.
        wait_for(lambda: end_offsets(connection, ends) == ends, lambda: f"{ends}, not {end_offsets(connection, ends)}")

    for together in itertools.zip_longest(*partitions):
        stretches = list(filter(None, together))
        if plain := [each for records, gap in stretches if gap != 1 for each in records]:
            wait_for_markers()
            send_again(deployment, connection, plain)
        transact([each for records, gap in stretches if gap == 1 for each in records], producer.commit_transaction)
        transact([records[-1] for records, gap in stretches for _ in range(gap - 1)], producer.abort_transaction)
        for (*_, last), gap in stretches:
            ends[last.topic][last.partition] = last.offset + 1 + gap
    wait_for_markers()
    assert ends == deployment.ends


def _stretches(deployment, topic, partition, start):
    """Each series of records with consecutive offsets, and the number of unused offsets after it."""
    records = [each for each in of_topics(deployment.stopped, topic) if each.partition == partition][start:]
    following = [each.offset for each in records[1:]] + [deployment.ends[topic][partition]]
    stretch = []
    for record, next_offset in zip(records, following, strict=False):
        stretch.append(record)
        if (gap := next_offset - record.offset - 1) or record is records[-1]:
            yield stretch, gap
            stretch = []


def send_again(deployment, connection, records):
    _produce(_producer(connection, {"max.in.flight": 1}), deployment, connection, records)


def _producer(connection, settings):
    """The broker refuses a transaction until it has finished the last, so a quick retry saves seconds."""
    return Producer({"bootstrap.servers": connection.bootstrap_servers, "retry.backoff.ms": 5} | settings)


def _produce(producer, deployment, connection, records):
    """Positions and rejections' headers name topics. Timestamps end now, or retention would delete records."""
    new_ids = topic_ids(connection) if deployment.topic_ids else {}
    names = {deployment.prefix: connection.prefix} | {old: new_ids[name] for name, old in deployment.topic_ids.items()}

    def renamed(data):
        for old, new in names.items():
            data = data and data.replace(old.encode(), new.encode())
        return data

    age = int(time.time() * 1000) - max(each.timestamp for each in deployment.later)
    errors = []
    for record in records:
        producer.produce(
            connection.topic(record.topic),
            renamed(record.value) if record.topic == "positions" else record.value,
            renamed(record.key),
            partition=record.partition,
            timestamp=record.timestamp + age,
            headers=[(name, renamed(value)) for name, value in record.headers],
            on_delivery=lambda error, _: error and errors.append(error),
        )
    assert producer.flush(PATIENCE) == 0
    assert not errors
