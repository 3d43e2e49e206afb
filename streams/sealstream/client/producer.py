"""Signs and encodes atoms and log entries. Where they go from there is up to a `Sender`."""

import contextlib
import threading
from collections import OrderedDict
from typing import Self

from sealstream.client.batch import Encoded, InputTopic, Sender, signed
from sealstream.client.gateway_sender import Gateway
from sealstream.client.kafka_sender import KafkaSender
from sealstream.client.own_writes import Gist, OwnWrites
from sealstream.client.senders import SpooledSender, open_sender
from sealstream.client.standing import Mark, mark_of
from sealstream.errors import BrokerError, SettingsError, TooLarge, Untrusted
from sealstream.kafka.connection import Connection
from sealstream.model import limits
from sealstream.model.atom import Atom, UnsignedAtom
from sealstream.model.codec import decode_entry, encode_binary, encode_json
from sealstream.model.entry import Entry
from sealstream.model.excerpt import check_size, excerpt_atom, excerpt_entry
from sealstream.model.ids import RunId
from sealstream.trust.entry_signatures import ENTRIES_A_SIGNATURE
from sealstream.trust.keyring import AtomKeys, default_keys

Input = UnsignedAtom | Atom | Entry

_LINGER_SECONDS = 0.02
_RUNS_KEPT = 10_000


class Encoder:
    """A producer on a sender that is already open. With a `principal`, it takes only that principal's atoms.

    Entries wait for a full signature's worth, or for `flush`.
    """

    def __init__(self, sender: Sender, keys: AtomKeys, principal: str | None = None) -> None:
        self.sender = sender
        self.keys = keys
        self.principal = principal
        self._lock = threading.Lock()
        self._closed = False
        self._ready: list[Encoded] = []
        self._unsigned: dict[str, list[Encoded]] = {}  # by principal
        self._signers = OrderedDict[bytes, str]()  # by run

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def topic_ids(self) -> tuple[str, ...]:
        return self.sender.topic_ids

    def send(self, *records: Input, principal: str | None = None) -> None:
        """Queue the records, each kind in order. If one is too large or malformed, raise `InvalidRecord` and send none.

        Entries are signed for the gateway's token, the `principal`, or as their run's last was. Else they go unsigned.
        """
        principal = self.principal or principal
        check_size("principal", principal, limits.NAME_BYTES)
        encoded = [self._encode(record) for record in records]
        with self._lock:
            if self._closed:
                raise BrokerError("the producer is closed")
            self._queue(encoded, principal)
            self._pass_on()

    def flush(self) -> None:
        """Return once the broker has acknowledged everything sent so far, or the spool holds it."""
        with self._lock:
            self._release()
        self.sender.flush()

    def close(self) -> None:
        """Flush, and let go of the connection."""
        with self._lock:
            self._closed = True
            try:
                self._release()
            finally:
                self.sender.close()

    def _queue(self, records: list[Encoded], principal: str | None) -> None:
        for record in records:
            if record.topic != "atoms" and (signer := self._signer_of(record.key, principal)):
                self._unsigned.setdefault(signer, []).append(record)
            else:
                self._ready.append(record)

    def _pass_on(self) -> None:
        """With a spool nothing may wait in memory, where a kill would lose it."""
        self.sender.send(self._take(1 if isinstance(self.sender, SpooledSender) else ENTRIES_A_SIGNATURE))

    def _signer_of(self, run_key: bytes, principal: str | None) -> str | None:
        """A run that was signed stays so, or its owner would shut out the entries that a program adds by hand."""
        earlier = self._signers.pop(run_key, None)
        if signer := principal or earlier:
            self._signers[run_key] = signer
            if len(self._signers) > _RUNS_KEPT:
                self._signers.popitem(last=False)
        return signer

    def _take(self, at_least: int) -> list[Encoded]:
        """What needs no signature here, then the entries of each principal who has this many."""
        ready, self._ready = self._ready, []
        for name in [name for name, entries in self._unsigned.items() if len(entries) >= at_least]:
            ready += signed(self._unsigned.pop(name), name, self.keys.principal)
        return ready

    def _release(self) -> None:
        if records := self._take(1):
            self.sender.send(records)

    def _encode(self, record: Input) -> Encoded:
        """The excerpts check each field's limit, as the intake does."""
        if isinstance(record, UnsignedAtom):
            record = record.sign(*self.keys)
        value = encode_json(record)
        topic: InputTopic
        gist: Gist
        if isinstance(record, Atom):
            gist = excerpt_atom(record)
            if self.principal not in (None, principal := record.provenance.principal):
                raise Untrusted(f"the atom's principal is {principal!r}, but the token is for {self.principal!r}")
            topic, run = "atoms", record.provenance.run
            if len(value) > limits.RECORD_BYTES:
                value = encode_binary(record)  # it has no escapes, and may still fit
        else:
            gist = self._mark(record, decode_entry(value))  # a struct's types are checked only when it is decoded
            topic, run = "tool-calls", record.run
        if len(value) > limits.RECORD_BYTES:
            raise TooLarge(f"the record has {len(value):,} bytes; the limit is {limits.RECORD_BYTES:,}")
        self._note(value, run, gist)
        return Encoded(topic, value, key=run.key)

    def _mark(self, entry: Entry, decoded: Entry) -> Mark | None:
        """Only a producer that keeps what it has encoded needs the mark."""
        excerpt_entry(decoded)
        return None

    def _note(self, value: bytes, run: RunId, gist: Gist) -> None:
        pass


class Producer(Encoder):
    """A connection to the input topics, straight or through a gateway. Any number of threads and runs may share it.

    With `spool`, which is the default for a gateway, records wait on disk while they cannot be delivered. Without it, a
    record that is refused, or not acknowledged within `timeout` seconds, makes every later call raise `BrokerError`.
    Without `keys`, records are signed with the user's own, which are made on first use.
    """

    def __init__(
        self,
        connection: Connection | Gateway,
        keys: AtomKeys | None = None,
        *,
        timeout: float = 60,
        spool: bool | None = None,
    ) -> None:
        if not 1 <= timeout <= 86_400:
            raise SettingsError(f"a producer's timeout is from 1 to 86,400 seconds, not {timeout}")
        self.connection = connection
        keys = keys or default_keys()
        has_spool = isinstance(connection, Gateway) if spool is None else spool
        sender = SpooledSender(connection, keys.principal, timeout) if has_spool else open_sender(connection, timeout)
        super().__init__(sender, keys, connection.principal if isinstance(connection, Gateway) else None)
        self._timer: threading.Timer | None = None

    def _pass_on(self) -> None:
        """Kafka gets records with no `flush`, so entries wait for each other only a moment."""
        super()._pass_on()
        if self._unsigned and not self._timer and isinstance(self.connection, Connection):
            self._timer = threading.Timer(_LINGER_SECONDS, self._release_on_time)
            self._timer.start()

    def _release_on_time(self) -> None:
        with self._lock, contextlib.suppress(BrokerError):  # the sender raises it again at every later call
            self._timer = None
            self._release()


class BatchProducer(Producer):
    """Holds every record until `flush`, so that Kafka gets a few full requests and not one for every few records."""

    def __init__(self, connection: Connection | Gateway, keys: AtomKeys) -> None:
        super().__init__(connection, keys, spool=False)
        self.own_writes = OwnWrites()
        self._foreseen: tuple[Entry, Mark] | None = None

    def foresee(self, entry: Entry, mark: Mark) -> None:
        """Spare the work of marking the entry that is sent next."""
        self._foreseen = entry, mark

    def _mark(self, entry: Entry, decoded: Entry) -> Mark | None:
        return self._foreseen[1] if self._foreseen and self._foreseen[0] is entry else mark_of(excerpt_entry(decoded))

    def _note(self, value: bytes, run: RunId, gist: Gist) -> None:
        if isinstance(self.sender, KafkaSender):
            self.own_writes.expect(value, run, gist)

    def _pass_on(self) -> None:
        pass

    def _release(self) -> None:
        if not isinstance(self.sender, KafkaSender):
            super()._release()
        elif records := self._take(1):
            self.own_writes.confirm(self.sender.write(records))
