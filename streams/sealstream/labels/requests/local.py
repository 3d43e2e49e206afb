"""The answer from cues and a small model: a trained one for the built-in taxonomies, and word likeness for a user's."""

import functools
from collections.abc import Iterable, Sequence
from operator import mul

from sealstream.labels.belief import Belief, Beliefs
from sealstream.labels.linear import Linear, Together, softmax, trained
from sealstream.labels.parsed_request import Wording
from sealstream.labels.requests.features import Features, cue_groups, features_of
from sealstream.labels.requests.rules import Hit, Rules, reasons_for
from sealstream.labels.requests.taxonomy import BUILT_IN, Class, Taxonomy
from sealstream.labels.requests.vectors import Vector, is_known, meaning
from sealstream.text.words import STOP_WORDS, split_words

UNKNOWN_WORD = 0.6  # less than a foreign word, since it may be a name or a slip
TOLERATED = 0.3
HOPELESS = 0.55
# These models were also trained on some prompts in other languages, so there they keep a say.
MOST_DOUBT = {("search", "label"): 0.6, ("task", "action_type"): 0.6}

# The small words of other languages in Latin script. The word vectors know many of them from names and titles.
_FOREIGN = frozenset(
    """al avec che como con cual das dans de dei del della dem den der des di du ein eine el en es est esta este et het
    ich il ist je la las le les los mein meine mi mich mir mit moi mon nicht nie niet och para pas per por pour que
    quel quelle qui sie sono su sur um uma un una und une van von voor wie wo yang zu""".split()  # noqa: SIM905
)

MOST_CONFIDENT = 0.99
WORDS_LISTED = 3
CUES_DISCOUNT = 0.25  # in another language, a cue may be another word that is spelt the same

MIN_LIKENESS = 0.3
LIKENESS_SHARPNESS = 12
LIKENESS_WEIGHT_WITH_CUES = 0.2
LIKENESS_WEIGHT_ALONE = 0.65


@functools.lru_cache(maxsize=8)
def strangeness(features: Features) -> float:
    """From 0 for English to 1 for text in which a model's answer means nothing."""
    spelled = list(filter(str.isalpha, features.words))
    if not spelled:
        return 0.0
    share = sum(map(_strangeness_of, spelled)) / len(spelled)
    return max(0.0, min(1.0, (share - TOLERATED) / (HOPELESS - TOLERATED)))


@functools.lru_cache(maxsize=1 << 15)
def _strangeness_of(word: str) -> float:
    if word in _FOREIGN or not word.isascii():
        return 1.0
    return 0.0 if word in STOP_WORDS or is_known(word) else UNKNOWN_WORD


_together = functools.lru_cache(maxsize=2)(Together)


@functools.lru_cache(maxsize=8)
def _sums(models: tuple[Linear, ...], features: Features) -> dict[Linear, tuple[int, ...]]:
    return _together(models).sums(features.groups, features.vector)


class Local(Rules):
    """A labeller's taxonomies share `in_use`, so a request that is labelled in each has its features summed once."""

    def __init__(self, taxonomy: Taxonomy, in_use: dict[Linear, None]) -> None:
        super().__init__(taxonomy)
        modelled = [name for name, each in taxonomy.dimensions.items() if each.weight and taxonomy.name in BUILT_IN]
        self._models = {name: trained(taxonomy.name, name) for name in modelled}
        self._in_use = in_use
        in_use.update(dict.fromkeys(self._models.values()))

    def beliefs(self, wording: Wording, names: Iterable[str]) -> Beliefs:
        if self.taxonomy.name not in BUILT_IN:
            return {name: self._by_likeness(name, wording) for name in names}
        features, beliefs = features_of(wording), {}
        doubt = strangeness(features)
        sums = _sums(tuple(self._in_use), features)
        for name in names:
            cues = self.cues[name]
            hits = cues.hits(features.own, features.words)
            if name not in self._models:
                beliefs[name] = cues.belief(hits)
                continue
            belief = self._by_training(name, features, hits, sums[self._models[name]])
            most = MOST_DOUBT.get((self.taxonomy.name, name), 1.0)
            beliefs[name] = _doubted(belief, cues.belief(hits), min(doubt, most)) if doubt else belief
        return beliefs

    def _by_training(self, name: str, features: Features, hits: list[Hit], sums: Sequence[int]) -> Belief:
        model = self._models[name]
        shares = model.shares(cue_groups(hits), sums)
        value = max(shares, key=shares.__getitem__)
        reasons = reasons_for(value, hits)
        if name == self.taxonomy.label:
            words = features.subject_words
            telling = [words[each] for each in model.strongest(words, value, WORDS_LISTED)]
            reasons += (f"local model: {' '.join(telling) or 'the wording as a whole'}",)
        belief = Belief(value, shares, reasons)
        return belief.settled(value, MOST_CONFIDENT) if shares[value] > MOST_CONFIDENT else belief

    def _by_likeness(self, name: str, wording: Wording) -> Belief:
        hits = self.cues[name].hits(wording)
        by_cues = self.cues[name].belief(hits)
        if not self.taxonomy.dimensions[name].weight:
            return by_cues
        vector = features_of(wording).vector
        likeness = {
            value: max(sum(map(mul, vector, each)) for each in vectors)
            for value, vectors in self._meanings[name].items()
        }
        nearest = Belief.of(softmax(likeness, LIKENESS_SHARPNESS))
        if likeness[nearest.value] < MIN_LIKENESS:
            return by_cues
        mixed = by_cues.mixed(nearest.shares, LIKENESS_WEIGHT_WITH_CUES if hits else LIKENESS_WEIGHT_ALONE)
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
    """The model knows mostly English, so on other text it gives way to the cues."""
    even = dict.fromkeys(belief.shares, 1 / len(belief.shares))
    mixed = belief.mixed(by_cues.mixed(even, CUES_DISCOUNT).shares, doubt)
    reasons = (belief if mixed.value == belief.value and doubt < 0.5 else by_cues).reasons
    return Belief(mixed.value, mixed.shares, (*reasons, "many words are not English that the model knows"))
