"""The labeller's second output: summaries and runs' ends, which are committed with its labels and its position."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from aiokafka import TopicPartition

from sealstream.errors import InvalidRecord
from sealstream.fold.tally import Account, Stopped
from sealstream.labels.intents.label import label_intent
from sealstream.labels.records import IntentLabel, LabelRecord, decode_label_record, intent_label_id
from sealstream.model.atom import Atom, verify_id
from sealstream.model.codec import decode_atom
from sealstream.summaries.making import ATOMS_BYTES, atoms_needed, run_ended, summarise
from sealstream.summaries.records import PAYLOAD_TYPE, SummaryRecord, encode_summary, summary_headers
from sealstream.trust.dsse import sign_header
from sealstream.trust.keys import Key
from sealstream.worker.runtime.clients import place_of
from sealstream.worker.runtime.lane import Lane, Output, hash_of

_FIRST_LOOK_BACK = 256


class Summariser:
    """For one lane. `partitions` is the count of the `summaries` topic."""

    def __init__(self, partitions: int, key: Key | None, lane: Lane) -> None:
        self._partitions = partitions
        self._key = key
        self._lane = lane
        self._labels: dict[str, IntentLabel] = {}  # by intent id, until the intent's summary is made

    async def outputs_for(self, labels: Iterable[LabelRecord], outcomes: Sequence[Account | Stopped]) -> list[Output]:
        self._labels |= {label.intent_id: label for label in labels if isinstance(label, IntentLabel)}
        await self._find_labels(
            {each.intent.id for each in outcomes if isinstance(each, Account)} - self._labels.keys()
        )
        outputs = []
        for group in _in_groups(outcomes):
            atoms = await self._atoms([each for each in group if isinstance(each, Account)])
            outputs += await asyncio.to_thread(self._outputs, group, atoms)
            self._lane.busy_since = time.monotonic()  # slow work is no stall
        return outputs

    def _outputs(self, outcomes: list[Account | Stopped], atoms: dict[str, Atom]) -> list[Output]:
        return [self._output(self._record(outcome, atoms)) for outcome in outcomes]

    def _record(self, outcome: Account | Stopped, atoms: dict[str, Atom]) -> SummaryRecord:
        if isinstance(outcome, Stopped):
            return run_ended(outcome)
        label = self._labels.pop(outcome.intent.id, None)  # None only if the `labels` topic has lost it
        return summarise(outcome, label or label_intent(outcome.intent), atoms)

    def _output(self, record: SummaryRecord) -> Output:
        key, body, headers = record.run.key, encode_summary(record), summary_headers(record)
        if self._key:
            headers.append(sign_header(body, self._key, PAYLOAD_TYPE))
        return Output("summaries", hash_of(key) % self._partitions, key, body, headers)

    async def _atoms(self, accounts: list[Account]) -> dict[str, Atom]:
        """The journal has only excerpts. The intake has checked the signatures, so a right id is proof enough."""
        lane, offsets, atoms = self._lane, defaultdict[int, set[int]](set), {}
        for place in (place for account in accounts for place in atoms_needed(account)):
            offsets[place.partition].add(place.offset)
        for partition in sorted(offsets):
            source = TopicPartition(lane.connection.topic("atoms"), partition)
            for record in (await lane.logs.fetch(source, offsets[partition])).values():
                with suppress(InvalidRecord):
                    verify_id(atom := decode_atom(record.value or b""))
                    atoms[atom.id] = atom
            lane.busy_since = time.monotonic()
        return atoms

    async def _find_labels(self, intent_ids: set[str]) -> None:
        """An earlier owner of the lane published these. They are recent, so look back from the topic's end."""
        lane, keys = self._lane, defaultdict[int, set[bytes]](set)
        for key in (intent_label_id(intent_id).encode() for intent_id in intent_ids):
            keys[lane.partition_for("labels", key)].add(key)
        for partition, wanted in keys.items():
            source = TopicPartition(lane.connection.topic("labels"), partition)
            unread, step = await lane.logs.extent(source), _FIRST_LOOK_BACK
            while unread and wanted:
                async for record in lane.logs.read(source, unread[-step:]):
                    lane.busy_since = time.monotonic()
                    if record.key in wanted:
                        with suppress(InvalidRecord):
                            label = decode_label_record(record.value or b"", place_of(source, record))
                            if isinstance(label, IntentLabel):
                                self._labels[label.intent_id] = label
                                wanted.remove(record.key)
                unread, step = unread[:-step], step * 8


def _in_groups(outcomes: Sequence[Account | Stopped]) -> Iterator[list[Account | Stopped]]:
    """In order, and with no more atoms in a group than should be in memory at once."""
    group: list[Account | Stopped] = []
    size = 0
    for outcome in outcomes:
        group.append(outcome)
        size += sum(place.size for place in atoms_needed(outcome)) if isinstance(outcome, Account) else 0
        if size > ATOMS_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group
