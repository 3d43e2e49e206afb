"""Word vectors, which let a model judge a word that it was never trained on by the words that it was."""

import functools
import math
from pathlib import Path

from sealstream.labels.words import STOP_WORDS

PATH = Path(__file__).with_name("models") / "words.tsv"
# A vector is written with a letter for each number: "a" is the lowest, "m" is zero and "y" is the highest.
LEVELS = "abcdefghijklmnopqrstuvwxy"
ZERO = ord("m")
SIZE = 96

Vector = tuple[float, ...]

_ENDINGS = (
    ("'s", ""),
    ("s", ""),
    ("ed", ""),
    ("ed", "e"),
    ("ing", ""),
    ("ing", "e"),
    ("es", ""),
    ("ly", ""),
    ("n't", ""),
)


@functools.cache
def _table() -> dict[str, str]:
    lines = PATH.read_text(encoding="utf-8").splitlines()
    return {line[: -SIZE - 1]: line[-SIZE:] for line in lines if line[0] != "#"}


@functools.lru_cache(maxsize=4096)
def vector_of(word: str) -> Vector | None:
    table = _table()
    forms = (word, *(word.removesuffix(ending) + other for ending, other in _ENDINGS if word.endswith(ending)))
    letters = next((table[form] for form in forms if form in table), None)
    return unit([level - ZERO for level in letters.encode()]) if letters else None


def unit(numbers: list[float]) -> Vector:
    length = math.hypot(*numbers) or 1
    return tuple([number / length for number in numbers])


def meaning(words: list[str]) -> Vector:
    """The direction of the words together, without the stop words."""
    vectors = [vector for word in words if word not in STOP_WORDS and (vector := vector_of(word))]
    return unit(list(map(sum, zip(*vectors, strict=True)))) if vectors else (0.0,) * SIZE
