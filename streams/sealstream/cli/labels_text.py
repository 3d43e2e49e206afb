"""Label records, as a person reads them."""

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
from sealstream.prose import shortened

_TEXT_CHARACTERS = 72


def line_of(record: LabelRecord) -> str:
    return printable(f"{record.time[:19].replace('T', ' ')}  {record.id[:12]}  {type_of(record):19}  {_gist(record)}")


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
    return shortened(" ".join(text.split()), _TEXT_CHARACTERS)
