"""The history that files hold, with labels and corrections in the local store. Only what has changed is read again."""

from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

from sealstream.classifiers.weights import shipped_weights
from sealstream.labels.index.database import Index
from sealstream.labels.index.intents import files_of_run, runs_of_file
from sealstream.labels.index.writing import add_intent, add_record, forget_run, set_runs_of_file
from sealstream.labels.records import LabelRecord
from sealstream.labels.store import LocalStore
from sealstream.operations.history import History
from sealstream.operations.history_logs import Findings, Log, LogReader, Recipe, find_logs
from sealstream.transcripts.located import Problem, Report, raise_errors

_FILE = "file/"  # before a log's name, in the index's positions
_RECORDS_A_TRANSACTION = 2_000


class FileHistory(History):
    """With no `paths`, it is the local store alone. The index is kept beside the store."""

    def __init__(
        self,
        paths: str | Path | Iterable[str | Path] = (),
        store: LocalStore | None = None,
        recipe: Recipe | None = None,
        *,
        rebuild: bool = False,
        report: Report = raise_errors,
    ) -> None:
        named = [paths] if isinstance(paths, str | Path) else paths
        self._paths = list(dict.fromkeys(Path(path).expanduser().absolute() for path in named))
        self._store = store or LocalStore()
        self._recipe = recipe or Recipe()
        self._report = report
        self._reported: set[Problem] = set()
        self.index = Index(self._store.folder, self._origin(), rebuild=rebuild)

    def update(self) -> bool:
        store_changed = self._read_store()
        logs = {log.name: log for log in find_logs(self._paths, self._report_once)}
        known = self.index.positions(_FILE)
        stale = [log for name, log in logs.items() if name not in known or known[name][0] != log.stamp]
        gone = known.keys() - logs.keys()
        if stale or gone:
            with LogReader(self._recipe, self._store.corrections()) as reader:
                self._read_logs(reader, logs, stale, gone)
            known = self.index.positions(_FILE)
        for _, problems in known.values():  # kept, so that a damaged file fails each command and not only the first
            for problem in problems:
                self._report_once(Problem(*problem))
        return store_changed or bool(stale or gone)

    def _append(self, records: Sequence[LabelRecord]) -> None:
        self._store.append(records)

    def _origin(self) -> str:
        """Other settings or another local model would give other intents, so each has an index of its own."""
        if not self._paths:
            return "the store"
        return f"files {sorted(self._paths)} {self._recipe} {shipped_weights().version()}"

    def _report_once(self, problem: Problem) -> None:
        if problem not in self._reported:
            self._reported.add(problem)
            self._report(problem)

    def _read_store(self) -> bool:
        first_id = next((record.id for record, _ in self._store.read()), None)
        known_id, position = self.index.position("store") or (first_id, 0)
        if changed := known_id != first_id or position > self._store.size():  # it was deleted or replaced
            self.index.clear()
            position = 0
        records = self._store.read(position)
        while batch := list(islice(records, _RECORDS_A_TRANSACTION)):
            changed = True
            with self.index.transaction():
                for record, _ in batch:
                    add_record(self.index, record)
                self.index.set_position("store", (first_id, batch[-1][1]))
        return changed

    def _read_logs(self, reader: LogReader, logs: dict[str, Log], stale: list[Log], gone: set[str]) -> None:
        """Each log is indexed as it is read, so an update that is cut short has not wasted its work.

        Logs that share a run (atoms in one file and entries in another, or a log saved twice) are left until the end,
        and then folded once, together.
        """
        tangled = set(gone)
        for log in stale:
            found = reader.read([log])
            with self.index.transaction():
                set_runs_of_file(self.index, log.name, found.runs | runs_of_file(self.index, log.name))
                if self._neighbours(log.name) <= {log.name}:
                    self._replace({log.name}, [log], found)
                    set_runs_of_file(self.index, log.name, found.runs)
                else:
                    self.index.set_position(_FILE + log.name, (None, []))
                    tangled.add(log.name)
        unvisited = list(tangled)
        while unvisited:
            unvisited += (new := self._neighbours(unvisited.pop()) - tangled)
            tangled |= new
        together = [log for name, log in logs.items() if name in tangled]
        found = reader.read(together)
        with self.index.transaction():
            self._replace(tangled, together, found)
            for name in gone:
                set_runs_of_file(self.index, name, ())
                self.index.forget_position(_FILE + name)

    def _neighbours(self, name: str) -> set[str]:
        return {other for run in runs_of_file(self.index, name) for other in files_of_run(self.index, run)}

    def _replace(self, names: set[str], logs: list[Log], found: Findings) -> None:
        for run in {run for name in names for run in runs_of_file(self.index, name)}:
            forget_run(self.index, run)
        for label in found.labels:
            add_record(self.index, label)
        for intent in found.intents:
            add_intent(self.index, intent)
        for log in logs:
            errors = [(each.place, each.message) for each in found.errors if log.holds(each)]
            self.index.set_position(_FILE + log.name, (log.stamp, errors))
