"""Finds what an intent is about: for each word, the chance that a good title has it, by where the word turns up."""

import functools
import math
import re
from collections.abc import Iterable, Sequence
from itertools import islice

from sealstream.fold.dispute import LogItem
from sealstream.labels.intents.context import Edit, IntentContext, said, until_request
from sealstream.labels.linear import BIAS, WEIGHT_UNIT, trained
from sealstream.text.words import STOP_WORDS, stem

_EMPTY_WORDS = STOP_WORDS | frozenset(
    """two three four five following remaining above below change changes issue issues thing things code file files
    fix fixes edit edits plan item items first second last rest everything sure properly needed necessary approach
    suggestion suggestions option wip stuff misc minor cleanup review reviews comment comments feedback finding
    findings pr unresolved using left address update add implement implementation task tasks step phase batch round
    new""".split()  # noqa: SIM905
)
_WORD = re.compile(r"[A-Za-z][a-z]+|[A-Z]{2,}(?![a-z])")
# Where no spaces divide the words, runs of katakana, pairs of ideographs and the start of a Korean word stand in.
_WORD_OF_ANY_SCRIPT = re.compile(
    _WORD.pattern + r"|[\u30a0-\u30ff]{2,}|(?<![\uac00-\ud7af])[\uac00-\ud7af]{2}|[\u4e00-\u9fff]{2}"
    r"|[^\W\x00-\x7f\u3040-\ud7af]{2,4}"
)
_NEIGHBOURS_READ = 3
_REMARKS_READ = 6

Places = dict[str, frozenset[str]]
"""The telling words of each place where words are found."""


def telling(text: str) -> frozenset[str]:
    """The stems of the words that say what something is about."""
    found = _WORD.findall(text) if text.isascii() else _WORD_OF_ANY_SCRIPT.findall(text)
    return frozenset(filter(None, map(_telling_stem, found)))


def words_by_file(context: IntentContext) -> Places:
    texts = dict.fromkeys((edit.path for edit in context.edits), "")
    for edit in context.edits:
        texts[edit.path] += text_of(edit)
    return {path: telling(text) for path, text in texts.items()}


def text_of(edit: Edit) -> str:
    return f" {_without_ending(edit.path)} {edit.added[:400]} {edit.removed[:150]}"


def path_words(paths: Iterable[str]) -> frozenset[str]:
    return telling(" ".join(map(_without_ending, islice(paths, 12))))


def places_of(context: IntentContext, by_file: Places) -> Places:
    in_edits = frozenset[str]().union(*by_file.values())
    remarks = [telling(text[:200]) for text in islice(said("assistant", context.during), _REMARKS_READ)]
    closing = next(said("assistant", until_request(context.after)[::-1]), "")
    others = _nearest_edits(context.earlier[::-1]) + _nearest_edits(context.later)
    return {
        "edits": in_edits,
        "main file": next(iter(by_file.values()), in_edits),
        **_by_count("files", by_file.values()),
        "paths": path_words(context.paths),
        "main name": path_words(path.rpartition("/")[2] for path in islice(context.paths, 1)),
        "new paths": path_words(path for path in context.paths if context.changes.get(path) == "created"),
        "old text": telling(" ".join(edit.atom.deleted[:200] for edit in context.edits[:3])),
        "request" if context.requests else "earlier request": telling(context.request),
        "lead-in": telling(" ".join(context.lead_in[:2])),
        **_by_count("remarks", remarks),
        "closing": telling(closing[:300]),
        "other work": telling(others) - in_edits,
    }


def word_features(places: Places, words: frozenset[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {word: [] for word in words}
    for place, held in places.items():
        for word in held.intersection(found):
            found[word].append(place)
    for word, features in found.items():
        features += f"places {min(len(features), 9)}", f"word {word}"
    return found


def chances(features: dict[str, list[str]], weights: dict[str, float]) -> dict[str, float]:
    sums = ((word, sum(filter(None, map(weights.get, each)), weights[BIAS])) for word, each in features.items())
    return {word: 1 / (1 + math.exp(-total)) for word, total in sums}


@functools.cache
def weights_of(model: str) -> dict[str, float]:
    """A model with one column, as plain numbers."""
    return {feature: int(row) * WEIGHT_UNIT for feature, row in trained("intent", model).rows.items()}


@functools.lru_cache(maxsize=1 << 15)
def _telling_stem(part: str) -> str:
    word = part.lower()
    return "" if word in _EMPTY_WORDS else stem(word)


def _by_count(name: str, texts: Iterable[frozenset[str]]) -> Places:
    once = twice = thrice = frozenset[str]()
    for words in texts:
        once, twice, thrice = once | words, twice | (once & words), thrice | (twice & words)
    return {f"{name} 1": once, f"{name} 2": twice, f"{name} 3": thrice}


def _nearest_edits(items: Sequence[LogItem]) -> str:
    edits = islice((item for item in items if item.atoms), _NEIGHBOURS_READ)
    return "".join(f" {''.join(item.entry.paths[:1])[-40:]} {item.atoms[0].inserted[:150]}" for item in edits)


def _without_ending(path: str) -> str:
    return path[-60:].rpartition(".")[0] or path[-60:]
