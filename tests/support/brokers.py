"""Finds a real broker for tests."""

import contextlib
import os
from collections.abc import Iterator

import pytest

from sealstream.kafka.broker.launch import IMAGE, Docker, Java


def missing(what: str) -> None:
    """Skip the test, but never in CI."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI needs {what}")
    pytest.skip(f"needs {what}")


def require_java() -> None:
    """For a test that starts a broker of its own, with several listeners or nodes."""
    if not Java().available():
        missing("Java 17 or later and Maven")


@contextlib.contextmanager
def any_broker() -> Iterator[str]:
    """The bootstrap servers of the broker in SEALSTREAM_TEST_BROKER, or of a new one."""
    if servers := os.environ.get("SEALSTREAM_TEST_BROKER"):
        yield servers
    elif Docker().available():
        with _container() as servers:
            yield servers
    else:
        from sealstream.kafka.broker.node import Broker

        require_java()
        with Broker() as broker:
            yield broker.bootstrap_servers


@contextlib.contextmanager
def _container() -> Iterator[str]:
    """testcontainers' own Kafka module runs only Confluent's images."""
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.wait_strategies import LogMessageWaitStrategy

    from sealstream.kafka.broker.node import Broker

    node = Broker()
    container = DockerContainer(IMAGE).waiting_for(LogMessageWaitStrategy("Kafka Server started"))
    container.ports[str(node.port)] = ("127.0.0.1", node.port)
    for name, value in (node.settings(Docker.listen_host) | {"log.dirs": "/tmp/kafka"}).items():
        container.with_env(f"KAFKA_{name.upper().replace('.', '_')}", value)
    with container:
        yield node.bootstrap_servers
