"""Reads the audit trail: the records of the `labels` topic or of the local store."""

from datetime import datetime

from sealstream.errors import NotFound
from sealstream.labels.index.database import Index
from sealstream.labels.index.query import Page, Where, paging, whole_id
from sealstream.labels.records import (
    BoundaryMark,
    Correction,
    IntentLabel,
    LabelRecord,
    RequestLabel,
    decode_label_record,
    intent_label_id,
)
from sealstream.model.ids import RunId


def find_records(
    index: Index,
    *,
    type: str = "",
    taxonomy: str = "",
    run: RunId | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    limit: int = 50,
    offset: int = 0,
) -> Page[LabelRecord]:
    """Records as they were written, newest first."""
    where = Where()
    if type:
        where.add("type = ?", type)
    if taxonomy:
        where.add("taxonomy = ?", taxonomy)
    if run:
        where.add("run = (SELECT run FROM runs WHERE transcript_ref = ? AND agent_run_id = ?)", *run)
    where.between(since, until)
    with index.snapshot():
        records = _records(index, f"{where} ORDER BY at DESC, rowid DESC {paging(limit, offset)}", *where.values)
        return Page(records, index.value(f"SELECT count(*) FROM records {where}", *where.values))


def get_label(index: Index, id_prefix: str) -> IntentLabel | RequestLabel:
    """A label as it was written, by its own id or by its intent's."""
    found = whole_id(
        index, id_prefix, "label or intent", "SELECT id FROM records WHERE label_id = id", "SELECT id FROM sealed"
    )
    if label := label_of(index, found) or label_of(index, intent_label_id(found)):
        return label
    raise NotFound(f"intent {found} has no label yet; is a worker running the labeller stage?")


def label_of(index: Index, label_id: str) -> IntentLabel | RequestLabel | None:
    records = _records(index, "WHERE id = ?", label_id)
    return next((each for each in records if isinstance(each, IntentLabel | RequestLabel)), None)


def corrections_of(index: Index, label_id: str) -> list[Correction]:
    records = _records(index, "WHERE label_id = ? AND id != label_id ORDER BY at", label_id)
    return [each for each in records if isinstance(each, Correction)]


def marks_of(index: Index, run: RunId) -> list[BoundaryMark]:
    """The latest mark on each of a run's gaps, in the run's order."""
    records = find_records(index, type="boundary_mark", run=run, limit=2**62).items
    marks = {each.after_event_index: each for each in reversed(records) if isinstance(each, BoundaryMark)}
    return [marks[after] for after in sorted(marks)]


def marked_runs(index: Index) -> list[RunId]:
    marked = "SELECT run FROM records WHERE type = 'boundary_mark'"
    rows = index.rows(f"SELECT transcript_ref, agent_run_id FROM runs WHERE run IN ({marked}) ORDER BY 1, 2")
    return [RunId(*row) for row in rows]


def _records(index: Index, clauses: str, *values: object) -> list[LabelRecord]:
    rows = index.rows(f"SELECT record FROM records {clauses}", *values)
    return [decode_label_record(record.encode(), "the index") for (record,) in rows]
