"""Label records and their tallies, as a person reads them."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import astuple

from sealstream.cli.terminal import printable
from sealstream.labels.records import (
    Correction,
    Disagreement,
    IntentLabel,
    LabelRecord,
    RequestLabel,
    TokenUse,
    type_of,
)

_TEXT_CHARACTERS = 72


def line_of(record: LabelRecord) -> str:
    return printable(f"{record.time[:19].replace('T', ' ')}  {record.id[:12]}  {type_of(record):19}  {_gist(record)}")


def table_of(rows: Sequence[Struct]) -> str:
    """Rows of one type under their fields' names, with numbers to the right."""
    cells = [[field.replace("_", " ").upper() for field in rows[0].__struct_fields__]]
    cells += [[_cell(value) for value in astuple(row)] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    sides = ["<" if isinstance(value, str) else ">" for value in astuple(rows[0])]
    lines = (
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True))
        for row in cells
    )
    return "\n".join(map(str.rstrip, lines))


def _gist(record: LabelRecord) -> str:
    match record:
        case RequestLabel():
            return f"{record.taxonomy}: {record.label} {record.confidence:.2f}  {_short(record.text)}"
        case IntentLabel():
            return f"{record.intent_id[:12]}: {record.action_type}, {record.domain}  {record.title}"
        case Correction():
            author = f" by {record.author}" if record.author else ""
            return f"{record.label_id[:12]}: {record.field} {record.was} -> {record.value}{author}"
        case Disagreement():
            return f"{record.taxonomy}: local {record.local_label}, model {record.model_label}  {_short(record.text)}"
        case TokenUse():
            used = f"{record.prompt_tokens:,} tokens in, {record.completion_tokens:,} out, {record.latency_ms:,.0f} ms"
            return f"{record.purpose}: {used}{', failed' if record.failures else ''}"
        case _:
            return f"{record.agent_run_id}: {record.verdict} after event {record.after_event_index}"


def _short(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _TEXT_CHARACTERS else text[: _TEXT_CHARACTERS - 1] + "…"


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.2f}"
    return f"{value:,}" if isinstance(value, int) else printable(str(value))
