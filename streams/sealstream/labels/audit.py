"""A label as it stands: its fields, and what people's corrections have made of them."""

from collections.abc import Iterable

from msgspec import ValidationError, convert
from msgspec.structs import replace

from sealstream.labels.records import (
    BoundaryMark,
    Correction,
    IntentLabel,
    LabelRecord,
    RequestLabel,
    TokenUse,
    seconds_of,
)
from sealstream.labels.result import Reading

INTENT_TAXONOMY = "intent"


def taxonomy_of(record: LabelRecord) -> str:
    if isinstance(record, IntentLabel | BoundaryMark):
        return INTENT_TAXONOMY
    return record.purpose.rpartition(":")[0] if isinstance(record, TokenUse) else record.taxonomy


def classes_of(label: IntentLabel | RequestLabel) -> dict[str, Reading]:
    """The class that the label gives each of its fields: its taxonomy's dimensions, or just `label`."""
    if isinstance(label, IntentLabel):
        return {field: Reading(getattr(label, field), label.confidence) for field in ("action_type", "domain")}
    try:
        return convert(label.result.get("dimensions"), dict[str, Reading])
    except ValidationError:
        return {"label": Reading(label.label, label.confidence)}


def in_order(corrections: Iterable[Correction]) -> list[Correction]:
    """By time, since a topic's partitions can be read in any order."""
    return sorted(corrections, key=lambda each: (seconds_of(each.time), each.id))


def latest(corrections: Iterable[Correction]) -> dict[str, str]:
    """The value of each corrected field. The last correction stands."""
    return {each.field: each.value for each in in_order(corrections)}


def corrected(label: IntentLabel, corrections: Iterable[Correction]) -> IntentLabel:
    values = latest(corrections)
    changes = {field: values[field] for field in ("title", "action_type", "domain") if field in values}
    return replace(label, **changes, source="correction") if changes else label
