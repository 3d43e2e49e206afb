"""The answer from cues and a small model: a trained one for the built-in taxonomies, and word likeness for a user's."""

import functools
from collections.abc import Iterable
from operator import mul

from sealstream.labels.belief import Belief, Beliefs
from sealstream.labels.cues import Hit, reasons_for
from sealstream.labels.features import Features, cue_features
from sealstream.labels.language import strangeness
from sealstream.labels.linear import softmax, trained
from sealstream.labels.rules import Rules
from sealstream.labels.taxonomy import BUILT_IN, Class
from sealstream.labels.vectors import Vector, meaning
from sealstream.labels.wording import Wording
from sealstream.labels.words import content_words, split_words, stem

MOST_CONFIDENT = 0.99
WORDS_LISTED = 3
CUES_DISCOUNT = 0.25  # in another language, a cue may be another word that is spelt the same

MIN_LIKENESS = 0.3
LIKENESS_SHARPNESS = 12
LIKENESS_WEIGHT_WITH_CUES = 0.2
LIKENESS_WEIGHT_ALONE = 0.65


class Local(Rules):
    def beliefs(self, wording: Wording, names: Iterable[str]) -> Beliefs:
        features, doubt, beliefs = Features(wording), strangeness(wording.words), {}
        for name in names:
            hits = self.cues[name].hits(wording)
            by_cues = self.cues[name].belief(hits)
            if not self.taxonomy.dimensions[name].weight:
                beliefs[name] = by_cues
            elif self.taxonomy.name not in BUILT_IN:
                beliefs[name] = self._by_likeness(name, features.vector, by_cues, bool(hits))
            else:
                belief = self._by_training(name, wording, features, hits)
                beliefs[name] = _doubted(belief, by_cues, doubt) if doubt else belief
        return beliefs

    def _by_training(self, name: str, wording: Wording, features: Features, hits: list[Hit]) -> Belief:
        model = trained(self.taxonomy.name, name)
        belief = Belief.of(model.shares(features.named | cue_features(hits), features.vector))
        reasons = reasons_for(belief.value, hits)
        if name == self.taxonomy.label:
            words = sorted(content_words(wording.words), key=lambda word: -model.weight(stem(word), belief.value))
            telling = [word for word in words[:WORDS_LISTED] if model.weight(stem(word), belief.value) > 0]
            reasons += (f"local model: {' '.join(telling) or 'the wording as a whole'}",)
        return belief.settled(belief.value, min(belief.confidence, MOST_CONFIDENT), *reasons)

    def _by_likeness(self, name: str, vector: Vector, by_cues: Belief, has_cues: bool) -> Belief:
        likeness = {
            value: max(sum(map(mul, vector, each)) for each in vectors)
            for value, vectors in self._meanings[name].items()
        }
        nearest = Belief.of(softmax(likeness, LIKENESS_SHARPNESS))
        if likeness[nearest.value] < MIN_LIKENESS:
            return by_cues
        mixed = by_cues.mixed(nearest.shares, LIKENESS_WEIGHT_WITH_CUES if has_cues else LIKENESS_WEIGHT_ALONE)
        reasons = (f"close in meaning to {nearest.value}",) if mixed.value == nearest.value else ()
        return Belief(mixed.value, mixed.shares, mixed.reasons + reasons)

    @functools.cached_property
    def _meanings(self) -> dict[str, dict[str, list[Vector]]]:
        return {
            name: {value: _meanings_of(value, each) for value, each in dimension.classes.items()}
            for name, dimension in self.taxonomy.dimensions.items()
        }


def _meanings_of(name: str, each: Class) -> list[Vector]:
    texts = " ".join([name.replace("_", " "), each.description, *each.cues]), " ".join(each.examples)
    return [meaning(split_words(text)) for text in texts if text]


def _doubted(belief: Belief, by_cues: Belief, doubt: float) -> Belief:
    """The model knows only English, so on other text it gives way to the cues."""
    even = dict.fromkeys(belief.shares, 1 / len(belief.shares))
    mixed = belief.mixed(by_cues.mixed(even, CUES_DISCOUNT).shares, doubt)
    reasons = (belief if mixed.value == belief.value and doubt < 0.5 else by_cues).reasons
    return Belief(mixed.value, mixed.shares, (*reasons, "many words are not English that the model knows"))
