"""Faults of brokers. Each returns the seconds to resume, or raises `Hang`."""

import time

from bench.faults.rig import Rig
from bench.faults.waiting import wait_for
from sealstream.kafka.broker.node import Broker

# A test cluster has one partition of each, and its leader is the coordinator.
GROUPS, TRANSACTIONS = "__consumer_offsets", "__transaction_state"


def restart(nodes: list[Broker], rig: Rig) -> float:
    nodes[0].stop()
    nodes[0].start()
    return rig.resume()


def crash(nodes: list[Broker], rig: Rig) -> float:
    nodes[0].kill()
    nodes[0].start()
    return rig.resume()


def outage(nodes: list[Broker], rig: Rig) -> float:
    """It lasts longer than the idle time, which is longer than the transaction timeout."""
    nodes[0].kill()
    time.sleep(rig.pace.idle)
    nodes[0].start()
    return rig.resume()


def lose_leader(topic: str, nodes: list[Broker], rig: Rig) -> float:
    """kill -9 the leader of a topic's first partition. The time is taken while that node is still down."""
    name = topic if topic in (GROUPS, TRANSACTIONS) else rig.topics.name(topic)
    node = nodes[rig.topics.partitions()[name][0].leader - 1]
    node.kill()
    seconds = rig.resume()
    node.start()
    wait_for(lambda: _is_whole(rig, len(nodes)), "the node to catch up", every=0.5)
    return seconds


def _is_whole(rig: Rig, size: int) -> bool:
    return all(len(each.isrs) == size for topic in rig.topics.partitions().values() for each in topic)
