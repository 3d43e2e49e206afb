"""`sealstream broker`: run a one-node Kafka on loopback."""

import contextlib
import logging
import signal
from pathlib import Path

import click

from sealstream.cli.settings import config_option, setting
from sealstream.cli.terminal import note


@click.command()
@setting("--port", type=click.IntRange(0, 65_535), default=9092, help="The port on 127.0.0.1; 0 picks a free one.")
@setting(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep the data in this folder, to use again. Without it the data is deleted at the end.",
)
@config_option
def broker(port: int, data_dir: Path | None) -> None:
    """Run a one-node Kafka on loopback, for trials and tests, and print its address once it is ready.

    It needs Java 17 or later and Maven, or else Docker.
    """
    from sealstream.kafka.broker.node import Broker

    logging.getLogger("sealstream").setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    note("Starting Kafka...")
    with contextlib.suppress(KeyboardInterrupt), Broker(port, data_dir) as kafka:
        click.echo(kafka.bootstrap_servers)
        note("Kafka is ready. Ctrl-C stops it.")
        kafka.wait()
