"""Answers a question from a history."""

from sealstream.labels.engine import Labeller
from sealstream.labels.index.trail import corrections_in
from sealstream.labels.recall import Memory, recall
from sealstream.labels.recording import teach
from sealstream.labels.settings import LabelSettings
from sealstream.operations.history import History


def recall_from(
    history: History, text: str, labelling: LabelSettings | None = None, *, limit: int | None = None
) -> list[Memory]:
    """Bring the index up to date, and return the past intents that bear on the text, best first."""
    history.update()
    with Labeller(labelling) as labeller:
        teach(labeller, corrections_in(history.index, "search"))
        return recall(history.index, labeller.label(text, "search"), limit)
