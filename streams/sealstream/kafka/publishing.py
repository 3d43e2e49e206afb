"""Publishes the records that were read from files."""

from collections.abc import Callable, Iterable

from msgspec import Struct

from sealstream.errors import InvalidRecord
from sealstream.kafka.producer import Input, Producer
from sealstream.kafka.receipts import Receipts
from sealstream.model.atom import Atom, UnsignedAtom
from sealstream.model.ids import RunId
from sealstream.prose import counted
from sealstream.transcripts.located import Located, Problem, Report, raise_errors, run_of

_RECORDS_A_STEP = 200
_STEPS_A_FLUSH = 50


class Published(Struct):
    """What has been sent so far. `known` counts the records that were left out for having a receipt."""

    atoms: int = 0
    entries: int = 0
    known: int = 0
    runs: set[RunId] = set()

    def add(self, record: Input) -> None:
        if isinstance(record, Atom | UnsignedAtom):
            self.atoms += 1
        else:
            self.entries += 1
        self.runs.add(run_of(record))

    def __str__(self) -> str:
        sent = f"{counted(self.atoms, 'atom')} and {counted(self.entries, 'entry', 'entries')}"
        known = f" ({self.known:,} sent before)" if self.known else ""
        return f"{sent} of {counted(len(self.runs), 'run')}{known}"


def publish_records(
    producer: Producer,
    records: Iterable[Located],
    *,
    receipts: Receipts | None = None,
    report: Report = raise_errors,
    progress: Callable[[Published], None] = lambda _: None,
) -> Published:
    """Send what `read_records` gives, and return once the broker has it all."""
    published, misplaced = Published(), set[str]()
    flush = receipts.flush if receipts else producer.flush
    for number, (record, place) in enumerate(records, 1):
        if isinstance(record, Input):
            try:
                _send(record, producer, receipts, published)
            except InvalidRecord as error:
                report(Problem(place, str(error)))
        elif (file := place.rpartition(":")[0]) not in misplaced:
            misplaced.add(file)
            report(Problem(place, "only atoms and log entries can be published, not observations or intents"))
        if number % _RECORDS_A_STEP == 0:
            progress(published)
        if receipts and number % (_RECORDS_A_STEP * _STEPS_A_FLUSH) == 0:
            flush()
    flush()
    return published


def _send(record: Input, producer: Producer, receipts: Receipts | None, published: Published) -> None:
    if not receipts:
        producer.send(record)
    elif not receipts.send_if_new(record):
        published.known += 1
        return
    published.add(record)
    # A forgery still goes, so that `rejected` keeps the evidence, but whoever sent it is told now.
    if isinstance(record, Atom):
        record.verify()
