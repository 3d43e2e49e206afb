"""Sends the records that were read from files, so that each run goes on from where it stands."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from sealstream.client.batch import Refused
from sealstream.client.continuing import Continuation, Step
from sealstream.client.producer import BatchProducer, Encoder, Input
from sealstream.client.receipts import Receipts
from sealstream.client.standing import Copy, Mark, Standing, Standings
from sealstream.errors import InvalidRecord
from sealstream.model.atom import Atom, UnsignedAtom
from sealstream.model.entry import Message, RunEnd, ToolCall
from sealstream.model.ids import RunId
from sealstream.text.prose import counted
from sealstream.transcripts.events import DEFAULT_PRINCIPAL
from sealstream.transcripts.located import Located, Problem, Record, Report, raise_errors, run_of

# Each batch costs a dozen requests. A look-up may ask about the runs of two, and a gateway takes 10,000 questions.
STEPS_A_BATCH = 4_800
NOT_INPUT = "only atoms and log entries can be published, not observations or intents"

_UNCHECKED = (
    "what is already published could not be checked. If another release or principal published part of a run, "
    "the worker may refuse the rest; `sealstream rejected` shows that"
)


class Published(Struct):
    """What has been sent so far. `known` counts the records that were left out as published before.

    `signed` counts those that the SDK had left in the spool.
    """

    atoms: int = 0
    entries: int = 0
    known: int = 0
    runs: set[RunId] = set()
    signed: int = 0

    def __iadd__(self, other: "Published") -> Self:
        self.atoms += other.atoms
        self.entries += other.entries
        self.known += other.known
        self.signed += other.signed
        self.runs |= other.runs
        return self

    def add(self, record: Input, run: RunId) -> None:
        if isinstance(record, Atom | UnsignedAtom):
            self.atoms += 1
        else:
            self.entries += 1
        self.runs.add(run)

    def __str__(self) -> str:
        sent = f"{counted(self.atoms, 'atom')} and {counted(self.entries, 'entry', 'entries')}"
        known = f" ({self.known:,} sent before)" if self.known else ""
        signed = f", and {counted(self.signed, 'record')} that the SDK had left" if self.signed else ""
        return f"{sent} of {counted(len(self.runs), 'run')}{known}{signed}"


class Publisher:
    """Sends what `read_records` or a `Follower` gives. With `standings`, each run goes on from where it stands.

    `are_turns` says that the records are numbered from 0 although their runs may have earlier turns. Entries are
    signed for the `principal`, except in a run that may be another's, whose atoms an owner would shut out.
    """

    def __init__(
        self,
        producer: Encoder,
        standings: Standings | None = None,
        receipts: Receipts | None = None,
        report: Report = raise_errors,
        *,
        are_turns: bool = False,
        principal: str | None = None,
    ) -> None:
        self.principal = principal
        self.raced: set[RunId] = set()  # another sender took their numbers, and publishing again mends that
        self._are_turns = are_turns
        self._producer = producer
        self._standings = standings
        self._receipts = receipts
        self._report = report
        self._published = Published()
        self._runs: dict[RunId, Continuation] = {}
        self._unconfirmed: dict[RunId, list[tuple[Mark, str]]] = defaultdict(list)
        self._own_atoms: set[str] = set()
        self._relayed: set[RunId] = set()
        self._foreign: dict[RunId, str] = {}  # runs that others own
        self._erased: set[RunId] = set()
        self._told: set[Hashable] = set()

    def publish(self, records: Iterable[Located], progress: Callable[[Published], None] = lambda _: None) -> Published:
        """Return once the broker has it all, and every entry that lost its `seq` to another has been reported."""
        self._published = Published()
        steps = self._steps(records)
        while batch := list(itertools.islice(steps, STEPS_A_BATCH)):
            copies = self._look_up([step for step, _ in batch if isinstance(step, Step)])
            self._relayed.update(filter(None, (self._relayed_run(step) for step, _ in batch)))
            for step, place in batch:
                self._take(step, place, copies)
            self._flush()
            progress(self._published)
        self._look_up([])
        return self._published

    def _relayed_run(self, step: Step | Record) -> RunId | None:
        """The run that this step shows to be another's. A file of entries does not say whose they are."""
        if isinstance(step, Step) and step.is_imported:
            return None
        if isinstance(step, Atom):
            return step.provenance.run if step.provenance.principal != self.principal else None
        entry = step.entry if isinstance(step, Step) else step
        if self.principal == DEFAULT_PRINCIPAL and isinstance(entry, Message | ToolCall) and not entry.seq:
            return entry.run
        return None

    def _flush(self) -> None:
        try:
            (self._receipts or self._producer).flush()
        except Refused as error:
            for refusal in error.refusals:
                place = refusal.run.transcript_ref if refusal.run else "the gateway"
                problem = Problem(place, f"{refusal.reason}: {refusal.message}")
                self._report_once((refusal.run, refusal.reason), problem)
                if refusal.run:
                    self._unconfirmed.pop(refusal.run, None)

    def _steps(self, records: Iterable[Located]) -> Iterator[tuple[Step | Record, str]]:
        """Join each numbered entry with its unsigned atoms, which a reader gives just before it."""
        atoms: list[UnsignedAtom] = []
        for record, place in records:
            if not self._standings:
                yield record, place
            elif isinstance(record, UnsignedAtom):
                atoms.append(record)
            elif isinstance(record, Message | ToolCall) and record.seq is not None:
                try:
                    yield Step(record, atoms), place
                except InvalidRecord as error:
                    self._report(Problem(place, str(error)))
                atoms = []
            else:
                yield record, place

    def _look_up(self, steps: Iterable[Step]) -> dict[bytes | None, list[Copy]]:
        """Learn where these steps' runs stand, and check what was sent before. Return other runs' copies, by call."""
        by_run: dict[RunId, list[Step]] = {run: [] for run in self._unconfirmed}
        for step in steps:
            by_run.setdefault(step.run, []).append(step)
        copies: dict[bytes | None, list[Copy]] = defaultdict(list)
        if not self._standings or not by_run:
            return copies
        runs = [self._runs.setdefault(run, Continuation(run, is_turn=self._are_turns)) for run in by_run]
        key = self._producer.keys.principal.public_key
        answers = self._standings.look_up(
            [replace(run.question(by_run[run.run]), principal=self.principal, key=key) for run in runs]
        )
        for run, standing in zip(runs, answers, strict=True):
            if standing.owner and standing.owner != self.principal:
                self._foreign[run.run] = standing.owner
            if standing.is_erased:
                self._erased.add(run.run)
                self._unconfirmed.pop(run.run, None)
            self._confirm(run.run, standing)
            run.learn(standing)
            for copy in standing.copies:
                # Among logs that are read together, the reader has already decided what is a copy.
                if self._own_atoms.isdisjoint(edit.atom_id for edit in copy.mark.edits):
                    copies[copy.mark.call].append(copy)
        return copies

    def _confirm(self, run: RunId, standing: Standing) -> None:
        digests = {mark.seq: mark.digest for mark in standing.marks}
        for mark, place in self._unconfirmed.pop(run, ()):
            if mark.seq not in digests:
                cause = standing.unread or "an open transaction hides the newest records, or they were rejected"
                self._report_once(cause, Problem(place, f"{cause}, so {_UNCHECKED}", is_error=False))
            elif digests[mark.seq] != mark.digest:
                self._report_conflict(run, mark, place)
        if standing.unread:
            self._report_once(
                standing.unread, Problem(run.transcript_ref, f"{standing.unread}, so {_UNCHECKED}", False)
            )

    def _take(self, step: Step | Record, place: str, copies: Mapping[bytes | None, list[Copy]]) -> None:
        if isinstance(step, Step):
            self._take_step(step, place, copies.get(step.mark.call, []) if copies else [])
        elif isinstance(step, RunEnd) and step.run in self._runs:
            end = self._runs[step.run].end(step)
            self._send([end] if end else [], place)
        elif isinstance(step, Input):
            self._send([step], place)
        else:
            self._report_once(place.rpartition(":")[0], Problem(place, NOT_INPUT))

    def _take_step(self, step: Step, place: str, copies: list[Copy]) -> None:
        run = self._runs[step.run]
        owed, fitted = run.fit(step, copies)
        if owed or fitted is not step:
            self._published.known += len(step.records) - len(owed) - len(fitted.records if fitted else ())
            self._send(owed, place)
        if not fitted:
            return
        self._own_atoms.update(fitted.atoms)
        if run.conflicts_with(fitted.mark):
            self._report_conflict(run.run, fitted.mark, place)
        if isinstance(self._producer, BatchProducer):
            self._producer.foresee(fitted.entry, fitted.mark)
        if self._send(fitted.records, place) and not run.has_confirmed(fitted.mark.seq):
            self._unconfirmed[run.run].append((fitted.mark, place))

    def _send(self, records: Iterable[Input], place: str) -> bool:
        """Return whether the last record went."""
        has_gone = False
        for record in records:
            has_gone, run = False, run_of(record)
            if run in self._erased:
                self._report_once(run, Problem(place, f"erased: run {run.agent_run_id} was erased, so it is not sent"))
                break
            if owner := self._foreign.get(run):
                problem = f"run {run.agent_run_id} belongs to {owner!r}, so its new records were not sent"
                if not isinstance(record, RunEnd):  # a log that has not grown lacks nothing
                    self._report_once(run, Problem(place, f"not_owner: {problem}; publish it under that principal"))
                break
            principal = None if run in self._relayed else self.principal
            try:
                if not self._receipts:
                    self._producer.send(record, principal=principal)
                elif not self._receipts.send_if_new(record, principal):
                    self._published.known += 1
                    continue
                has_gone = True
                self._published.add(record, run)
                # A forged atom is sent too, so that `rejected` keeps the evidence. This check tells its sender now.
                if isinstance(record, Atom):
                    record.verify()
            except InvalidRecord as error:
                self._report(Problem(place, str(error)))
        return has_gone

    def _report_conflict(self, run: RunId, mark: Mark, place: str) -> None:
        if not self._runs[run].is_verbatim:
            self.raced.add(run)
        advice = "number it after the run's last" if self._runs[run].is_verbatim else "publish the log again"
        message = f"seq_conflict: run {run.agent_run_id} already has a different entry with seq {mark.seq}"
        self._report_once(run, Problem(place, f"{message}, so the worker refuses this and any like it; {advice}"))

    def _report_once(self, subject: Hashable, problem: Problem) -> None:
        if subject not in self._told:
            self._told.add(subject)
            self._report(problem)


def publish_records(producer: Encoder, records: Iterable[Located], *, report: Report = raise_errors) -> Published:
    """Send the records as they are, for runs that are known to be new."""
    return Publisher(producer, report=report).publish(records)
