"""Shares the partitions among a group's processes by their cost. By count alone, one would check most signatures."""

from collections.abc import Mapping
from typing import Any

from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment

_COST = {"atoms": 12, "journal": 3, "tool-calls": 2}  # the stages' shares of the CPU time in docs/speed.md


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
    name = "sealstream-by-cost"

    @classmethod
    def assign(cls, cluster: Any, members: Mapping[str, Any]) -> dict[str, Any]:
        topics_of = {member: list(metadata.subscription) for member, metadata in members.items()}
        topics = {topic for each in topics_of.values() for topic in each}
        shares = share({topic: cluster.partitions_for_topic(topic) or set() for topic in topics}, topics_of)
        return {
            member: ConsumerProtocolMemberAssignment(cls.version, sorted(own.items()), b"")
            for member, own in shares.items()
        }


def _cost_of(topic: str) -> int:
    return _COST.get(topic.rpartition(".")[2], 1)
