"""The policy of a taxonomy that is only a file, and the three steps that the others refine."""

from collections.abc import Callable

from msgspec.structs import replace

from sealstream.labels.belief import Beliefs
from sealstream.labels.result import Label, Reading
from sealstream.labels.taxonomy import Taxonomy
from sealstream.labels.wording import Wording

# What the rules or the local model make of some other text, such as an earlier request, on the named dimensions.
Reader = Callable[[str, tuple[str, ...]], Beliefs]


class Policy:
    def __init__(self, taxonomy: Taxonomy) -> None:
        self.taxonomy = taxonomy

    def weigh(self, wording: Wording, beliefs: Beliefs, read: Reader) -> Beliefs:
        """Add what context says to what the words say."""
        return beliefs

    def excluded(self, wording: Wording) -> dict[str, str]:
        """The labels that this request cannot have, whoever says so, each with its reason."""
        return {}

    def decide(self, label: Label, wording: Wording, beliefs: Beliefs) -> Label:
        """Fill in the taxonomy's own fields."""
        floor = self.taxonomy.thresholds.get("floor")
        readings = {name: Reading(belief.value, round(belief.confidence, 3)) for name, belief in beliefs.items()}
        return replace(
            label,
            topics=None,
            dimensions=readings if len(readings) > 1 else None,
            uncertain=None if floor is None else label.confidence < floor,
        )
