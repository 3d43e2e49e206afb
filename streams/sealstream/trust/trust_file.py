"""The trust file, which ties names to keys.

version = 1

[[principal]]        # or [[persona]] or [[sealer]]
name = "user:ada"
key = "base64"

[[revoked]]          # outweighs every grant of the key
key = "base64"
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec
from msgspec import Struct

from sealstream.errors import FileError, SettingsError, Untrusted
from sealstream.files import read_toml
from sealstream.model.atom import Atom
from sealstream.trust.public_key import key_text, parse_key

VERSION = 1

KeyRole = Literal["principal", "persona", "sealer"]


class Grant(Struct, frozen=True):
    """A key may sign in a role under a name."""

    role: KeyRole
    name: str
    key: bytes


class Trust:
    """Which keys may sign for which names. It says whose a key is; `verify` says whether the key signed."""

    def __init__(self, grants: Iterable[Grant] = (), revoked: Iterable[bytes] = ()) -> None:
        self.grants = tuple(dict.fromkeys(grants))
        self.revoked = frozenset(revoked)
        self.sealer_keys = tuple(grant.key for grant in self.grants if grant.role == "sealer")
        self._live = {(grant.role, grant.name, grant.key) for grant in self.grants if grant.key not in self.revoked}
        self._names = {(grant.role, grant.name) for grant in self.grants}

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Trust":
        path = Path(path)
        return parse_trust(read_toml(path), path)

    def check(self, atom: Atom) -> None:
        """Raise `Untrusted` unless the atom's keys belong to the principal and the persona that it names."""
        source, signature = atom.provenance, atom.signature
        if ("principal", source.principal, signature.principal_key) not in self._live:
            raise self._refusal(atom, "principal", source.principal, signature.principal_key)
        if ("persona", source.persona, signature.persona_key) not in self._live:
            raise self._refusal(atom, "persona", source.persona, signature.persona_key)

    def check_sealer(self, key: bytes) -> None:
        if key in self.revoked:
            raise Untrusted(f"the sealing key {key_text(key)} is revoked")
        if key not in self.sealer_keys:
            raise Untrusted(f"the key {key_text(key)} is not a sealer's in the trust file")

    def _refusal(self, atom: Atom, role: KeyRole, name: str, key: bytes) -> Untrusted:
        if key in self.revoked:
            problem = "which is revoked"
        elif (role, name) in self._names:
            problem = "which the trust file does not give to that name"
        else:
            problem = f"but the trust file has no such {role}"
        return Untrusted(f"atom {atom.id} is signed for the {role} {name[:200]!r} by {key_text(key)}, {problem}")


class _Revocation(Struct, frozen=True, forbid_unknown_fields=True):
    key: str


class _NamedKey(_Revocation, frozen=True):
    name: str


# A misspelt table must be an error: ignoring [[revoke]] would leave a stolen key trusted.
class _Tables(Struct, frozen=True, forbid_unknown_fields=True):
    version: int
    principal: tuple[_NamedKey, ...] = ()
    persona: tuple[_NamedKey, ...] = ()
    sealer: tuple[_NamedKey, ...] = ()
    revoked: tuple[_Revocation, ...] = ()


def parse_trust(document: dict[str, Any], path: Path) -> Trust:
    """The trust that a parsed TOML document states. `path` names it in errors."""
    if "version" not in document:
        raise FileError(f"{path}: a trust file starts with `version = {VERSION}`; `sealstream keys trust` makes one")
    if (version := document["version"]) != VERSION:
        raise FileError(f"{path}: a trust file of version {version!r}; this release reads `version = {VERSION}`")
    try:
        tables = msgspec.convert(document, _Tables)
    except msgspec.ValidationError as error:
        raise FileError(f"{path}: not a trust file: {error}") from None
    grants = [
        Grant(role, table.name, _key_of(table, f"{path}: the key of the {role} {table.name!r}"))
        for role in get_args(KeyRole)
        for table in getattr(tables, role)
    ]
    revoked = [_key_of(table, f"{path}: revoked key {number}") for number, table in enumerate(tables.revoked, 1)]
    return Trust(grants, revoked)


def _key_of(table: _Revocation, place: str) -> bytes:
    try:
        return parse_key(table.key)
    except SettingsError as error:
        raise FileError(f"{place}: {error}") from None
