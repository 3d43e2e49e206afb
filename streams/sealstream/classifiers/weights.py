"""The local model as data: for each level of evidence, a weight for each cue."""

import functools
import hashlib
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from sealstream.errors import StorageError
from sealstream.files import read_text
from sealstream.model.ids import RunId

SHIPPED = Path(__file__).with_name("weights.json")


class Regression(Struct, frozen=True):
    """The log-odds of a split are `bias`, plus for each cue its weight times how far it is above its usual value."""

    bias: float
    threshold: float
    weights: dict[str, float]
    usual: dict[str, float]


class Weights(Struct, frozen=True):
    """`common_words` say nothing of a topic. `runs` has the fingerprint of each run that was learned from."""

    format: Literal[1]
    levels: dict[str, Regression]
    common_words: tuple[str, ...]
    runs: tuple[str, ...]

    def version(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self)).hexdigest()[:12]

    def as_json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n"


@functools.cache
def shipped_weights() -> Weights:
    try:
        return msgspec.json.decode(read_text(SHIPPED), type=Weights)
    except msgspec.DecodeError as error:
        raise StorageError(f"{SHIPPED} is damaged; install Sealstream again: {error}") from None


def fingerprint(run: RunId) -> str:
    return hashlib.sha256(run.key).hexdigest()[:12]
