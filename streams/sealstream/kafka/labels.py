"""Writes to and reads from the `labels` topic."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Self

from msgspec.structs import replace

from sealstream.errors import InvalidRecord
from sealstream.kafka.clients import broker_errors, open_producer
from sealstream.kafka.connection import Connection
from sealstream.kafka.reading import Reader, Record
from sealstream.labels.audit import corrected
from sealstream.labels.records import (
    Correction,
    IntentLabel,
    LabelRecord,
    decode_label_record,
    encode_label_record,
    intent_label_id,
    type_of,
)

_SEND_SECONDS = 30
_POLL_SECONDS = 0.05
_FRESH_SECONDS = 0.5  # so that a long list of intents does not cost a round trip each

_log = logging.getLogger(__name__)


def label_key(record: LabelRecord) -> bytes:
    """A correction has the key of the label that it corrects, so it follows that label in one partition."""
    return (record.label_id if isinstance(record, Correction) else record.id).encode()


def label_headers(record: LabelRecord) -> list[tuple[str, bytes]]:
    """The headers that make the record a CloudEvent, as for intents."""
    return [
        ("ce_specversion", b"1.0"),
        ("ce_id", record.id.encode()),
        ("ce_type", f"sealstream.{type_of(record)}.v{record.version}".encode()),
        ("ce_source", b"/sealstream"),
        ("ce_time", record.time.encode()),
        ("content-type", b"application/json"),
    ]


def send_labels(connection: Connection, records: Iterable[LabelRecord]) -> None:
    """Return once the broker has them all."""
    topic = connection.topic("labels")
    with broker_errors(f"write to {topic}"), open_producer(connection) as producer:
        sent = [
            producer.send(topic, encode_label_record(each), label_key(each), label_headers(each)) for each in records
        ]
        for each in sent:
            each.get(_SEND_SECONDS)


def label_record_of(record: Record) -> LabelRecord | None:
    """None, with a warning, for a damaged record: one stray write must not make the topic unreadable."""
    try:
        return decode_label_record(record.value or b"", record.place)
    except InvalidRecord as error:
        _log.warning("%s", error)
        return None


class LabelFeed:
    """Follows the `labels` topic from its start. Each read gives what was committed since the last."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._positions: dict[int, int] = {}

    def read(self, holding: bytes = b"") -> Iterator[LabelRecord]:
        """Only records with these bytes in them are decoded."""
        for partition, end in self._reader.end_offsets("labels").items():
            if self._positions.get(partition) != end:
                for record in self._reader.read("labels", partition, self._positions.get(partition), end):
                    if holding in (record.value or b"") and (decoded := label_record_of(record)):
                        yield decoded
                self._positions[partition] = end


class IntentLabels:
    """Looks up intents' labels, with corrections applied. To save memory, they have no reasons, request or summary."""

    def __init__(self, connection: Connection) -> None:
        self._reader = Reader(connection)
        self._feed = LabelFeed(self._reader)
        self._labels: dict[str, IntentLabel] = {}
        self._corrections: dict[str, list[Correction]] = defaultdict(list)
        self._fresh_until = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.close()

    def get(self, intent_id: str, wait: float = 0.0) -> IntentLabel | None:
        """None if there is no label after `wait` seconds: the labeller runs behind the sealer, or not at all."""
        label_id, deadline = intent_label_id(intent_id), time.monotonic() + wait
        if time.monotonic() >= self._fresh_until:
            self._read()
        while label_id not in self._labels and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            self._read()
        label = self._labels.get(label_id)
        return label and corrected(label, self._corrections.get(label_id, ()))

    def _read(self) -> None:
        for record in self._feed.read(holding=b'"intent'):
            if isinstance(record, IntentLabel):
                self._labels.setdefault(record.id, replace(record, request="", summary="", reasons=()))
            elif isinstance(record, Correction):
                self._corrections[record.label_id].append(record)
        self._fresh_until = time.monotonic() + _FRESH_SECONDS
