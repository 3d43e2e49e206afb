"""Writes to and reads from the `labels` topic."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Self

from msgspec.structs import replace

from sealstream.errors import BrokerError, StorageError
from sealstream.kafka.clients import broker_errors, open_producer
from sealstream.kafka.connection import Connection
from sealstream.kafka.reading import Reader, Record
from sealstream.labels.records import (
    CorrectionRecord,
    IntentLabel,
    LabelRecord,
    corrected,
    encode_label_record,
    intent_label_id,
    label_headers,
    label_key,
    label_record_in,
)

_SEND_SECONDS = 30
_POLL_SECONDS = 0.05
_FRESH_SECONDS = 0.5  # so that a long list of intents does not cost a round trip each

_log = logging.getLogger(__name__)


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
    return label_record_in(record.value or b"", record.place)


class LabelFeed:
    """Follows the `labels` topic from its start. Each read gives what was committed since the last."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._positions: dict[int, int] = {}

    def read(self, holding: bytes = b"") -> Iterator[LabelRecord]:
        """Only records with these bytes in them are decoded."""
        ends = self._reader.end_offsets("labels")
        oldest = self._reader.start_offsets("labels") if ends != self._positions else {}
        for partition, end in ends.items():
            if self._positions.get(partition) != end:
                start = max(self._positions.get(partition, 0), oldest[partition])
                for record in self._reader.read("labels", partition, start, end):
                    if holding in (record.value or b"") and (decoded := label_record_of(record)):
                        yield decoded
                self._positions[partition] = end


class IntentLabels:
    """Looks up intents' labels, with corrections applied. To save memory, they have no reasons, request or summary."""

    def __init__(self, connection: Connection) -> None:
        self._reader = Reader(connection)
        self._feed = LabelFeed(self._reader)
        self._labels: dict[str, IntentLabel] = {}
        self._corrections: dict[str, list[CorrectionRecord]] = defaultdict(list)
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
            elif isinstance(record, CorrectionRecord):
                self._corrections[record.label_id].append(record)
        self._fresh_until = time.monotonic() + _FRESH_SECONDS


_LABELLER_SECONDS = 1.0  # how far behind the sealer the labeller may be
_READING_SECONDS = 2.0


class TimelyLabels:
    """Each look-up runs on a thread that can be left behind. While one is, the others give nothing, at once."""

    def __init__(self, connection: Connection) -> None:
        self._labels = IntentLabels(connection)
        self._thread = threading.Thread()
        self._has_failed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._thread.is_alive():
            self._labels.__exit__()

    def get(self, intent_id: str, sealed_at: float = 0.0) -> IntentLabel | None:
        """Only an intent `sealed_at` a moment ago, in seconds since 1970, waits for the labeller."""
        if self._has_failed or self._thread.is_alive():
            return None
        wait = min(max(sealed_at + _LABELLER_SECONDS - time.time(), 0), _LABELLER_SECONDS)
        found: list[IntentLabel | None] = []
        self._thread = threading.Thread(target=lambda: found.append(self._look_up(intent_id, wait)), daemon=True)
        self._thread.start()
        self._thread.join(wait + _READING_SECONDS)
        return found[0] if found else None

    def _look_up(self, intent_id: str, wait: float) -> IntentLabel | None:
        try:
            return self._labels.get(intent_id, wait)
        except (BrokerError, StorageError) as error:
            self._has_failed = True
            _log.warning("going on without labels: %s", error)
            return None
