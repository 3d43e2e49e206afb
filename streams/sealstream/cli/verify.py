"""`sealstream verify`: check atoms and intents offline."""

import sys
from pathlib import Path

import click
import msgspec

from sealstream.cli.options.keys import trust_option
from sealstream.cli.options.transcripts import FILE_OR_FOLDER, Transcripts, transcript_options
from sealstream.cli.settings import config_option, json_option
from sealstream.cli.terminal import note, printable, warn
from sealstream.operations.verify import verify_files
from sealstream.prose import counted
from sealstream.trust.trust_file import Trust
from sealstream.trust.verifier import Verification


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=FILE_OR_FOLDER)
@trust_option
@click.option("--partial", is_flag=True, help="The files are an extract: let atoms and earlier intents be absent.")
@transcript_options
@json_option
@config_option
def verify(
    files: tuple[Path, ...], trust_file: Path | None, partial: bool, transcripts: Transcripts, as_json: bool
) -> None:
    """Check atoms, intents and their DSSE envelopes offline.

    Checks ids, signatures, the trust file, each run's chain and, if any atoms are given, that each intent's are
    among them. Prints each failure, and exits with 1 if there is one. A FILE of - is standard input.
    """
    trust = Trust.load(trust_file) if trust_file else None
    result = verify_files(files, trust=trust, partial=partial, principal=transcripts.principal, mask=transcripts.mask)
    for failure in result.failures:
        line = f"{failure.place}: {failure.reason}: {failure.message}"
        click.echo(msgspec.json.encode(failure) if as_json else printable(line))
    (note if as_json else click.echo)(_summary(result))
    if trust is None and result.atoms:
        warn("there is no --trust-file, so any key may sign for any name")
    if result.signed_intents and not (trust and trust.sealer_keys):
        warn("no trust file names a sealer, so any key may seal")
    if result.ok and result.signed_intents < result.intents:
        warn("anyone can make an unsigned intent: its id shows damage, not forgery")
    if not partial and any(failure.reason in ("broken_chain", "missing_atom") for failure in result.failures):
        note("If the files are only an extract, --partial lets records be absent.")
    sys.exit(0 if result.ok else 1)


def _summary(result: Verification) -> str:
    checked = f"{counted(result.atoms, 'atom')} and {counted(result.intents, 'intent')}"
    if result.intents:
        checked += f" ({result.signed_intents:,} signed)"
    if result.unsigned_atoms:
        checked += f", against {counted(result.unsigned_atoms, 'unsigned atom')} from transcripts"
    return f"{'OK' if result.ok else counted(len(result.failures), 'failure')}: checked {checked}"
