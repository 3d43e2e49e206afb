"""`sealstream redrive`."""

import sys
from collections import Counter

import click
import msgspec

from sealstream.cli.options.connection import connection_options
from sealstream.cli.rejected import filter_options
from sealstream.cli.settings import config_option, json_option
from sealstream.cli.terminal import note, printable
from sealstream.errors import SettingsError
from sealstream.kafka.connection import Connection
from sealstream.operations import redrive as redriving
from sealstream.operations.redrive import Fate
from sealstream.operations.rejected import ALL, RejectedFilter
from sealstream.prose import counted

_FATES: dict[Fate, str] = {
    "sent": "sent",
    "would_send": "would be sent",
    "sent_before": "sent before",
    "rejected_again": "left: an earlier redrive's copy, which takes --again",
    "truncated": "cannot be sent: the original is not whole",
    "too_large": "cannot be sent: past the intake's limit",
    "foreign": "cannot be sent: not from this prefix's input",
}


@click.command()
@filter_options
@click.option("--all", "everything", is_flag=True, help="Choose every rejected record.")
@click.option("--dry-run", is_flag=True, help="Say what would be sent, and send nothing.")
@click.option("--again", is_flag=True, help="Also send the copies of an earlier redrive that were rejected in turn.")
@json_option
@connection_options
@config_option
def redrive(
    chosen: RejectedFilter, everything: bool, dry_run: bool, again: bool, as_json: bool, connection: Connection
) -> None:
    """Send rejected records to their input topic again.

    IDS are as `rejected` lists them. Each record goes once, even if this is run twice or killed midway. The exit
    status is 1 if one cannot be sent.
    """
    if (chosen == ALL) != everything:
        raise SettingsError("choose records by id, --reason, --since or --until, or else give --all alone")
    fates, failed = Counter[Fate](), False
    for each in redriving.redrive(connection, chosen, dry_run=dry_run, again=again):
        line = f"{each.id:8}  {each.reason:14}  {_FATES[each.fate]}"
        click.echo(msgspec.json.encode(each) if as_json else printable(line))
        fates[each.fate] += 1
        failed |= each.is_unsendable
    done: Fate = "would_send" if dry_run else "sent"
    note(f"Of {counted(fates.total(), 'record')} chosen, {fates[done]:,} {_FATES[done]}.")
    sys.exit(1 if failed else 0)
