"""What people's corrections of earlier intents teach about later ones."""

from collections.abc import Iterable
from itertools import islice

from sealstream.labels.belief import Belief
from sealstream.labels.corrections import Corrections
from sealstream.labels.intent_classes import CLASSES
from sealstream.labels.records import Correction
from sealstream.labels.request import Request
from sealstream.labels.wording import Wording

_PATHS_COMPARED = 4


def gist_of(title: str, paths: Iterable[str]) -> str:
    """The text by which one intent is like another."""
    return " ".join([title, *(path[-200:] for path in islice(paths, _PATHS_COMPARED))])


class Lessons:
    def __init__(self) -> None:
        self._corrections = {field: Corrections() for field in CLASSES}

    def learn(self, correction: Correction) -> None:
        if correction.value in CLASSES.get(correction.field, ()):
            self._corrections[correction.field].add(Wording(Request(correction.text)), correction.value)

    def apply(self, field: str, gist: str, belief: Belief) -> Belief:
        return self._corrections[field].apply(Wording(Request(gist)), belief)
