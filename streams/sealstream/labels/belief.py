"""How likely each class of one dimension is, and why. Every source of evidence takes a belief and gives another."""

from collections.abc import Mapping
from typing import Self

import msgspec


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
