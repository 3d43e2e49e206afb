"""The default classifier: a logistic regression over a few dozen cues, with no network and no heavy import."""

import math

from sealstream.classifiers.cues import CUES, read_cues
from sealstream.classifiers.weights import Weights, shipped_weights
from sealstream.clustering.dispute import Dispute
from sealstream.model.intent import Verdict

_REASONS = 3
_LEAST_PUSH = 0.01
_SUREST = 7.0  # log-odds that round to 0.999: the model is never certain


class LocalClassifier:
    """Its verdict depends on the dispute and the weights alone."""

    instant = True

    def __init__(self, weights: Weights | None = None) -> None:
        weights = weights or shipped_weights()
        self.version = weights.version()
        self._levels = weights.levels
        self._common = frozenset(map(str.encode, weights.common_words))

    def classify(self, dispute: Dispute) -> Verdict:
        level, values = read_cues(dispute, self._common)
        model = self._levels[level]
        weights, usual = model.weights, model.usual
        # A cue with no evidence is absent, and so counts as usual.
        pushes = {cue: weights[cue] * (value - usual[cue]) for cue, value in values.items() if cue in weights}
        # An exact sum, rounded, gives the same verdict whatever the order of the cues or the machine's last digit.
        log_odds = min(max(math.fsum([model.bias, *pushes.values()]), -_SUREST), _SUREST)
        probability = round(1 / (1 + math.exp(-log_odds)), 3)
        is_split = probability >= model.threshold
        return Verdict("split" if is_split else "merge", "local", self.version, probability, _reasons(pushes, is_split))


def _reasons(pushes: dict[str, float], is_split: bool) -> tuple[str, ...]:
    """The cues that pushed hardest towards the verdict."""
    if is_split:
        reasons = [(-push, CUES[cue].for_split) for cue, push in pushes.items() if push > _LEAST_PUSH]
    else:
        reasons = [(push, CUES[cue].for_merge) for cue, push in pushes.items() if push < -_LEAST_PUSH]
    return tuple([reason for _, reason in sorted(reasons) if reason][:_REASONS])
