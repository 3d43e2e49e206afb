"""Finds the logs under some paths, and makes labelled intents of them as `cluster` would."""

import stat
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Self

from msgspec import Struct

from sealstream.classifiers.choice import DEFAULT_BUDGET, ClassifierSettings
from sealstream.clustering.offline import Record
from sealstream.clustering.outcomes import Sealed
from sealstream.errors import InvalidRecord
from sealstream.labels.outcome_labeller import OutcomeLabeller
from sealstream.labels.records import Correction, LabelRecord
from sealstream.labels.settings import LabelSettings
from sealstream.model.atom import Atom, UnsignedAtom
from sealstream.model.ids import RunId
from sealstream.model.intent import SealedIntent
from sealstream.model.journal import FoldSettings
from sealstream.operations.offline import cluster_files
from sealstream.transcripts.events import DEFAULT_PRINCIPAL
from sealstream.transcripts.located import Located, Problem, Report
from sealstream.transcripts.records import read_records
from sealstream.transcripts.sources import files_under, logs_among, name_of

_ERRORS_KEPT = 20


class Recipe(Struct, frozen=True, kw_only=True):
    """How files become intents. With `labelling`, the requests in them are labelled too."""

    fold: FoldSettings = FoldSettings(budget=DEFAULT_BUDGET)
    classifier: ClassifierSettings = ClassifierSettings()
    principal: str = DEFAULT_PRINCIPAL
    mask: bool = True
    labelling: LabelSettings | None = None


class Log(Struct, frozen=True):
    """`stamp` changes when its files do. One that was only found in a folder may turn out to be no log at all."""

    files: list[Path]
    stamp: list[int]
    was_named: bool

    @property
    def name(self) -> str:
        return str(self.files[0])

    def holds(self, problem: Problem) -> bool:
        return problem.place.startswith(name_of(self.files))


def find_logs(paths: Iterable[Path], report: Report) -> Iterator[Log]:
    named: list[Path] = []
    for path in paths:
        if path.is_dir():
            yield from _stamped(files_under(path, report), False, report)
        else:
            named.append(path)
    yield from _stamped(named, True, report)


class Findings(Struct):
    """What some logs gave when read together. `errors` kept some of their records out."""

    runs: set[RunId] = set()
    intents: list[SealedIntent] = []
    labels: list[LabelRecord] = []
    errors: list[Problem] = []

    def note(self, problem: Problem) -> None:
        if problem.is_error and len(self.errors) < _ERRORS_KEPT:
            self.errors.append(problem)


class LogReader:
    def __init__(self, recipe: Recipe, corrections: Sequence[Correction]) -> None:
        self._recipe = recipe
        self._classifier = recipe.classifier.load()
        self._labeller = OutcomeLabeller(recipe.labelling or LabelSettings())
        self._labeller.learn(corrections)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._labeller.close()

    def read(self, logs: Sequence[Log]) -> Findings:
        recipe, found = self._recipe, Findings()
        files = [file for log in logs for file in log.files]
        records = read_records(files, principal=recipe.principal, mask=recipe.mask, report=found.note)
        already_sealed: list[Sealed] = []
        unsealed = _sorted_out(records, found, already_sealed)
        outcomes = cluster_files(unsealed, recipe.fold, self._classifier, keep_log=True, report=found.note)
        # Those already sealed come last, since a label made with the log is the better one, and the first stands.
        for outcome in chain(outcomes, already_sealed):
            if isinstance(outcome, Sealed):
                found.intents.append(outcome.intent)
            if isinstance(outcome, Sealed) or recipe.labelling:
                found.labels += [job(found.labels.append) for job in self._labeller.jobs(outcome)]
        return found if found.runs or any(log.was_named for log in logs) else Findings()


def _sorted_out(records: Iterable[Located], found: Findings, already_sealed: list[Sealed]) -> Iterator[Located]:
    """The records that the fold takes. Every record's run is noted, and sealed intents are set aside."""
    for record, place in records:
        if isinstance(record, Record):
            found.runs.add(record.provenance.run if isinstance(record, Atom | UnsignedAtom) else record.run)
            yield Located(record, place)
        elif isinstance(record, SealedIntent):
            found.runs.add(record.run)
            try:
                record.verify()
                already_sealed.append(Sealed(record))
            except InvalidRecord as error:
                found.note(Problem(place, str(error)))


def _stamped(files: Iterable[Path], were_named: bool, report: Report) -> Iterator[Log]:
    for log in logs_among(files):
        try:
            states = [file.stat() for file in log]
        except OSError as error:
            report(Problem(str(error.filename), str(error.strerror), is_error=were_named))
            continue
        if stat.S_ISREG(states[0].st_mode):
            yield Log(log, [sum(each.st_size for each in states), max(each.st_ctime_ns for each in states)], were_named)
        else:
            report(Problem(str(log[0]), "the index needs ordinary files, which it can read again"))
