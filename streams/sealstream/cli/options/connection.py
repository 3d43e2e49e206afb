"""The options of every command that reaches Kafka."""

from pathlib import Path

import click

from sealstream.cli.settings import bundle, setting
from sealstream.kafka.connection import DEFAULT_PREFIX, DEFAULT_SERVERS, Connection
from sealstream.kafka.properties import parse_property, read_properties


class _Property(click.types.StringParamType):
    envvar_list_splitter = "\n"  # a password may hold spaces


def _connection(
    bootstrap_servers: str | None, prefix: str, kafka_properties: Path | None, kafka_property: tuple[str, ...]
) -> Connection:
    properties = read_properties(kafka_properties) if kafka_properties else {}
    properties.update(parse_property(text, "--kafka-property") for text in kafka_property if text.strip())
    servers = properties.pop("bootstrap.servers", DEFAULT_SERVERS)
    return Connection(servers if bootstrap_servers is None else bootstrap_servers, prefix, properties)


connection_options = bundle(
    "connection",
    _connection,
    setting("--bootstrap-servers", metavar="HOST:PORT,...", show_default=DEFAULT_SERVERS, help="Where Kafka is."),
    setting("--prefix", default=DEFAULT_PREFIX, help="The first part of every topic's name."),
    setting(
        "--kafka-properties",
        "-F",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="A file of librdkafka properties, as kcat reads.",
    ),
    setting(
        "--kafka-property",
        "-X",
        type=_Property(),
        multiple=True,
        metavar="KEY=VALUE",
        help="One librdkafka property, such as security.protocol=SASL_SSL. Repeat it for more.",
    ),
)
