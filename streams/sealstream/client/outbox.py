"""Publishes logs, once or as they grow, and keeps their records in the spool while the destination is away.

Where a run stands cannot be looked up then. So the spool keeps a log's steps as they were read, and they are fitted
onto their runs when they are sent.
"""

import contextlib
import itertools
import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from sealstream.client.batch import Refusal
from sealstream.client.gateway_sender import Gateway, GatewaySender
from sealstream.client.producer import BatchProducer, Producer
from sealstream.client.publishing import NOT_INPUT, STEPS_A_BATCH, Published, Publisher
from sealstream.client.receipts import ReceiptFile, Receipts, last_receipts
from sealstream.client.senders import LONGEST_RETRY_SECONDS, Destination, send_signed, waiting_note
from sealstream.client.spool import DEFAULT_BYTES, Item, Spool, SpoolFull
from sealstream.client.standing import Standings, fingerprint
from sealstream.client.standing_index import StandingIndex
from sealstream.errors import BrokerError
from sealstream.model.atom import Atom, UnsignedAtom
from sealstream.model.entry import Entry, Message, ToolCall
from sealstream.model.ids import RunId
from sealstream.transcripts.events import DEFAULT_PRINCIPAL
from sealstream.transcripts.follow import Follower
from sealstream.transcripts.located import Located, Problem, Report, raise_errors, run_of
from sealstream.transcripts.policy.rules import CapturePolicy
from sealstream.trust.keyring import AtomKeys, default_keys

_SHORTEST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 3.0

_log = logging.getLogger(__name__)


class Outbox:
    """Call `connect`, then `publish`. While `failure` is set, records go to the spool."""

    def __init__(
        self,
        destination: Destination,
        keys: AtomKeys | None = None,
        *,
        principal: str | None = None,
        only_new: bool = False,
        report: Report = raise_errors,
        spool_bytes: int = DEFAULT_BYTES,
    ) -> None:
        self.spool = Spool(destination, spool_bytes)
        self.failure: BrokerError | None = None
        self._destination = destination
        self._keys = keys or default_keys()
        self._signer = fingerprint(*(key.public_key for key in self._keys))
        self._principal = principal
        self._only_new = only_new
        self._report = report
        self._opened = contextlib.ExitStack()
        self._publisher: Publisher | None = None
        self._last_receipts: ReceiptFile | None = None
        self._spooled_runs: set[RunId] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._disconnect()
        self.spool.close()

    def connect(self) -> Published:
        """Try to reach the destination, and send what waits in the spool. Return what was sent."""
        self._disconnect()
        self.failure, published = None, Published()
        with self._going_offline():
            producer = self._opened.enter_context(BatchProducer(self._destination, self._keys))
            standings = self._opened.enter_context(open_standings(producer))
            receipts = self._opened.enter_context(Receipts(producer)) if self._only_new else None

            def new_publisher(principal: str | None) -> Publisher:
                return Publisher(producer, standings, receipts, self._report, principal=principal)

            if self.spool.count():
                with self.spool.sending():
                    self._send_signed(producer, published)
                    self._send_steps(new_publisher, published)
            self._publisher = new_publisher(self._principal)
            self._spooled_runs.clear()
        return published

    def publish(self, records: Iterable[Located], progress: Callable[[Published], None] = lambda _: None) -> Published:
        """Return once each record is acknowledged or in the spool. Raise `SpoolFull` if it can be neither."""
        published, steps = Published(), _steps(records)
        while batch := list(itertools.islice(steps, STEPS_A_BATCH)):
            if self._publisher:
                with self._going_offline():
                    published += self._publisher.publish(itertools.chain.from_iterable(batch))
            if not self._publisher:
                self._keep(batch)
            progress(published)
        return published

    def _send_signed(self, producer: Producer, published: Published) -> None:
        refusals: list[Refusal] = []
        try:
            published.signed += send_signed(self.spool, producer.sender, self._keys.principal, refusals) - len(refusals)
        finally:
            for refusal in refusals:
                self._report(Problem(str(self.spool.path), f"{refusal.reason}: {refusal.message}"))

    def _send_steps(self, new_publisher: Callable[[str | None], Publisher], published: Published) -> None:
        """A run whose numbers jump was read again after a change. A new publisher compares that reading afresh."""
        publisher, next_seqs = new_publisher(None), dict[RunId, int]()
        for page in self.spool.pages(self._signer):
            piece: dict[int, Item] = {}
            for number, item in page.items():
                if item.principal != publisher.principal:
                    published += self._send_piece(publisher, piece)
                    publisher, next_seqs, piece = new_publisher(item.principal), {}, {}
                if isinstance(entry := item.entry, Message | ToolCall) and entry.seq is not None and entry.details:
                    if next_seqs.get(entry.run, entry.seq) != entry.seq:
                        published += self._send_piece(publisher, piece)
                        publisher, next_seqs, piece = new_publisher(item.principal), {}, {}
                    next_seqs[entry.run] = entry.seq + 1
                piece[number] = item
            published += self._send_piece(publisher, piece)

    def _send_piece(self, publisher: Publisher, piece: dict[int, Item]) -> Published:
        place = str(self.spool.path)
        published = publisher.publish(Located(record, place) for item in piece.values() for record in item.records)
        self.spool.remove(number for number, item in piece.items() if run_of(item.records[-1]) not in publisher.raced)
        return published

    def _keep(self, steps: Iterable[list[Located]]) -> None:
        """Leave out the start of a run for as long as it has receipts. The rest is kept whole, so it has no holes."""
        if self._only_new and not self._last_receipts:
            self._last_receipts = last_receipts(self._destination, self._keys)
        items = []
        for *atoms, (record, place) in steps:
            unsigned = tuple(atom for atom, _ in atoms if isinstance(atom, UnsignedAtom))
            if not isinstance(record, Atom | Entry):
                self._report(Problem(place, NOT_INPUT))
                continue
            item = Item(atom=record) if isinstance(record, Atom) else Item(unsigned=unsigned, entry=record)
            receipts = None if run_of(record) in self._spooled_runs else self._last_receipts
            if not receipts or not all(map(receipts.has, item.records)):
                self._spooled_runs.add(run_of(record))
                items.append(replace(item, principal=self._principal))
        if items:
            self.spool.add(self._signer, items)

    @contextlib.contextmanager
    def _going_offline(self) -> Iterator[None]:
        try:
            yield
        except BrokerError as error:
            self.failure = error
            self._disconnect()

    def _disconnect(self) -> None:
        self._publisher = None
        if self._last_receipts:
            self._last_receipts.close()
            self._last_receipts = None
        with contextlib.suppress(BrokerError):  # `publish` has flushed, or has kept what failed
            self._opened.close()


def open_standings(producer: Producer) -> contextlib.AbstractContextManager[Standings]:
    if not isinstance(producer.connection, Gateway):
        own_writes = producer.own_writes if isinstance(producer, BatchProducer) else None
        return StandingIndex(producer.connection, producer.topic_ids, own_writes)
    sender = producer.sender
    return contextlib.nullcontext(
        sender if isinstance(sender, GatewaySender) else GatewaySender(producer.connection, 60)
    )


def _steps(records: Iterable[Located]) -> Iterator[list[Located]]:
    """Each record, with the unsigned atoms that a reader gave just before it."""
    step = []
    for located in records:
        step.append(located)
        if not isinstance(located.record, UnsignedAtom):
            yield step
            step = []


def follow(
    destination: Destination,
    paths: Iterable[str | Path],
    stop: threading.Event,
    *,
    keys: AtomKeys | None = None,
    principal: str = DEFAULT_PRINCIPAL,
    mask: bool | CapturePolicy = True,
    report: Report = raise_errors,
    progress: Callable[[Published], None] = lambda _: None,
    spool_bytes: int = DEFAULT_BYTES,
) -> None:
    """Return once `stop` is set and all that was read is acknowledged. Raise `BrokerError` if some still waits."""

    def new_follower() -> Follower:
        return Follower(paths, principal=principal, mask=mask, report=report)

    follower: Follower | None = new_follower()
    retry, retry_at = 1.0, 0.0
    with Outbox(
        destination, keys, principal=principal, only_new=True, report=report, spool_bytes=spool_bytes
    ) as outbox:
        while not stop.is_set():
            started, published = time.thread_time(), Published()
            is_connecting = time.monotonic() >= retry_at and (not retry_at or outbox.failure is not None)
            if is_connecting:
                published += outbox.connect()
            was_online = not outbox.failure
            if was_online:
                follower = follower or new_follower()
            try:
                if follower:
                    published += outbox.publish(itertools.takewhile(lambda _: not stop.is_set(), follower.poll()))
            except SpoolFull as error:
                _log.warning("%s. The logs will be read again once records can be sent", error)
                follower = None
            if published.runs or published.signed:
                progress(published)
            if not outbox.failure:
                retry, retry_at = 1.0, time.monotonic()
            elif is_connecting or was_online:
                waiting = f"; {waiting_note(outbox.spool)}" if follower and outbox.spool.count() else ""
                _log.warning("%s%s; trying again in %g s", outbox.failure, waiting, retry)
                retry, retry_at = min(2 * retry, LONGEST_RETRY_SECONDS), time.monotonic() + retry
            # Looking over a large folder should take a small share of a core.
            pause = 20 * (time.thread_time() - started)
            stop.wait(min(max(pause, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS))
        if outbox.failure and (not follower or outbox.spool.count()):
            raise BrokerError(f"{outbox.failure}; {waiting_note(outbox.spool)}")
