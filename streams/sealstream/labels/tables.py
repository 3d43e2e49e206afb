"""Turns the tables of a TOML file into structs, with errors that name the file and the key."""

import difflib
import re
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from sealstream.errors import FileError

T = TypeVar("T", bound="Table")
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Name = Annotated[str, msgspec.Meta(min_length=1, max_length=100)]


class Table(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A misspelt key is refused, since passing over it would silently change what the file means."""


def convert(table: Any, kind: type[T], path: Path, key: str = "") -> T:
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
        place = (key + place.removesuffix("`")).strip(".")
        if unknown := re.search("unknown field `(.*)`", problem):
            guesses = difflib.get_close_matches(unknown[1], kind.__struct_fields__, 1)
            problem = f"unknown key {unknown[1]!r}" + "".join(f"; did you mean {guess}?" for guess in guesses)
        raise FileError(f"{path}: {place}: {problem}" if place else f"{path}: {problem}") from None
