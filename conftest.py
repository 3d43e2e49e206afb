"""Gives tests a real broker, and keeps the user's own home and settings out of them."""

import logging
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

import pytest

from sealstream.kafka.connection import Connection
from tests.support.brokers import any_broker, require_java

pytest_plugins = ["tests.support.past"]

_XDG_FOLDERS = {"CONFIG": ".config", "CACHE": ".cache", "DATA": ".local/share", "STATE": ".local/state"}


def _move_home(patch: pytest.MonkeyPatch, home: Path, jars: Path) -> None:
    patch.setenv("HOME", str(home))
    patch.setenv("USERPROFILE", str(home))
    for kind, folder in _XDG_FOLDERS.items():
        patch.setenv(f"XDG_{kind}_HOME", str(home / folder))
    (home / ".cache/sealstream").mkdir(parents=True)
    (home / ".cache/sealstream/kafka").symlink_to(jars)


@pytest.fixture(scope="session")
def kafka_jars(pytestconfig: pytest.Config) -> Path:
    """Where Kafka's jars stay from one test run to the next."""
    folder = pytestconfig.rootpath / ".pytest_cache" / "kafka"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@pytest.fixture(scope="session", autouse=True)
def _session_home(tmp_path_factory: pytest.TempPathFactory, kafka_jars: Path) -> Iterator[None]:
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("SEALSTREAM_") and not name.startswith("SEALSTREAM_TEST_"):
                patch.delenv(name)
        # Docker's client finds its engine through this folder.
        patch.setenv("DOCKER_CONFIG", os.environ.get("DOCKER_CONFIG", str(Path.home() / ".docker")))
        _move_home(patch, tmp_path_factory.mktemp("home"), kafka_jars)
        yield


@pytest.fixture(autouse=True)
def home(tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch, kafka_jars: Path) -> Path:
    """A new home folder for each test."""
    folder = tmp_path_factory.mktemp("home")
    _move_home(monkeypatch, folder, kafka_jars)
    return folder


@pytest.fixture(autouse=True)
def _log_level() -> Iterator[None]:
    """A command that runs in this process may set it."""
    yield
    logging.getLogger("sealstream").setLevel(logging.NOTSET)


@pytest.fixture(scope="session")
def bootstrap_servers() -> Iterator[str]:
    """A broker that all tests share, and that none may stop."""
    with any_broker() as servers:
        yield servers


@pytest.fixture(scope="session")
def secure(tmp_path_factory: pytest.TempPathFactory) -> Iterator[object]:
    """A shared `SecureBroker`: TLS, mutual TLS, SASL and ACLs."""
    from tests.support.secure_broker import secure_broker

    require_java()
    with secure_broker(tmp_path_factory.mktemp("secure")) as broker:
        yield broker


@pytest.fixture
def bare_connection(bootstrap_servers: str) -> Iterator[Connection]:
    """A new prefix with no topics. Those that the test creates are deleted after it."""
    from sealstream.kafka.clients import open_admin

    connection = Connection(bootstrap_servers, f"test-{uuid.uuid4().hex[:12]}")
    yield connection
    with open_admin(connection) as admin:
        if topics := [topic for topic in admin.list_topics() if topic.startswith(connection.prefix)]:
            admin.delete_topics(topics, raise_errors=False)


@pytest.fixture
def connection(bare_connection: Connection) -> Connection:
    """A new prefix with its topics, each of three partitions."""
    from sealstream.kafka.topics import create_topics

    create_topics(bare_connection, 3)
    return bare_connection
