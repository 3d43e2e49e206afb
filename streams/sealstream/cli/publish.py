"""`sealstream publish`."""

import atexit
import contextlib
import gc
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sealstream.cli.options.connection import FILE, connection_options, key_options
from sealstream.cli.options.transcripts import FILE_OR_FOLDER, Transcripts, transcript_options
from sealstream.cli.settings import config_option, setting
from sealstream.cli.terminal import note, progress_line, stop_on_signals, warn
from sealstream.errors import BrokerError, FileError, SettingsError
from sealstream.fold.runs import collect_seldom
from sealstream.kafka.connection import Connection
from sealstream.text.files import read_text
from sealstream.transcripts.events import DEFAULT_PRINCIPAL
from sealstream.trust.keyring import AtomKeys

if TYPE_CHECKING:
    from sealstream.client.gateway_sender import Gateway
    from sealstream.client.senders import Destination

spool_option = setting(
    "--spool-mb", type=click.IntRange(1), default=256, help="How much may wait on disk while it cannot be sent."
)


@click.command()
@click.argument("files", metavar="[FILE]...", nargs=-1, type=FILE_OR_FOLDER)
@click.option("--open", "leave_open", is_flag=True, help="Do not end the runs: their logs will grow.")
@click.option("--only-new", is_flag=True, help="Leave out what an earlier --only-new or --follow has sent from here.")
@click.option("--follow", is_flag=True, help="Go on sending as logs appear and grow. Implies --open and --only-new.")
@click.option("--yes", is_flag=True, help="With no FILE, publish the logs that are found without asking.")
@click.option("--dry-run", is_flag=True, help="Send nothing, and print the records that would leave, one a line.")
@click.option("--session", hidden=True, help="Only the runs that have this id in their names. Hooks use it.")
@click.option("--spool-only", is_flag=True, help="Send what waits in the spool, and read no log.")
@setting("--to", metavar="URL", help="Send through this gateway, in place of Kafka.")
@setting("--gateway-token-file", type=FILE, help="The gateway's token.  [default: $SEALSTREAM_GATEWAY_TOKEN]")
@spool_option
@transcript_options
@key_options
@connection_options
@config_option
def publish(
    files: tuple[Path, ...],
    leave_open: bool,
    only_new: bool,
    follow: bool,
    yes: bool,
    dry_run: bool,
    session: str | None,
    spool_only: bool,
    to: str | None,
    gateway_token_file: Path | None,
    spool_mb: int,
    transcripts: Transcripts,
    keys: AtomKeys,
    connection: Connection,
) -> None:
    """Sign the edits in transcripts, and send them to Kafka or a gateway with the runs' logs.

    FILE is a transcript, a folder of them, JSON Lines of atoms and entries, or - for standard input. With none, it
    finds the installed agents' logs, and asks before it sends them. To publish a log again, or a longer copy of it,
    does no harm: each run goes on from where it stands on the topics.

    What cannot be delivered waits in a spool on disk, and the next publish sends it first.
    """
    collect_seldom()
    atexit.register(gc.freeze)  # or Python spends a tenth of a second on freeing its modules
    destination = gateway_for(to, gateway_token_file, transcripts) if to else connection
    transcripts.session = session
    if spool_only:
        if files or follow or dry_run:
            raise click.UsageError("--spool-only reads no log, so it takes no FILE, --follow or --dry-run")
        _publish_once(None, transcripts, keys, destination, spool_mb * 1_000_000, end_runs=False, only_new=only_new)
        sys.exit(1 if transcripts.errors else 0)
    if dry_run:
        if follow:
            raise click.UsageError("--dry-run reads the logs once, so it cannot --follow")
        _show(files or transcripts.discover(), transcripts, keys, destination, end_runs=not leave_open)
        sys.exit(1 if transcripts.errors else 0)
    spool_bytes = spool_mb * 1_000_000
    # The logs that the spool was filled from may be gone, and looking for logs would then stop the command.
    has_emptied_spool = (follow or not files) and _empty_spool(destination, keys, transcripts)
    try:
        logs = files or _found_logs(transcripts, to or connection.bootstrap_servers, ask=not yes)
    except FileError:
        if has_emptied_spool:
            sys.exit(1 if transcripts.errors else 0)
        raise
    if follow:
        _follow(logs, transcripts, keys, destination, spool_bytes)
    else:
        _publish_once(logs, transcripts, keys, destination, spool_bytes, end_runs=not leave_open, only_new=only_new)
    sys.exit(1 if transcripts.errors else 0)


def gateway_for(url: str, token_file: Path | None, transcripts: Transcripts) -> "Gateway":
    """A token's principal takes the place of the default one."""
    from sealstream.client.gateway_sender import Gateway

    gateway = Gateway(url, read_text(token_file) if token_file else None)
    if gateway.principal:
        if transcripts.principal not in (DEFAULT_PRINCIPAL, gateway.principal):
            raise SettingsError(f"the token is for {gateway.principal!r}, so --principal cannot be another")
        transcripts.principal = gateway.principal
    return gateway


def _show(
    logs: Iterable[Path], transcripts: Transcripts, keys: AtomKeys, destination: "Destination", *, end_runs: bool
) -> None:
    from sealstream.client.publishing import NOT_INPUT
    from sealstream.client.spool import Spool
    from sealstream.model.atom import Atom, UnsignedAtom
    from sealstream.model.codec import encode_json
    from sealstream.model.entry import Entry
    from sealstream.transcripts.located import Problem

    for record, place in transcripts.read(logs, end_runs=end_runs):
        if isinstance(record, UnsignedAtom | Atom | Entry):
            click.echo(encode_json(record.sign(*keys) if isinstance(record, UnsignedAtom) else record))
        else:
            transcripts.report(Problem(place, NOT_INPUT))
    with contextlib.closing(Spool(destination)) as spool:
        if spool.count():
            warn(f"what waits in {spool.path} would leave too, under the policy that it was read with")
    note("Nothing was sent. A real publish leaves out those of these records that are published already.")


def _empty_spool(destination: "Destination", keys: AtomKeys, transcripts: Transcripts) -> bool:
    """Return whether records were waiting, and all of them have now gone."""
    from sealstream.client.outbox import Outbox

    with Outbox(destination, keys, only_new=True, report=transcripts.report) as outbox:
        if not outbox.spool.count():
            return False
        waited = outbox.connect()
        if outbox.failure:
            warn(str(outbox.failure))
        else:
            note(f"Published from the spool {waited}.")
        return not outbox.spool.count()


def _found_logs(transcripts: Transcripts, address: str, *, ask: bool) -> Iterable[Path]:
    logs = transcripts.discover()
    if ask and not sys.stdin.isatty():
        raise click.UsageError("there is no terminal to ask on; pass --yes to publish these logs, or name some")
    if ask:
        click.confirm(f"Send their prompts and edits to {address}?", abort=True, err=True)
    return logs


def _publish_once(
    files: Iterable[Path] | None,
    transcripts: Transcripts,
    keys: AtomKeys,
    destination: "Destination",
    spool_bytes: int,
    *,
    end_runs: bool,
    only_new: bool,
) -> None:
    from sealstream.client.outbox import Outbox
    from sealstream.client.senders import waiting_note
    from sealstream.client.spool import SpoolFull

    with Outbox(
        destination,
        keys,
        principal=transcripts.principal,
        only_new=only_new,
        report=transcripts.report,
        spool_bytes=spool_bytes,
    ) as outbox:
        waited = outbox.connect()
        if waited.runs or waited.signed:
            note(f"Published from the spool {waited}.")
        try:
            with progress_line() as show_progress:
                published = outbox.publish(
                    () if files is None else transcripts.read(files, end_runs=end_runs),
                    progress=lambda so_far: show_progress(f"Publishing: {so_far}"),
                )
        except SpoolFull as error:
            raise BrokerError(
                f"{outbox.failure}. {error}, but the rest is not kept: publish these logs again"
            ) from None
        if published.runs or not (outbox.failure or files is None):
            note(f"Published {published}.")
        waiting = waiting_note(outbox.spool) if outbox.spool.count() else ""
        if outbox.failure:
            raise BrokerError(f"{outbox.failure}; {waiting}" if waiting else str(outbox.failure))
        if waiting:
            warn(f"{waiting}, if it has the keys that they were read with")


def _follow(
    files: Iterable[Path], transcripts: Transcripts, keys: AtomKeys, destination: "Destination", spool_bytes: int
) -> None:
    from sealstream.client.outbox import follow

    with stop_on_signals() as stop:
        names = ", ".join(map(str, files)) if isinstance(files, tuple) else "these agents' logs"
        note(f"Following {names}. Ctrl-C stops.")
        follow(
            destination,
            files,
            stop,
            keys=keys,
            principal=transcripts.principal,
            mask=transcripts.mask,
            report=transcripts.report,
            progress=lambda published: note(f"Published {published}."),
            spool_bytes=spool_bytes,
        )
