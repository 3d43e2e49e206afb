"""A short vector for each common word, such that words of like meaning point the same way."""

import functools
import math
from array import array

from sealstream.labels.linear import FOLDER, pack, unpack
from sealstream.text.words import STOP_WORDS

PATH = FOLDER / "words.tsv"
# A vector is written with a letter for each number: "a" is the lowest, "m" is zero and "y" is the highest.
LEVELS = "abcdefghijklmnopqrstuvwxy"
SIZE = 96

Vector = list[float]

_SIGNED = bytes((byte - ord("m")) % 256 for byte in range(256))
_LENGTH = 10_000  # of a packed vector, whose numbers are whole
_ENDINGS = {"'s": "", "s": "", "ed": "e", "ing": "e", "es": "", "ly": "", "n't": ""}  # and what each may have replaced


def meaning(words: list[str]) -> Vector:
    """The direction of the words together, without the stop words."""
    numbers = unpack(sum(map(_packed, words)), SIZE)
    length = math.hypot(*numbers) or 1
    return [number / length for number in numbers]


def is_known(word: str) -> bool:
    return bool(_letters(word))


@functools.lru_cache(maxsize=1 << 14)
def _packed(word: str) -> int:
    if word in STOP_WORDS or not (letters := _letters(word)):
        return 0
    numbers = array("b", letters.encode().translate(_SIGNED)).tolist()
    scale = _LENGTH / math.hypot(*numbers)
    return pack([int(number * scale) for number in numbers])


def _letters(word: str) -> str:
    table = _table()
    roots = ((word.removesuffix(ending), lost) for ending, lost in _ENDINGS.items() if word.endswith(ending))
    return table.get(word) or next(
        (table[form] for root, lost in roots for form in (root, root + lost) if form in table), ""
    )


@functools.cache
def _table() -> dict[str, str]:
    lines = PATH.read_text(encoding="utf-8").splitlines()
    return {line[: -SIZE - 1]: line[-SIZE:] for line in lines if line[0] != "#"}
