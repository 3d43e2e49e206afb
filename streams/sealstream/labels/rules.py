"""The answer from cues alone."""

from collections.abc import Iterable

from sealstream.labels.belief import Beliefs
from sealstream.labels.cues import Cues
from sealstream.labels.request import Request
from sealstream.labels.taxonomy import Taxonomy
from sealstream.labels.wording import Wording


class Rules:
    def __init__(self, taxonomy: Taxonomy) -> None:
        self.taxonomy = taxonomy
        self.cues = {name: Cues(dimension) for name, dimension in taxonomy.dimensions.items()}

    def beliefs(self, wording: Wording, names: Iterable[str]) -> Beliefs:
        return {name: self.cues[name].belief(self.cues[name].hits(wording)) for name in names}

    def read(self, text: str, names: tuple[str, ...]) -> Beliefs:
        return self.beliefs(Wording(Request(text)), names)
