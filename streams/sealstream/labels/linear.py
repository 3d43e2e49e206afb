"""A trained linear model: a table of weights with a row for each feature and a column for each class.

A row is packed into one large integer, with 32 bits for each class, so that one addition adds a whole row.
"""

import functools
import math
import re
import struct
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import accumulate, pairwise, starmap
from operator import add, mul
from pathlib import Path

import msgspec

FOLDER = Path(__file__).with_name("models")
BIAS = "(bias)"
AXIS = "(axis)"  # these rows weigh the numbers of a vector, in order
WEIGHT_UNIT = 0.01

Group = tuple[float, Collection[str]]
"""Features that are present, and the value that each of them has."""

_STEPS = 1024  # a value is rounded to a whole number of these parts of 1
_ROW = re.compile(r"^(?!# )([^\t\n]*)\t(.*)", re.MULTILINE)
_decode_numbers = msgspec.json.Decoder(list[int]).decode


class Linear:
    def __init__(self, table: str) -> None:
        header, *rows = _ROW.findall(table)
        self.classes: list[str] = header[1].split("\t")
        self.rows: dict[str, str] = dict(rows)  # a row stays text until it is needed, as most never are
        self.axes = [_packed(weights) for feature, weights in rows if feature == AXIS]
        self._bias = _STEPS * _packed(self.rows[BIAS])

    def shares(self, groups: Iterable[Group], start: Sequence[int] = ()) -> dict[str, float]:
        """`start` is this model's part of `Together.sums`."""
        return dict(zip(self.classes, _softmax(self._scores(groups, start), WEIGHT_UNIT / _STEPS), strict=True))

    def score(self, groups: Iterable[Group]) -> float:
        """The sum for a model that has one column."""
        return self._scores(groups, ())[0] * WEIGHT_UNIT / _STEPS

    def _scores(self, groups: Iterable[Group], start: Sequence[int]) -> tuple[int, ...]:
        row_of = self.rows.get
        total = self._bias
        for value, features in groups:
            total += int(value * _STEPS) * sum(map(_packed, filter(None, map(row_of, features))))
        scores = unpack(total, len(self.classes))
        return tuple(map(add, scores, start)) if start else scores

    def strongest(self, features: Iterable[str], value: str, count: int) -> list[str]:
        """The features that speak most for a class."""
        column = self.classes.index(value)
        weights = {each: _numbers(self.rows[each])[column] for each in filter(self.rows.__contains__, features)}
        return [each for each in sorted(weights, key=weights.__getitem__, reverse=True)[:count] if weights[each] > 0]


class Together:
    """Models that see the same features. Their rows are packed side by side, so a feature is looked up only once."""

    def __init__(self, models: Sequence[Linear]) -> None:
        starts = [0, *accumulate(len(model.classes) for model in models)]
        self._size = starts[-1]
        self._columns = dict(zip(models, starmap(slice, pairwise(starts)), strict=True))
        self._tables = [(model.rows, "\t".join("0" * len(model.classes))) for model in models]
        self._known = frozenset[str]().union(*(model.rows for model in models))
        shifted = ([axis << 32 * columns.start for axis in model.axes] for model, columns in self._columns.items())
        self._axes = list(map(sum, zip(*shifted, strict=True)))
        self._row = functools.cache(self._row_of)

    def sums(self, groups: Iterable[Group], vector: Sequence[float]) -> dict[Linear, tuple[int, ...]]:
        total = sum(map(mul, self._axes, [round(number * _STEPS) for number in vector]))
        for value, features in groups:
            total += int(value * _STEPS) * sum(map(self._row, self._known.intersection(features)))
        numbers = unpack(total, self._size)
        return {model: numbers[columns] for model, columns in self._columns.items()}

    def _row_of(self, feature: str) -> int:
        return pack(_parse("\t".join([rows.get(feature, zeros) for rows, zeros in self._tables])))


def path_of(taxonomy: str, dimension: str) -> Path:
    return FOLDER / f"{taxonomy}.{dimension}.tsv"


@functools.cache
def trained(taxonomy: str, dimension: str) -> Linear:
    return Linear(path_of(taxonomy, dimension).read_text(encoding="utf-8"))


def softmax(scores: Mapping[str, float], sharpness: float) -> dict[str, float]:
    return dict(zip(scores, _softmax(scores.values(), sharpness), strict=True))


def _softmax(scores: Collection[float], sharpness: float) -> list[float]:
    top = max(scores)
    powers = [math.exp((score - top) * sharpness) for score in scores]
    total = sum(powers)
    return [power / total for power in powers]


def pack(numbers: Sequence[int]) -> int:
    """Packed lists can be added, and multiplied by a whole number, as long as each result fits in 32 bits."""
    signs = _sign_bits(len(numbers))
    return (int.from_bytes(struct.pack(f"<{len(numbers)}i", *numbers), "little") ^ signs) - signs


def unpack(packed: int, size: int) -> tuple[int, ...]:
    signs = _sign_bits(size)
    return struct.unpack(f"<{size}i", ((packed + signs) ^ signs).to_bytes(4 * size, "little"))


@functools.cache
def _sign_bits(size: int) -> int:
    """Adding these makes every number positive, so that none borrows from its neighbour."""
    return int.from_bytes(b"\0\0\0\x80" * size, "little")


def _parse(row: str) -> list[int]:
    """As JSON, which is several times as fast as `int` on each number."""
    return _decode_numbers("[" + row.replace("\t", ",") + "]")


_numbers = functools.cache(_parse)


@functools.cache
def _packed(row: str) -> int:
    return pack(_parse(row))
