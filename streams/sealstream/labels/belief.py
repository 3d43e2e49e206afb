"""How likely each class of one dimension is, and why. Each source of evidence, such as a correction, revises that."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Self

import msgspec

from sealstream.labels.parsed_request import Wording
from sealstream.text.words import content_words, stem

KEPT = 10_000
CORRECTED_CONFIDENCE = 0.99
MIN_LIKENESS = 0.5


class Belief(msgspec.Struct, frozen=True):
    value: str
    shares: dict[str, float]  # they add up to 1
    reasons: tuple[str, ...] = ()

    @classmethod
    def of(cls, scores: Mapping[str, float], reasons: tuple[str, ...] = ()) -> Self:
        total = sum(scores.values())
        shares = {name: score / total for name, score in scores.items()}
        return cls(max(shares, key=shares.__getitem__), shares, reasons)

    @property
    def confidence(self) -> float:
        return self.shares[self.value]

    def ranked(self) -> list[str]:
        return sorted(self.shares, key=lambda name: (name != self.value, -self.shares[name]))

    def settled(self, value: str, confidence: float, *reasons: str) -> "Belief":
        """With `value` as the answer. The other classes keep their proportions in what is left."""
        others = {name: share + 1e-9 for name, share in self.shares.items() if name != value}
        scale = (1 - confidence) / sum(others.values())
        shares = {name: confidence if name == value else others[name] * scale for name in self.shares}
        return Belief(value, shares, self.reasons + reasons)

    def mixed(self, shares: Mapping[str, float], weight: float, *reasons: str) -> "Belief":
        """Moved `weight` of the way towards other shares."""
        scores = {name: (1 - weight) * own + weight * shares.get(name, 0) for name, own in self.shares.items()}
        return Belief.of(scores, self.reasons + reasons)

    def without(self, excluded: Mapping[str, str], heir: str) -> "Belief":
        """With some classes ruled out, each for a reason. Half of their share goes to `heir`, and half to all alike."""
        lost = sum(self.shares[name] for name in excluded)
        spread = lost / 2 / (len(self.shares) - len(excluded))
        scores = {name: 0 if name in excluded else share + spread for name, share in self.shares.items()}
        scores[heir] += lost / 2
        return Belief.of(scores, self.reasons + ((excluded[self.value],) if self.value in excluded else ()))


Beliefs = dict[str, Belief]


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
        return _key(wording) in self._by_text

    def apply(self, wording: Wording, belief: Belief) -> Belief:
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
