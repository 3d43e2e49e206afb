"""A label as it stands: its fields, and what people's corrections have made of them."""

from collections.abc import Iterable
from typing import TypeVar

from msgspec.structs import replace

from sealstream.labels.records import Correction, IntentLabel, RequestLabel

INTENT_TAXONOMY = "intent"

Label = TypeVar("Label", bound=IntentLabel | RequestLabel)


def taxonomy_of(label: IntentLabel | RequestLabel) -> str:
    return INTENT_TAXONOMY if isinstance(label, IntentLabel) else label.taxonomy


def classes_of(label: IntentLabel | RequestLabel) -> dict[str, str]:
    """The class that the label gives each of its fields."""
    if isinstance(label, IntentLabel):
        return {"action_type": label.action_type, "domain": label.domain}
    return {"label": label.label}


def latest(corrections: Iterable[Correction]) -> dict[str, str]:
    """The value of each corrected field. The last by time stands, in whatever order they were read."""
    return {each.field: each.value for each in sorted(corrections, key=lambda each: (each.time, each.id))}


def corrected(label: IntentLabel, corrections: Iterable[Correction]) -> IntentLabel:
    values = latest(corrections)
    changes = {field: values[field] for field in ("title", "action_type", "domain") if field in values}
    return replace(label, **changes, source="correction") if changes else label
