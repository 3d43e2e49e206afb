"""Measures the bytes that each topic takes for one atom of the race's workload, on the broker's disk."""

import argparse
import contextlib
import json
from collections import Counter

from bench.speed.race import CONTENDERS, lap
from bench.speed.track import new_track
from bench.speed.workload import Workload
from sealstream.kafka.broker.node import Broker
from sealstream.kafka.clients import open_admin
from sealstream.kafka.connection import Connection
from sealstream.kafka.topics import TOPICS


def topic_bytes(connection):
    """Of all replicas, so the broker should be one node."""
    names, sizes = {connection.topic(name): name for name in TOPICS}, Counter()
    with open_admin(connection) as admin:
        for broker in admin.describe_log_dirs(list(names)):
            for topic in (topic for folder in broker["log_dirs"] for topic in folder["topics"]):
                sizes[names[topic["name"]]] += sum(partition["partition_size"] for partition in topic["partitions"])
    return sizes


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.storage", description=__doc__)
    parser.add_argument("--bootstrap", metavar="HOST:PORT", help="use this broker")
    parser.add_argument("--atoms", type=int, default=10_000)
    options = parser.parse_args()
    workload = Workload(1, options.atoms)
    with contextlib.ExitStack() as stack:
        bootstrap = options.bootstrap or stack.enter_context(Broker()).bootstrap_servers
        track = stack.enter_context(new_track(bootstrap))
        lap(track, CONTENDERS["Sealstream"], workload)
        sizes = topic_bytes(Connection(bootstrap, track.prefix))
    per_atom = {name: round(sizes[name] / workload.atoms) for name in TOPICS}
    print(
        json.dumps({"records_per_atom": round(len(workload.records) / workload.atoms, 1), "bytes_per_atom": per_atom})
    )


if __name__ == "__main__":
    main()
