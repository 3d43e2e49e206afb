"""Opens kafka-python's clients, and turns their failures into one clear line."""

import contextlib
from collections.abc import Iterator
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.errors import KafkaError, SaslAuthenticationFailedError, UnsupportedSaslMechanismError
from kafka.net import KafkaConnectionManager, NetworkSelector

from sealstream.errors import BrokerError
from sealstream.kafka.connection import Connection

CONNECT_TIMEOUT_MS = 6_000

_DEFAULTS = {"bootstrap_timeout_ms": CONNECT_TIMEOUT_MS, "reconnect_backoff_max_ms": 1_000}
_DATA_DEFAULTS = {"allow_auto_create_topics": False, "metrics_enabled": False}


def open_admin(connection: Connection, **options: Any) -> KafkaAdminClient:
    return _open(KafkaAdminClient, connection, options)


def open_producer(connection: Connection, **options: Any) -> KafkaProducer:
    return _open(KafkaProducer, connection, _DATA_DEFAULTS | options)


def open_consumer(connection: Connection, **options: Any) -> KafkaConsumer:
    """A consumer that sees only committed records, and commits no offset unless asked."""
    careful = {"isolation_level": "read_committed", "enable_auto_commit": False}
    return _open(KafkaConsumer, connection, _DATA_DEFAULTS | careful | options)


@contextlib.contextmanager
def broker_errors(action: str) -> Iterator[None]:
    """Report whatever kafka-python raises as "cannot <action>: <cause>"."""
    try:
        yield
    except KafkaError as error:
        raise BrokerError(f"cannot {action}: {error}") from error


def _open(client: type[Any], connection: Connection, options: dict[str, Any]) -> Any:
    options = connection.client_options() | _DEFAULTS | options
    _greet(connection, options)
    with broker_errors(f"reach Kafka at {connection.bootstrap_servers}"):
        return client(**options)


def _greet(connection: Connection, options: dict[str, Any]) -> None:
    """Log in to any one server. kafka-python's own start retries every failure, and then reports only a timeout."""
    if tokens := options.get("sasl_oauth_token_provider"):
        tokens.token()
    network = NetworkSelector()
    servers = KafkaConnectionManager(network, **options)

    async def log_in() -> list[Exception]:
        failures = []
        nodes = servers.cluster.bootstrap_brokers()
        for node in nodes:
            try:
                timeout_ms = max(CONNECT_TIMEOUT_MS / len(nodes), 2_000)
                await servers.get_connection(node.node_id, timeout_ms, refresh_metadata_on_err=False)
            except Exception as error:  # socket, TLS and SASL errors share no base
                failures.append(error)
            else:
                return []
        return failures

    try:
        failures = network.run(log_in)
    finally:
        servers.close()
        network.close()
    if failures:
        causes = "; ".join(dict.fromkeys(_explain(error, options) for error in failures))
        raise BrokerError(f"cannot reach Kafka at {connection.bootstrap_servers}: {causes}") from failures[0]


def _explain(error: Exception, options: dict[str, Any]) -> str:
    if isinstance(error, SaslAuthenticationFailedError | UnsupportedSaslMechanismError):
        return f"it refused the {options['sasl_mechanism']} login"
    return str(error)
