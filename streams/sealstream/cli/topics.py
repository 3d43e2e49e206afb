"""`sealstream topics`: create and check the topics."""

import click

from sealstream.cli.options.connection import connection_options
from sealstream.cli.settings import config_option, setting
from sealstream.kafka.connection import Connection
from sealstream.kafka.topics import DEFAULT_PARTITIONS, MAX_PARTITIONS, create_topics
from sealstream.prose import counted


@click.group()
def topics() -> None:
    """Create and check the topics."""


@topics.command()
@setting(
    "--partitions",
    type=click.IntRange(1, MAX_PARTITIONS),
    show_default=f"the journal's, or {DEFAULT_PARTITIONS}",
    help="Partitions of each new topic. The journal's number can never change.",
)
@setting(
    "--replication-factor",
    type=click.IntRange(1, 32_767),
    show_default="one on each broker, up to 3",
    help="Copies of each new partition.",
)
@connection_options
@config_option
def create(connection: Connection, partitions: int | None, replication_factor: int | None) -> None:
    """Create the missing topics, and check those that exist."""
    for name, count in create_topics(connection, partitions, replication_factor).items():
        click.echo(f"{connection.topic(name)}: {counted(count, 'partition')}")
