"""`sealstream rejected`."""

import sys
from collections.abc import Iterable, Iterator
from datetime import datetime

import click
import msgspec

from sealstream.cli.moment import Moment, moment_text
from sealstream.cli.options.connection import connection_options
from sealstream.cli.settings import bundle, config_option, json_option
from sealstream.cli.table import table_of
from sealstream.cli.terminal import note, printable, warn
from sealstream.errors import SettingsError
from sealstream.kafka.connection import Connection
from sealstream.operations.rejected import Rejected, RejectedFilter, read_rejected, tally_rejected


def _filter(
    ids: tuple[str, ...], reason: tuple[str, ...], since: datetime | None, until: datetime | None
) -> RejectedFilter:
    return RejectedFilter(ids=ids, reasons=reason, since=since, until=until)


filter_options = bundle(
    "chosen",
    _filter,
    click.argument("ids", nargs=-1),
    click.option("--reason", multiple=True, metavar="REASON", help="Only records rejected for this reason."),
    click.option("--since", type=Moment(), help="Only those rejected since then: ISO 8601, or 2h for two hours ago."),
    click.option("--until", type=Moment(), help="Only those rejected before then."),
)


@click.command()
@filter_options
@click.option("--tally", is_flag=True, help="Print only how many there are for each reason.")
@click.option("--raw", is_flag=True, help="Print the original bytes of the one record named, for a file or a pipe.")
@json_option
@connection_options
@config_option
def rejected(chosen: RejectedFilter, tally: bool, raw: bool, as_json: bool, connection: Connection) -> None:
    """List rejected records, and tally them by reason.

    IDS are PARTITION:OFFSET, as listed. In JSON, the original key and value are in base64.
    """
    records = read_rejected(connection, chosen)
    if raw:
        if len(chosen.ids) != 1 or tally or as_json:
            raise SettingsError("--raw takes one record's id, and neither --tally nor --json")
        _print_raw(records)
        return
    reasons = tally_rejected(records if tally else _printed(records, as_json))
    if not reasons:
        note("No rejected records.")
    elif not as_json:
        click.echo("\n" * (not tally) + table_of(reasons))
    elif tally:
        click.echo(msgspec.json.Encoder().encode_lines(reasons), nl=False)


def _printed(records: Iterable[Rejected], as_json: bool) -> Iterator[Rejected]:
    for each in records:
        source = f"{each.source_topic} partition {each.source_partition} offset {each.source_offset}"
        line = f"{each.id:8}  {moment_text(each.timestamp_ms)}  {each.reason:14}  {source}: {each.detail}"
        click.echo(msgspec.json.encode(each) if as_json else printable(line))
        yield each


def _print_raw(records: Iterable[Rejected]) -> None:
    """A terminal gets them escaped, since they are a stranger's bytes."""
    for each in records:
        if each.truncated:
            warn(f"record {each.id} does not hold all of its original")
        if sys.stdout.isatty():
            click.echo(printable(each.value.decode(errors="backslashreplace")))
        else:
            click.echo(each.value, nl=False)
