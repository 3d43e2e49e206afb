"""Changes a trust file. A change only appends, so people's comments stay, and a diff shows nothing else."""

import contextlib
import os
import shutil
import time
import tomllib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TextIO

import msgspec

from sealstream.errors import FileError, SettingsError
from sealstream.files import read_text
from sealstream.trust.public_key import checked_key, key_text
from sealstream.trust.trust_file import VERSION, Grant, Trust

LOCK_WAIT_SECONDS = 5.0

_NEW_FILE = f"# Which keys may sign for which names. See `sealstream keys --help`.\nversion = {VERSION}\n"


def add_grants(path: Path, grants: Iterable[Grant]) -> bool:
    """Trust keys for names, making the file if need be. Returns whether anything was new."""

    def tables(trust: Trust) -> Iterator[str]:
        for grant in dict.fromkeys(grants):
            if checked_key(grant.key) in trust.revoked:
                raise SettingsError(f"{path}: the key {key_text(grant.key)} is revoked; make a new one")
            if grant not in trust.grants:
                yield f'\n[[{grant.role}]]\nname = {_toml_string(grant.name)}\nkey = "{key_text(grant.key)}"\n'

    return _append(path, tables)


def revoke_key(path: Path, key: bytes) -> tuple[Grant, ...]:
    """Refuse a key for every name from now on. Returns the grants that it had."""
    # Loaded first, so that a mistyped path is an error and not a new file that no worker reads.
    grants = tuple(grant for grant in Trust.load(path).grants if grant.key == key)
    table = f'\n[[revoked]]\nkey = "{key_text(checked_key(key))}"\n'
    _append(path, lambda trust: [] if key in trust.revoked else [table])
    return grants


def _append(path: Path, tables: Callable[[Trust], Iterable[str]]) -> bool:
    try:
        with _replacing(Path(os.path.realpath(path))) as draft:
            text = read_text(path) if path.exists() else ""
            is_new = not text.strip()
            addition = "".join(tables(Trust() if is_new else Trust.load(path)))
            if addition:
                text = (_NEW_FILE if is_new else text.rstrip("\n") + "\n") + addition
                tomllib.loads(text)
                draft.write(text)
    except tomllib.TOMLDecodeError:
        raise FileError(f"{path}: cannot add to an inline list; write each key as a [[table]] of its own") from None
    except OSError as error:
        raise FileError(f"{path}: cannot write: {error.strerror}") from error
    return bool(addition)


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[TextIO]:
    """A draft that replaces the file in one step, if anything was written. It is also the lock, as in Git."""
    draft = path.with_name(path.name + ".lock")
    file = _create_when_free(draft)
    try:
        with file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if not draft.stat().st_size:
            draft.unlink()
            return
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def _create_when_free(draft: Path) -> TextIO:
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while True:
        with contextlib.suppress(FileExistsError):
            return draft.open("x", encoding="utf-8")
        if time.monotonic() >= deadline:
            raise FileError(f"{draft}: another command is changing the trust file; if none is, delete this lock")
        time.sleep(0.02)


def _toml_string(text: str) -> str:
    """JSON's escapes are also TOML's, which needs one more."""
    try:
        return msgspec.json.encode(text).decode().replace("\x7f", "\\u007f")
    except UnicodeEncodeError:
        raise SettingsError(f"the name {text!r} is not UTF-8 text") from None
