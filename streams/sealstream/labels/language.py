"""Tells how far a text is from the English that the models were trained on."""

from sealstream.labels.vectors import vector_of
from sealstream.labels.words import STOP_WORDS

UNKNOWN_WORD = 0.6  # less than a foreign word, since it may be a name or a slip
TOLERATED = 0.3
HOPELESS = 0.55

# The small words of other languages in Latin script. The word vectors know many of them from names and titles.
_FOREIGN = frozenset(
    """al avec che como con cual das dans de dei del della dem den der des di du ein eine el en es est esta este et het
    ich il ist je la las le les los mein meine mi mich mir mit moi mon nicht nie niet och para pas per por pour que
    quel quelle qui sie sono su sur um uma un una und une van von voor wie wo yang zu""".split()  # noqa: SIM905
)


def strangeness(words: list[str]) -> float:
    """From 0 for English to 1 for text in which a model's answer means nothing."""
    spelled = [word for word in words if word.isalpha()]
    if not spelled:
        return 0.0
    share = sum(map(_strangeness_of, spelled)) / len(spelled)
    return max(0.0, min(1.0, (share - TOLERATED) / (HOPELESS - TOLERATED)))


def _strangeness_of(word: str) -> float:
    if word in _FOREIGN or not word.isascii():
        return 1.0
    return 0.0 if word in STOP_WORDS or vector_of(word) else UNKNOWN_WORD
