"""The default classifier: a logistic regression and boosted trees, with no network and no heavy import."""

import functools
import hashlib
import math
from itertools import repeat
from pathlib import Path
from typing import Literal, final

import msgspec
from msgspec import Struct

from sealstream.boundaries.cues import REASONS, Evidence, read_evidence
from sealstream.errors import StorageError
from sealstream.fold.dispute import Dispute
from sealstream.model.ids import RunId
from sealstream.model.intent import Choice, Verdict

SHIPPED = Path(__file__).with_name("weights.json")
ABSENT = -99.0  # what the trees see for a cue with no evidence

_REASONS = 3
_SUREST = 7.0  # log-odds that round to 0.999: the model is never certain


@final
class Fork(Struct, frozen=True, array_like=True, gc=False):
    """A node of a tree. It goes to `low` if the input at that place is at most `limit`. A leaf is a number."""

    place: int
    limit: float
    low: "Fork | float"
    high: "Fork | float"


class Model(Struct, frozen=True):
    """The log-odds of a split are the sum of `bias`, each cue's push, each phrase's weight and each tree's leaf.

    `cues` holds a weight and a usual value for each. `inputs` names the cues and phrases that the trees look at.
    """

    bias: float
    threshold: float
    cues: dict[str, tuple[float, float]]
    phrases: dict[str, float]
    inputs: tuple[str, ...]
    trees: tuple[Fork | float, ...]

    def pushes(self, evidence: Evidence) -> dict[str, float]:
        """The regression's terms. A cue with no evidence counts as usual."""
        cues, phrases = self.cues, self.phrases
        pushes = {cue: cues[cue][0] * (value - cues[cue][1]) for cue, value in evidence.cues.items() if cue in cues}
        return pushes | {phrase: phrases[phrase] for phrase in evidence.phrases if phrase in phrases}

    def leaves(self, values: dict[str, float]) -> list[float]:
        inputs = list(map(values.get, self.inputs, repeat(ABSENT)))
        leaves = []
        for node in self.trees:
            while type(node) is Fork:  # faster than isinstance
                node = node.low if inputs[node.place] <= node.limit else node.high
            leaves.append(node)
        return leaves


class Weights(Struct, frozen=True):
    """`runs` has the fingerprint of each run learned from."""

    format: Literal[3]
    levels: dict[str, Model]
    runs: tuple[str, ...]

    def version(self) -> str:
        return hashlib.sha256(self.as_json()).hexdigest()[:12]

    def as_json(self) -> bytes:
        return msgspec.json.encode(self) + b"\n"


@functools.cache
def shipped_weights() -> Weights:
    try:
        return msgspec.json.decode(SHIPPED.read_bytes(), type=Weights)
    except (OSError, msgspec.DecodeError) as error:
        raise StorageError(f"{SHIPPED} is damaged; install Sealstream again: {error}") from None


def fingerprint(run: RunId) -> str:
    return hashlib.sha256(run.key).hexdigest()[:12]


class LocalClassifier:
    """Its verdict depends on the dispute and the weights alone."""

    instant = True

    def __init__(self, weights: Weights | None = None) -> None:
        weights = weights or shipped_weights()
        self.version = weights.version()
        self._levels = weights.levels

    def classify(self, dispute: Dispute) -> Verdict:
        evidence = read_evidence(dispute)
        model = self._levels[evidence.level]
        values, pushes = evidence.cues | dict.fromkeys(evidence.phrases, 1.0), model.pushes(evidence)
        # An exact sum, rounded, gives the same verdict whatever the order of the cues or the machine's last digit.
        log_odds = math.fsum([model.bias, *pushes.values(), *model.leaves(values)])
        probability = round(1 / (1 + math.exp(-min(max(log_odds, -_SUREST), _SUREST))), 3)
        choice: Choice = "split" if probability >= model.threshold else "merge"
        return Verdict(choice, "local", self.version, probability, _reasons(choice, values, pushes))


def _reasons(choice: Choice, values: dict[str, float], pushes: dict[str, float]) -> tuple[str, ...]:
    """Of the reasons that are true, those whose cues pushed the regression hardest towards the verdict."""
    sign = 1 if choice == "split" else -1
    true = [each for each in REASONS[choice] if each.cue in pushes and each.low <= values[each.cue] <= each.high]
    ranked = sorted([(sign * pushes[each.cue], each.text) for each in true], reverse=True)
    return tuple([text for push, text in ranked[:_REASONS] if push > 0])
