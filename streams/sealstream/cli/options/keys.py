"""The options that say where keys and the trust file are."""

from pathlib import Path

import click

from sealstream.cli.settings import bundle, setting
from sealstream.trust.keyring import AtomKeys, Keyring
from sealstream.trust.keys import Key

FILE = click.Path(dir_okay=False, path_type=Path)

key_dir_option = setting(
    "--key-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder of named keys.  [default: ~/.config/sealstream/keys]",
)
trust_option = setting("--trust-file", type=FILE, help="Accept only the keys that this file ties to each name.")
sealing_key_option = setting("--sealing-key", type=FILE, help="Sign each intent with the key in this PEM file.")


def _atom_keys(key_dir: Path | None, principal_key: Path | None, persona_key: Path | None) -> AtomKeys:
    return AtomKeys(
        Key.load(principal_key) if principal_key else Keyring(key_dir).get("principal"),
        Key.load(persona_key) if persona_key else Keyring(key_dir).get("persona"),
    )


key_options = bundle(
    "keys",
    _atom_keys,
    key_dir_option,
    setting("--principal-key", type=FILE, help="A PEM file.  [default: principal.pem in --key-dir, made on first use]"),
    setting("--persona-key", type=FILE, help="A PEM file.  [default: persona.pem in --key-dir, made on first use]"),
)
