"""What reading gives: records and problems, each with its place in a file."""

import logging
from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct

from sealstream.errors import FileError
from sealstream.model.atom import Atom, UnsignedAtom
from sealstream.model.entry import Entry
from sealstream.model.ids import RunId
from sealstream.model.intent import Intent, Observation
from sealstream.trust.dsse import Envelope

Record = UnsignedAtom | Atom | Entry | Observation | Intent | Envelope


def run_of(record: UnsignedAtom | Atom | Entry | Observation) -> RunId:
    return record.provenance.run if isinstance(record, Atom | UnsignedAtom) else record.run


class Located(NamedTuple):
    """A record, and where it came from: `file:line`."""

    record: Record
    place: str


class Problem(Struct, frozen=True):
    """Something wrong with the input. An error means that some of it was not read."""

    place: str
    message: str
    is_error: bool = True

    def __str__(self) -> str:
        return f"{self.place}: {self.message}"


Report = Callable[[Problem], None]


def raise_errors(problem: Problem) -> None:
    """The default report: an error stops the reading, and a warning is logged."""
    if problem.is_error:
        raise FileError(str(problem))
    logging.getLogger("sealstream").warning("%s", problem)
