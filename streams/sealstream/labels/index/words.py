"""Text into the full-text table, and users' text into queries that hold no FTS5 syntax of theirs."""

import re
import unicodedata
from collections.abc import Iterable

# A word in the title says more about an intent than one in a long request. `names` (ids) is for search alone.
RANK = "bm25(words, 4, 1.5, 1, 1, 2, 0)"
TOPIC_COLUMNS = "{title request summary goal paths}"

_MAX_CHARACTERS = 1_000
_MAX_TERMS = 16

# Chinese, Japanese and Thai put no spaces between words, so each character is a token and a word is a phrase.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_CAMEL_CASE = re.compile(r"\b(?=\w*?(?:[a-z][A-Z]|[A-Z]{2}[a-z]{2}))\w+")


def searchable(text: str) -> str:
    """The text, then the parts of its camelCase names, so that "config" finds parseConfig."""
    return _spaced(" ".join([text, *(_HUMP.sub(" ", name) for name in _CAMEL_CASE.findall(text))]))


def every_word(text: str) -> str:
    """A query for all the words, the last of which may be unfinished. It is empty if there are none."""
    phrases = _phrases(text[:_MAX_CHARACTERS].split())
    if not phrases:
        return ""
    # Both forms, because the stem of an unfinished word need not start the stem of the whole one.
    return " AND ".join([*phrases[:-1], f"({phrases[-1]} OR {phrases[-1]} *)"])


def any_topic(topics: Iterable[str]) -> str:
    phrases = _phrases(topics)
    return f"{TOPIC_COLUMNS} : ({' OR '.join(phrases)})" if phrases else ""


def _phrases(terms: Iterable[str]) -> list[str]:
    """Each term in double quotes, where FTS5 reads nothing as an operator, with only what makes up words left."""
    spelled = ("".join(each if _in_word(each) else " " for each in term[:_MAX_CHARACTERS]) for term in terms)
    return [f'"{_spaced(term)}"' for term in spelled if any(map(str.isalnum, term))][:_MAX_TERMS]


def _in_word(character: str) -> bool:
    return unicodedata.category(character)[0] in "LMN"


def _spaced(text: str) -> str:
    return text if text.isascii() else _UNSPACED.sub(r" \g<0> ", unicodedata.normalize("NFKC", text))
