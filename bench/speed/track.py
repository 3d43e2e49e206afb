"""One contender's topics, and a judge that reads and checks its intents."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import uuid

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition
from confluent_kafka.admin import AdminClient

from bench.speed.workload import Failure

PARTITIONS = 3
SEALSTREAM = f"{sys.executable} -m sealstream"


def worker(classifier="none", stages="intake,sealer", processes=PARTITIONS):
    flags = f"--classifier {classifier} --stages {stages} --processes {processes}"
    return f"exec {SEALSTREAM} worker --log-level error {flags}"


class Track:
    """A command finds it in `env`: a peer by BOOTSTRAP, PREFIX and STATE_DIR."""

    def __init__(self, bootstrap, prefix, state):
        self.bootstrap, self.prefix, self.seen = bootstrap, prefix, set()
        self.env = os.environ | {"BOOTSTRAP": bootstrap, "PREFIX": prefix, "STATE_DIR": state}
        self.env |= {"SEALSTREAM_BOOTSTRAP_SERVERS": bootstrap, "SEALSTREAM_PREFIX": prefix}
        self.env["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))  # the peers import `tests.support.reference`
        self.run(f"{SEALSTREAM} topics create --partitions {PARTITIONS}")
        self.consumer = Consumer(
            {
                "bootstrap.servers": bootstrap,
                "group.id": f"{prefix}-judge",
                "enable.auto.commit": False,
                "isolation.level": "read_committed",
                "fetch.wait.max.ms": 50,
            }
        )
        self.watch("intents")

    def watch(self, *topics):
        names = [f"{self.prefix}.{topic}" for topic in topics]
        self.consumer.assign([TopicPartition(name, at, OFFSET_BEGINNING) for name in names for at in range(PARTITIONS)])

    def run(self, command):
        return subprocess.run(command, shell=True, env=self.env, capture_output=True, check=True).stdout

    def intents(self, wait, expected=None):
        """Those that arrive within `wait` seconds. None may come twice, or differ from what is `expected`."""
        for message in self.consumer.consume(100_000, wait):
            if message.error():
                raise Failure(str(message.error()))
            intent = json.loads(message.value())
            if expected is not None:
                wanted = expected.get(intent["id"])
                if wanted is None or any(intent.get(field) != value for field, value in wanted.items()):
                    raise Failure(f"wrong intent: {message.value().decode()[:600]}")
            if intent["id"] in self.seen:
                raise Failure(f"repeated intent: {intent['id']}")
            self.seen.add(intent["id"])
            yield intent


@contextlib.contextmanager
def new_track(bootstrap):
    prefix, admin = f"race-{uuid.uuid4().hex[:12]}", AdminClient({"bootstrap.servers": bootstrap})
    try:
        with tempfile.TemporaryDirectory() as state:
            track = Track(bootstrap, prefix, state)
            with contextlib.closing(track.consumer):
                yield track
    finally:
        if topics := [topic for topic in admin.list_topics(timeout=10).topics if prefix in topic]:
            for deleted in admin.delete_topics(topics).values():
                deleted.result()
