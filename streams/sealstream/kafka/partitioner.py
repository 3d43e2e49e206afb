"""Kafka's default partitioner, which decides the journal partition that holds a run."""

from kafka.partitioner import murmur2


def partition_of(key: bytes, count: int) -> int:
    """The partition that Java's client picks for this key, and librdkafka with `partitioner=murmur2_random`."""
    return int(murmur2(key) & 0x7FFFFFFF) % count
