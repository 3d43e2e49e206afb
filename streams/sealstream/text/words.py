"""Splits text into words, and tells the words that carry a subject from those that do not."""

import functools
import re
import unicodedata

import Stemmer

_LONGEST_WORD = 30

# A path stays whole, so that `test_fix.py` is no cue. Scripts written without spaces give a word for each character.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(
    rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+(?:[./][^\W{_UNSPACED}]+|'(?i:[a-z]+)|\+\+|(?<=\b[cf])#)*|[?!.,:;+*=%$]"
)
name_parts = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\x00-\x7f]{2,4}").findall
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200c\u200d\u2060\ufeff"))
_SURROGATES = dict.fromkeys(range(0xD800, 0xE000), "\ufffd")  # they cannot be written out
_FOLDED = _INVISIBLE | _SURROGATES | dict.fromkeys(map(ord, "\u2018\u2019\u02bc"), "'")

STOP_WORDS = frozenset(
    """a about after again all also am an and any anyone are aren't as at be because been before being between both
    but by can can't cannot could couldn't did didn't do does doesn't doing don't each else few for from get gets got
    had has hasn't have haven't having he her here hers him his how how's i i'd i'll i'm i've if in into is isn't it
    it's its just let let's me might mine more most much must my need no nor not now of off ok okay on once one only
    onto or other our ours out over own please pls same shall she should so some such than that that's the their
    them then there there's these they this those through to too under until up us very via want was wasn't we we'd
    we'll we're we've were what what's whats when where where's whether which while who who's whom whose why will
    with without won't would you you're your yours""".split()  # noqa: SIM905
)


def tidy(text: str) -> str:
    """The text with look-alike forms (full-width letters, curly apostrophes) made plain, and without colour codes."""
    text = _COLOUR_CODE.sub("", text) if "\x1b" in text else text
    return text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_FOLDED)


def split_words(text: str) -> list[str]:
    """Lower-cased words and sentence punctuation, in order."""
    return _TOKEN.findall(tidy(text).lower())


def content_words(words: list[str]) -> list[str]:
    """In order, without stop words, punctuation, bare numbers or repeats."""
    return [word for word in dict.fromkeys(words) if word not in STOP_WORDS and any(map(str.isalpha, word))]


@functools.lru_cache(maxsize=1 << 16)
def stem(word: str) -> str:
    """The same for `retry`, `retries` and `retried`. The word must be in lower case."""
    if len(word) > _LONGEST_WORD or not word.isascii():
        return word
    # A stemmer holds the word that it is working on, so threads cannot share one.
    return str(Stemmer.Stemmer("english").stemWord(word))


def stems(text: str) -> frozenset[str]:
    return frozenset(map(stem, content_words(split_words(text))))


def split_name(text: str) -> list[str]:
    """The lower-cased words of prose, paths and identifiers alike: `parseConfig.py` gives parse, config and py."""
    return [word.lower() for word in name_parts(text)]
