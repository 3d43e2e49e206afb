"""Finds an intent by the start of its id, on the topics or in files, and makes its diff."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING

from sealstream.clustering.dispute import Classifier
from sealstream.clustering.offline import OfflineFold
from sealstream.clustering.outcomes import Sealed
from sealstream.errors import InvalidRecord, NotFound, SettingsError
from sealstream.kafka.connection import Connection
from sealstream.labels.intent import label_intent
from sealstream.labels.records import IntentLabel
from sealstream.model.atom import Atom, UnsignedAtom
from sealstream.model.codec import decode_intent
from sealstream.model.entry import ToolCall
from sealstream.model.ids import RunId
from sealstream.model.intent import Intent, SealedIntent
from sealstream.model.journal import FoldSettings
from sealstream.operations.diff import IntentDiff, diff_of
from sealstream.transcripts.atom_paths import AtomPaths
from sealstream.transcripts.located import Located, Problem, Record, Report, raise_errors
from sealstream.trust.dsse import Envelope

if TYPE_CHECKING:
    from sealstream.kafka.reading import Reader

_is_prefix = re.compile("[0-9a-fA-F]{4,64}").fullmatch
_MOST_NAMED = 5


def diff_from_topics(connection: Connection, prefix: str) -> tuple[IntentDiff, IntentLabel | None]:
    from sealstream.kafka.atoms import fetch_atoms
    from sealstream.kafka.reading import Reader
    from sealstream.kafka.timely_labels import TimelyLabels

    with Reader(connection) as reader, TimelyLabels(connection) as labels:
        intent = find_intent(reader, prefix)
        return diff_of(intent, *fetch_atoms(reader, intent)), labels.get(intent.id)


def find_intent(reader: "Reader", prefix: str) -> SealedIntent:
    """The one published intent whose id starts so. A record that fails its check is never the answer."""
    from sealstream.kafka.delivery import FailedCheck, check

    prefix = _checked(prefix)
    found: dict[str, SealedIntent] = {}
    doubt = ""
    mention = f'"{prefix}'.encode()
    for record in reader.read_all("intents"):
        if mention in (record.value or b""):
            checked = check(record)
            if isinstance(checked, FailedCheck):
                doubt = f"; a record that mentions it fails its check, at {checked}"
            elif checked.intent.id.startswith(prefix):
                found.setdefault(checked.intent.id, checked.intent)
    return found[_only(found, prefix, f"has been published{doubt}")]


def diff_from_records(
    records: Iterable[Located],
    prefix: str,
    settings: FoldSettings,
    classifier: Classifier | None = None,
    report: Report = raise_errors,
) -> tuple[IntentDiff, IntentLabel | None]:
    """The intent may be one of the records, or be among those that they fold to under these settings."""
    prefix, contents = _checked(prefix), _Contents(OfflineFold(settings, classifier, keep_log=True))
    found: dict[str, Sealed] = {}
    for sealed in contents.intents(records, report):
        if sealed.intent.id.startswith(prefix) and (sealed.log or sealed.intent.id not in found):
            found[sealed.intent.id] = sealed
    absence = "is in these files; ids depend on --principal, --mask, --max-gap, --budget and --classifier"
    sealed = found[_only(found, prefix, absence)]
    label = label_intent(sealed.intent, sealed.log) if sealed.log else None
    return diff_of(sealed.intent, contents.atoms, contents.paths[sealed.intent.run]), label


class _Contents:
    """Folds records, and keeps the atoms that check out."""

    def __init__(self, fold: OfflineFold) -> None:
        self.atoms: dict[str, Atom | UnsignedAtom] = {}
        self.paths: dict[RunId, AtomPaths] = defaultdict(AtomPaths)
        self._fold = fold

    def intents(self, records: Iterable[Located], report: Report) -> Iterator[Sealed]:
        for record, place in records:
            try:
                yield from self._add(record)
            except InvalidRecord as error:
                report(Problem(place, str(error)))
        yield from (outcome for outcome in self._fold.finish() if isinstance(outcome, Sealed))

    def _add(self, record: Record) -> Iterator[Sealed]:
        if isinstance(record, Envelope):
            record.verify()
            record = decode_intent(record.body)
        if isinstance(record, Intent):
            record.verify()
            if isinstance(record, SealedIntent):
                yield Sealed(record)
            return
        yield from (outcome for outcome in self._fold.add(record) if isinstance(outcome, Sealed))
        if isinstance(record, Atom | UnsignedAtom):
            self.atoms[record.id] = record
        elif isinstance(record, ToolCall):
            self.paths[record.run].add(record)


def _checked(prefix: str) -> str:
    if not _is_prefix(prefix):
        raise SettingsError(f"give the first 4 to 64 hex digits of an intent's id, not {prefix[:80]!r}")
    return prefix.lower()


def _only(ids: Collection[str], prefix: str, absence: str) -> str:
    if not ids:
        raise NotFound(f"no intent whose id starts with {prefix} {absence}")
    if len(ids) > 1:
        named = ", ".join(each[: len(prefix) + 8] for each in sorted(ids)[:_MOST_NAMED])
        raise NotFound(f"{len(ids):,} intents start with {prefix}, such as {named}; give more digits")
    return next(iter(ids))
