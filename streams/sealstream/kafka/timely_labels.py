"""Looks up intents' labels for display, without letting a late label or a slow topic hold an intent back."""

import logging
import threading
import time
from typing import Self

from sealstream.errors import BrokerError, StorageError
from sealstream.kafka.connection import Connection
from sealstream.kafka.labels import IntentLabels
from sealstream.labels.records import IntentLabel

_LABELLER_SECONDS = 1.0  # how far behind the sealer the labeller may be
_READING_SECONDS = 2.0

_log = logging.getLogger(__name__)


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
