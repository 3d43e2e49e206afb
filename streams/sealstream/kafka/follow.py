"""Publishes live logs until told to stop, and rides out the loss of the broker."""

import itertools
import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from sealstream.errors import BrokerError
from sealstream.kafka.connection import Connection
from sealstream.kafka.producer import Producer
from sealstream.kafka.publishing import Published, publish_records
from sealstream.kafka.receipts import Receipts
from sealstream.transcripts.events import DEFAULT_PRINCIPAL
from sealstream.transcripts.follow import Follower
from sealstream.transcripts.located import Report, raise_errors
from sealstream.trust.keyring import AtomKeys

_SHORTEST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 3.0
_LONGEST_RETRY_SECONDS = 60.0

_log = logging.getLogger(__name__)


def follow(
    connection: Connection,
    paths: Sequence[str | Path],
    stop: threading.Event,
    *,
    keys: AtomKeys | None = None,
    principal: str = DEFAULT_PRINCIPAL,
    mask: bool = True,
    report: Report = raise_errors,
    progress: Callable[[Published], None] = lambda _: None,
) -> None:
    """Return once `stop` is set and all that was read is acknowledged. A broker that is away at the start raises.

    After a failed delivery everything starts afresh, and the receipts say what is still to send.
    """
    has_connected, retry = False, 1.0
    while True:
        follower = Follower(paths, principal=principal, mask=mask, report=report)
        try:
            with Producer(connection, keys) as producer, Receipts(producer) as receipts:
                has_connected = True
                for published in _rounds(follower, producer, receipts, stop, report):
                    retry = 1.0
                    if published.runs:
                        progress(published)
                return
        except BrokerError as error:
            if not has_connected:
                raise
            _log.warning("%s; trying again in %g s", error, retry)
            if stop.wait(retry):
                raise
            retry = min(2 * retry, _LONGEST_RETRY_SECONDS)


def _rounds(
    follower: Follower, producer: Producer, receipts: Receipts, stop: threading.Event, report: Report
) -> Iterator[Published]:
    while not stop.is_set():
        started = time.thread_time()
        records = itertools.takewhile(lambda _: not stop.is_set(), follower.poll())
        yield publish_records(producer, records, receipts=receipts, report=report)
        # Looking over a large folder should take a small share of a core.
        pause = 20 * (time.thread_time() - started)
        stop.wait(min(max(pause, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS))
