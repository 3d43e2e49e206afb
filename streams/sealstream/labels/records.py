"""The records of the `labels` topic, which the local store also holds. Each is JSON, with a `type` and a `version`.

A record's id depends only on what it is about, so a reader can drop a repeat. Times are RFC 3339: `time` is when the
record was made, and `event_time` is when the labelled thing happened, if its log says.
"""

import hashlib
import json
import logging
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct, ValidationError, convert
from msgspec.structs import replace

from sealstream.errors import InvalidRecord, StorageError
from sealstream.labels.result import Reading
from sealstream.model.cloud_events import event_headers
from sealstream.model.codec import decode_json
from sealstream.model.entry import Natural
from sealstream.model.ids import Id
from sealstream.model.intent import Choice

VERSION = 1

Confidence = Annotated[float, Meta(ge=0, le=1)]
TitleSource = Literal["commit", "goal", "plan", "summary", "request", "paths", "llm"]

INTENT_TAXONOMY = "intent"

_compact_json = json.JSONEncoder(separators=(",", ":")).encode
_log = logging.getLogger(__name__)


class _Record(Struct, frozen=True, kw_only=True, tag_field="type"):
    version: Literal[1] = 1
    id: Id
    time: str


class RequestLabel(_Record, frozen=True, kw_only=True, tag="request_label"):
    """One taxonomy's label for a person's request. `result` is all that `sealstream label` prints."""

    taxonomy: str
    label: str
    confidence: Confidence
    source: str
    text: str
    result: dict[str, Any] = {}
    event_time: str | None = None
    transcript_ref: str | None = None
    agent_run_id: str | None = None
    transcript_event_index: Natural | None = None


class IntentLabel(_Record, frozen=True, kw_only=True, tag="intent_label"):
    """What a sealed intent did. `request` and `summary` are the words before and after its edits."""

    intent_id: Id
    transcript_ref: str
    agent_run_id: str
    title: str
    title_source: TitleSource
    action_type: str
    domain: str
    confidence: Confidence
    source: str
    reasons: tuple[str, ...] = ()
    request: str = ""
    summary: str = ""
    event_time: str | None = None


class CorrectionRecord(_Record, frozen=True, kw_only=True, tag="correction"):
    """A person's word that a label's `field` should be `value`. It repeats the `text`, to be learned from alone."""

    label_id: Id
    taxonomy: str
    field: str
    was: str
    value: str
    text: str
    author: str = ""


class DisagreementRecord(_Record, frozen=True, kw_only=True, tag="intent_disagreement"):
    """In shadow mode, the chat model's label was not the local one."""

    taxonomy: str
    local_label: str
    model_label: str
    text: str


class TokenUse(_Record, frozen=True, kw_only=True, tag="token_use"):
    """Calls to the chat model for one purpose. `latency_ms` is their sum."""

    purpose: str
    calls: Natural = 1
    failures: Natural = 0
    prompt_tokens: Natural = 0
    completion_tokens: Natural = 0
    latency_ms: Annotated[float, Meta(ge=0)] = 0


class BoundaryMark(_Record, frozen=True, kw_only=True, tag="boundary_mark"):
    """A person's verdict on the gap after the edit at `after_event_index`. It never alters a sealed intent."""

    transcript_ref: str
    agent_run_id: str
    after_event_index: Natural
    verdict: Choice
    author: str = ""


LabelRecord = RequestLabel | IntentLabel | CorrectionRecord | DisagreementRecord | TokenUse | BoundaryMark
TYPES = tuple(str(each.__struct_config__.tag) for each in get_args(LabelRecord))


class _Head(Struct):
    version: int = VERSION


_records: msgspec.json.Decoder[LabelRecord] = msgspec.json.Decoder(LabelRecord)
_heads = msgspec.json.Decoder(_Head)


def record_id(*parts: str | int | None) -> str:
    """The id of the record about these things. The first part is the record's type."""
    return hashlib.sha256(_compact_json(parts).encode()).hexdigest()


def intent_label_id(intent_id: str) -> str:
    return record_id("intent_label", intent_id)


def type_of(record: LabelRecord) -> str:
    return str(record.__struct_config__.tag)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def seconds_of(time: str | datetime | None) -> float:
    """Seconds since 1970: 0 for a time that is missing or unreadable. One with no zone is in UTC."""
    try:
        moment = time if isinstance(time, datetime) else datetime.fromisoformat(time or "")
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).timestamp()
    except (ValueError, OverflowError):
        return 0


def time_of(seconds: float) -> datetime | None:
    try:
        return datetime.fromtimestamp(seconds, UTC) if seconds else None
    except (ValueError, OverflowError):
        return None


def encode_label_record(record: LabelRecord) -> bytes:
    return msgspec.json.encode(record)


def decode_label_record(data: bytes, place: str = "the labels") -> LabelRecord:
    """Raise `InvalidRecord` for a damaged record, which can be passed over, and `StorageError` for a newer one."""
    try:
        if (version := decode_json(_heads, data, "a label record").version) > VERSION:
            raise StorageError(f"{place}: a label record of version {version}; a later release may read it")
        return decode_json(_records, data, "a label record")
    except InvalidRecord as error:
        raise InvalidRecord(f"{place}: {error}") from None


def label_record_in(data: bytes, place: str) -> LabelRecord | None:
    """None, with a warning, for a damaged record: one stray write must not make the topic unreadable."""
    try:
        return decode_label_record(data, place)
    except InvalidRecord as error:
        _log.warning("%s", error)
        return None


def label_key(record: LabelRecord) -> bytes:
    """A correction has the key of the label that it corrects, so it follows that label in one partition."""
    return (record.label_id if isinstance(record, CorrectionRecord) else record.id).encode()


def label_headers(record: LabelRecord) -> list[tuple[str, bytes]]:
    return event_headers(record.id, type_of(record), record.version, time=record.time)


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


def in_order(corrections: Iterable[CorrectionRecord]) -> list[CorrectionRecord]:
    """By time, since a topic's partitions can be read in any order."""
    return sorted(corrections, key=lambda each: (seconds_of(each.time), each.id))


def latest(corrections: Iterable[CorrectionRecord]) -> dict[str, str]:
    """The value of each corrected field. The last correction stands."""
    return {each.field: each.value for each in in_order(corrections)}


def corrected(label: IntentLabel, corrections: Iterable[CorrectionRecord]) -> IntentLabel:
    values = latest(corrections)
    changes = {field: values[field] for field in ("title", "action_type", "domain") if field in values}
    return replace(label, **changes, source="correction") if changes else label
