"""A trained linear model, kept as a table with a row for each feature and a column for each class."""

import functools
import math
from collections.abc import Mapping
from operator import mul
from pathlib import Path

from sealstream.labels.vectors import Vector

FOLDER = Path(__file__).with_name("models")
BIAS = "(bias)"
AXIS = "(axis)"  # these rows weigh the numbers of the request's vector, in order
WEIGHT_UNIT = 0.01


class Linear:
    def __init__(self, table: str) -> None:
        header, *rows = (line.split("\t", 1) for line in table.splitlines() if not line.startswith("#"))
        self.classes = header[1].split("\t")
        self._rows = dict(rows)
        axes = [list(map(int, weights.split("\t"))) for feature, weights in rows if feature == AXIS]
        self._axes_by_class = list(zip(*axes, strict=True))

    def shares(self, named: Mapping[str, float], vector: Vector) -> dict[str, float]:
        scores = [float(sum(map(mul, axes, vector))) for axes in self._axes_by_class]
        for feature, value in (*named.items(), (BIAS, 1.0)):
            if weights := self._rows.get(feature):
                scores = [
                    score + value * int(weight) for score, weight in zip(scores, weights.split("\t"), strict=True)
                ]
        return softmax(dict(zip(self.classes, scores, strict=True)), WEIGHT_UNIT)

    def weight(self, feature: str, value: str) -> int:
        weights = self._rows.get(feature)
        return int(weights.split("\t")[self.classes.index(value)]) if weights else 0


def softmax(scores: Mapping[str, float], sharpness: float) -> dict[str, float]:
    top = max(scores.values())
    powers = {name: math.exp((score - top) * sharpness) for name, score in scores.items()}
    total = sum(powers.values())
    return {name: power / total for name, power in powers.items()}


def path_of(taxonomy: str, dimension: str) -> Path:
    return FOLDER / f"{taxonomy}.{dimension}.tsv"


@functools.cache
def trained(taxonomy: str, dimension: str) -> Linear:
    return Linear(path_of(taxonomy, dimension).read_text(encoding="utf-8"))
