"""Notices a topic that is deleted, made anew or given partitions while a worker runs, and new rights to summaries.

The processes' client library fetches by name, and knows nothing of topic ids. So a process is told the ids at its
start, and is ended when they change. What it commits until then bears the old id, and so is read again.
"""

import logging
import threading
import time

from sealstream.errors import SealstreamError
from sealstream.kafka.clients import open_admin
from sealstream.kafka.connection import Connection
from sealstream.kafka.identity import Shapes, read_shapes
from sealstream.kafka.topics import check_topics

_LOOK_SECONDS = 1
_CHECK_AGAIN_SECONDS = 5

_log = logging.getLogger(__name__)


class TopicWatch:
    """`shapes` is None from a change until the topics have passed their check. The first check raises if it fails."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        with open_admin(connection) as admin:
            self._seen = read_shapes(admin, connection)
        check_topics(connection)
        self.shapes: Shapes | None = self._seen
        self.danger = ""
        self._checked_at = 0.0
        self._journal_partitions = self._seen.partitions.get("journal")

    @property
    def is_hopeless(self) -> bool:
        """Waiting cannot mend a journal that was deleted or given partitions."""
        return bool(self.danger) and self._seen.partitions.get("journal") != self._journal_partitions

    def run(self, stop: threading.Event) -> None:
        while not stop.wait(_LOOK_SECONDS):
            try:
                with open_admin(self._connection, request_timeout_ms=5_000) as admin:
                    while not stop.wait(_LOOK_SECONDS):
                        self._note(read_shapes(admin, self._connection))
            except Exception as error:  # the processes report an outage, and the watch must outlast any
                _log.debug("could not look at the topics: %r", error)

    def _note(self, shapes: Shapes) -> None:
        if shapes == self._seen and (self.shapes or time.monotonic() - self._checked_at < _CHECK_AGAIN_SECONDS):
            return
        self.shapes, self._seen, self._checked_at = None, shapes, time.monotonic()
        try:
            check_topics(self._connection)
        except SealstreamError as error:
            if str(error) != self.danger:
                _log.error("the worker waits until its topics are safe: %s", error)
            self.danger = str(error)
        else:
            self.shapes, self.danger = shapes, ""
