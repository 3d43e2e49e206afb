"""Learns from corrections: a corrected text gets its class outright, and a text like it is drawn towards that class."""

import math
from collections import Counter, defaultdict

from sealstream.labels.belief import Belief
from sealstream.labels.wording import Wording
from sealstream.labels.words import content_words, stem

KEPT = 10_000
CORRECTED_CONFIDENCE = 0.99
MIN_LIKENESS = 0.5


class Corrections:
    """The latest corrections on one dimension."""

    def __init__(self) -> None:
        self._by_text: dict[str, tuple[str, frozenset[str]]] = {}
        self._texts_with: dict[str, dict[str, None]] = defaultdict(dict)

    def add(self, wording: Wording, value: str) -> None:
        text, subjects = _key(wording), _subjects(wording)
        self._forget(text)
        self._by_text[text] = value, subjects
        for subject in subjects:
            self._texts_with[subject][text] = None
        if len(self._by_text) > KEPT:
            self._forget(next(iter(self._by_text)))

    def covers(self, wording: Wording) -> bool:
        return bool(self._by_text) and _key(wording) in self._by_text

    def apply(self, wording: Wording, belief: Belief) -> Belief:
        if not self._by_text:
            return belief
        if self.covers(wording):
            value, _ = self._by_text[_key(wording)]
            return Belief(value, belief.shares).settled(value, CORRECTED_CONFIDENCE, "this text was corrected")
        subjects = _subjects(wording)
        shared = Counter(text for subject in sorted(subjects) for text in self._texts_with.get(subject, ()))
        likeness = {
            text: count / math.sqrt(len(subjects) * len(self._by_text[text][1]))
            for text, count in shared.items()
            if count >= min(2, len(subjects))
        }
        nearest = max(reversed(likeness), key=likeness.__getitem__, default=None)
        if nearest is None or likeness[nearest] < MIN_LIKENESS:
            return belief
        value, _ = self._by_text[nearest]
        return belief.mixed({value: 1}, 0.9 * likeness[nearest], f"a similar text was corrected to {value}")

    def _forget(self, text: str) -> None:
        for subject in self._by_text.pop(text, ("", ()))[1]:
            del self._texts_with[subject][text]
            if not self._texts_with[subject]:
                del self._texts_with[subject]


def _key(wording: Wording) -> str:
    return " ".join(word for word in wording.words if word not in "?!.,:;")


def _subjects(wording: Wording) -> frozenset[str]:
    return frozenset(map(stem, content_words(wording.words)))
