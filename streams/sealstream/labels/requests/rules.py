"""The rules: finds cue phrases as whole words in any letter case, and weighs what it finds."""

import fnmatch
import functools
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import compress, count

import msgspec

from sealstream.labels.belief import Belief, Beliefs
from sealstream.labels.parsed_request import SHAPES, Wording
from sealstream.labels.requests.taxonomy import Dimension, Taxonomy
from sealstream.labels.result import Request
from sealstream.text.words import split_words

OPENING_BONUS = 1.5
REASONS_LISTED = 4

_COURTESIES = frozenset(
    """please pls can could would you u we now let's lets ok okay , just also then and so but yes yeah hi hey hello
    great nice good cool maybe""".split()  # noqa: SIM905
)


class Phrases:
    """A set of phrases. Where several start at one word the longest is found, and its words are used up."""

    def __init__(self, phrases: Iterable[str]) -> None:
        self._phrases = {tuple(split_words(each)): each for each in phrases}
        self._lengths: dict[str, dict[int, None]] = {}  # of the phrases that start with a word, the longest first
        for words in sorted(self._phrases, key=len, reverse=True):
            self._lengths.setdefault(words[0], {})[len(words)] = None

    def find(self, words: list[str]) -> dict[str, tuple[int, int]]:
        """Each phrase that occurs, with where it first starts and its length."""
        found: dict[str, tuple[int, int]] = {}
        free_from = 0
        for start in compress(count(), map(self._lengths.__contains__, words)):
            for length in self._lengths[words[start]] if start >= free_from else ():
                if phrase := self._phrases.get(run := tuple(words[start : start + length])):
                    found.setdefault(phrase, (start, len(run)))
                    free_from = start + len(run)
                    break
        return found


def opening_of(words: list[str]) -> int:
    """Where the request starts, after any "could you please"."""
    return next((index for index, word in enumerate(words) if word not in _COURTESIES), 0)


def path_pattern(globs: Iterable[str]) -> re.Pattern[str]:
    """Matches a lower-cased path that fits one of the globs, at any depth."""
    forms = [form for glob in globs for form in (glob.lower(), f"*/{glob.lower()}")]
    return re.compile("|".join(map(fnmatch.translate, forms)))


class Hit(msgspec.Struct, frozen=True):
    value: str
    score: float
    reason: str


class Cues:
    """The cues and file patterns of one dimension."""

    def __init__(self, dimension: Dimension) -> None:
        self._dimension = dimension
        self._owners: dict[str, list[str]] = defaultdict(list)
        for name, each in dimension.classes.items():
            for cue in each.cues:
                self._owners[cue if cue in SHAPES else " ".join(split_words(cue))].append(name)
        self._shapes = [cue for cue in self._owners if cue in SHAPES]
        self._phrases = Phrases(cue for cue in self._owners if cue not in SHAPES)
        self._paths = {name: path_pattern(each.paths) for name, each in dimension.classes.items() if each.paths}
        self._class_of = functools.lru_cache(1024)(self._first_fitting)
        self._hits_of = functools.cache(self._hits_for)
        self._even = Belief.of(dict.fromkeys(dimension.classes, 1.0))
        self._with_no_cue = self._even.settled(dimension.default, dimension.default_confidence, "no cue matched")

    def hits(self, wording: Wording, words: list[str] | None = None) -> list[Hit]:
        """Look in `words`, or else in all. A longer cue scores more, as does one that opens the request."""
        words = wording.words if words is None else words
        hits: list[Hit] = []
        for cue, (start, length) in self._phrases.find(words).items():
            hits += self._hits_of(cue, length * OPENING_BONUS if start <= opening_of(words) else length)
        for shape in filter(wording.has, self._shapes):
            hits += self._hits_of(shape, 1)
        return hits + self.path_hits(wording.paths) if self._paths and wording.paths else hits

    def _hits_for(self, cue: str, score: float) -> list[Hit]:
        classes = self._dimension.classes
        return [Hit(name, score * classes[name].weight, f'cue "{cue}"') for name in self._owners[cue]]

    def path_hits(self, paths: list[str]) -> list[Hit]:
        """A path counts for the first class whose patterns it fits."""
        return [Hit(name, 2.0, f"file {path}") for path in dict.fromkeys(paths) if (name := self._class_of(path))]

    def _first_fitting(self, path: str) -> str | None:
        return next((name for name, fits in self._paths.items() if fits.match(path)), None)

    def belief(self, hits: list[Hit]) -> Belief:
        if not hits:
            return self._with_no_cue
        scores = totals(hits)
        squares = Belief.of({name: score**2 for name, score in scores.items()})
        strength = min(0.95, 1 - 0.5 * 0.6 ** scores[squares.value])
        return self._even.mixed(squares.shares, strength, *reasons_for(squares.value, hits))


def totals(hits: list[Hit]) -> dict[str, float]:
    scores: dict[str, float] = defaultdict(float)
    for hit in hits:
        scores[hit.value] += hit.score
    return scores


def reasons_for(value: str, hits: list[Hit]) -> tuple[str, ...]:
    return tuple([hit.reason for hit in hits if hit.value == value][:REASONS_LISTED])


class Rules:
    def __init__(self, taxonomy: Taxonomy) -> None:
        self.taxonomy = taxonomy
        self.cues = {name: Cues(dimension) for name, dimension in taxonomy.dimensions.items()}

    def beliefs(self, wording: Wording, names: Iterable[str]) -> Beliefs:
        return {name: self.cues[name].belief(self.cues[name].hits(wording)) for name in names}

    def read(self, text: str, names: tuple[str, ...]) -> Beliefs:
        return self.beliefs(Wording(Request(text)), names)
