"""Where labels, corrections and the index are kept locally."""

from pathlib import Path

import click

from sealstream.cli.settings import bundle, setting
from sealstream.labels.store import LocalStore


def _store(state_dir: Path | None) -> LocalStore:
    return LocalStore(state_dir and state_dir.expanduser())


store_option = bundle(
    "store",
    _store,
    setting(
        "--state-dir",
        type=click.Path(file_okay=False, path_type=Path),
        show_default="~/.local/state/sealstream",
        help="The folder of the local label store and of the index.",
    ),
)
