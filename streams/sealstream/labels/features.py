"""What a trained model sees of a request. Training and labelling both come through here."""

import functools
from collections.abc import Iterator

from sealstream.files import read_toml
from sealstream.labels.cues import Hit, opening_of, totals
from sealstream.labels.linear import FOLDER
from sealstream.labels.shapes import SHAPES
from sealstream.labels.vectors import meaning
from sealstream.labels.wording import Wording
from sealstream.labels.words import STOP_WORDS, stem

HEAD_WORDS = 60
TAIL_WORDS = 25
MEANING_WEIGHT = 1.4

_ENDINGS = ("ing", "ed", "ly", "er", "est", "ss", "s")
_CLAUSE_ENDS = frozenset({".", ",", ":", ";", "?", "!", "so", "and"})


class Features:
    """Named features for the wording, and a vector for what its words mean.

    A word is seen in three ways: by its stem, by its part and by its form. Its part is its group (`@fault`), or itself
    if it is a stop word, or else `_`. Runs of parts and of forms catch a turn of phrase whatever its subject, as
    `which @place` does. In a feature's name, `~` marks a run of parts, `=` a run of forms, `^` the request's opening
    and `,` a clause's.
    """

    def __init__(self, wording: Wording) -> None:
        words = wording.words
        words = words if len(words) <= HEAD_WORDS + TAIL_WORDS else words[:HEAD_WORDS] + words[-TAIL_WORDS:]
        # Whether a person ends with a full stop says nothing about what they want.
        words = words[:-1] if words and words[-1] in "?.!" else words
        self.named = _named(words) | dict.fromkeys(filter(wording.has, SHAPES), 0.7)
        self.vector = tuple([MEANING_WEIGHT * number for number in meaning(words)])


def _named(words: list[str]) -> dict[str, float]:
    """Each kind of feature has a weight, chosen by cross-validation. The kinds that grow with the text are damped."""
    stems = ["0" if word[0].isdigit() else stem(word) for word in words]
    parts, forms = list(map(_part, words)), list(map(_form, words))
    clauses = _clause_openings(words)
    first, damping = clauses[0], 2 / (len(words) + 6) ** 0.5
    openings = ("^", stems), ("^", parts), ("^=", forms)
    kinds = [
        (1.6 * damping, stems),
        (0.9 * damping, list(_runs(stems, 2))),
        (1.5 * damping, [part for part in parts if part[0] == "@"]),
        (0.6 * damping, [f"~{run}" for size in (2, 3) for run in _runs(["^", *parts, "$"], size)]),
        (0.5 * damping, [f"={run}" for size in (2, 3) for run in _runs(["^", *forms[first:]], size)]),
        (0.5, [mark + " ".join(row[first : first + size]) for mark, row in openings for size in (1, 2)]),
        (0.5, [f",{row[start]}" for row in (stems, parts) for start in clauses if start < len(row)]),
        (0.4, [f"length:{len(words).bit_length()}"]),
    ]
    return {name: weight for weight, names in kinds for name in names}


def cue_features(hits: list[Hit]) -> dict[str, float]:
    return {f"cue:{value}": min(score, 4) / 4 for value, score in totals(hits).items()}


def _runs(items: list[str], size: int) -> Iterator[str]:
    return (" ".join(items[start : start + size]) for start in range(len(items) - size + 1))


def _clause_openings(words: list[str]) -> list[int]:
    starts = [0, *(index + 1 for index, word in enumerate(words) if word in _CLAUSE_ENDS)]
    return [start + opening_of(words[start : start + 5]) for start in starts]


def _part(word: str) -> str:
    exact, by_stem = _groups()
    if word in exact:
        return exact[word]
    if word in STOP_WORDS or not word[0].isalnum():
        return word
    return "0" if word[0].isdigit() else by_stem.get(stem(word), "_")


def _form(word: str) -> str:
    """A rough part of speech, which tells an order ("Sort the list") from a report ("The list sorts badly")."""
    if form := _grammar().get(word):
        return form
    if not word.isalpha() or word in STOP_WORDS:
        return "0" if word[0].isdigit() else "x" if word[0].isalpha() and word not in STOP_WORDS else word
    return next((f"-{ending}" for ending in _ENDINGS if word.endswith(ending)), "x")


@functools.cache
def _grammar() -> dict[str, str]:
    return {word: name for name, words in read_toml(FOLDER / "grammar.toml").items() for word in words.split()}


@functools.cache
def _groups() -> tuple[dict[str, str], dict[str, str]]:
    groups = reversed(read_toml(FOLDER / "groups.toml").items())
    exact = {word: f"@{name}" for name, words in groups for word in words.split()}
    # "Mondays" and "told" are grouped for their very form, which "Monday" and "tell" do not share.
    return exact, {stem(word): group for word, group in exact.items() if group not in ("@days", "@told", "@negation")}
