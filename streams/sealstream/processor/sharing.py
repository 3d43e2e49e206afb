"""Shares the partitions among a group's processes by their cost. By count alone, one would check most signatures."""

import time
from collections.abc import Mapping
from typing import Any

from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment

_COST = {"atoms": 12, "journal": 3, "tool-calls": 2}  # the stages' shares of the CPU time in docs/speed.md
_SIBLING_SECONDS = 0.08


def share(partitions: Mapping[str, set[int]], topics_of: Mapping[str, list[str]]) -> dict[str, dict[str, list[int]]]:
    """The dearest partitions first, each to the member that reads its topic and has least so far."""
    shares: dict[str, dict[str, list[int]]] = {member: {} for member in topics_of}
    load = dict.fromkeys(sorted(topics_of), 0)
    for topic in sorted(partitions, key=_cost_of, reverse=True):
        for number in sorted(partitions[topic]):
            member = min((member for member in load if topic in topics_of[member]), key=load.__getitem__)
            shares[member].setdefault(topic, []).append(number)
            load[member] += _cost_of(topic)
    return shares


class ByCost(RoundRobinPartitionAssignor):  # type: ignore[misc]
    """`processes` is how many members this worker brings to the group."""

    name = "sealstream-by-cost"

    def __init__(self, processes: int) -> None:
        self._processes = processes

    def assign(self, cluster: Any, members: Mapping[str, Any]) -> dict[str, Any]:
        # A member that joins during this pause restarts the rebalance at once. Later, it would wait for a heartbeat.
        if len(members) < self._processes:
            time.sleep(_SIBLING_SECONDS)
        topics_of = {member: list(metadata.subscription) for member, metadata in members.items()}
        topics = {topic for each in topics_of.values() for topic in each}
        shares = share({topic: cluster.partitions_for_topic(topic) or set() for topic in topics}, topics_of)
        return {
            member: ConsumerProtocolMemberAssignment(self.version, sorted(own.items()), b"")
            for member, own in shares.items()
        }


def _cost_of(topic: str) -> int:
    return _COST.get(topic.rpartition(".")[2], 1)
