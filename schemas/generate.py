"""Writes the JSON Schemas and the AsyncAPI document in this folder from the structs: `python schemas/generate.py`."""

import json
from pathlib import Path
from typing import Any

import msgspec

from sealstream.labels.records import LabelRecord, TokenUse, label_headers
from sealstream.model import limits
from sealstream.model.atom import Atom
from sealstream.model.codec import intent_headers
from sealstream.model.entry import Entry
from sealstream.model.erasure import Erasure, erasure_headers
from sealstream.model.intent import Intent, Observation, Seal, SealedIntent, Span
from sealstream.summaries.records import RunEnded, SummaryRecord, summary_headers
from sealstream.trust import dsse

Json = dict[str, Any]

RECORDS: dict[str, Any] = {
    "atom": Atom,
    "entry": Entry,
    "observation": Observation,
    "intent": Intent,
    "sealed-intent": SealedIntent,
    "envelope": dsse.Envelope,
    "label": LabelRecord,
    "summary": SummaryRecord,
    "erasure": Erasure,
}

# What the structs check in code, by field name, because msgspec cannot state it or it has an error of its own.
_U64 = {"maximum": 2**64 - 1}
_CHECKED_IN_CODE: dict[str, Json] = {
    "atoms": {"minItems": 1},
    "confidence": {"minimum": 0, "maximum": 1},
    "offset": _U64,
    "transcript_event_index": _U64,
    "start_event_index": _U64,
    "end_event_index": _U64,
}

_REJECTION_HEADERS = ["reason", "detail", "source-topic", "source-partition", "source-offset"]
_TEXT = {"type": "string"}
_BYTES = {"type": "string", "format": "binary"}
_RUN_KEY = _TEXT | {"description": "The run: transcript_ref, the byte 0x1F, then agent_run_id. Partitioned by murmur2."}


def documents() -> dict[str, str]:
    """The text of each generated file, by its name."""
    files = {f"{name}.schema.json": _json_schema(name, record) for name, record in RECORDS.items()}
    files["asyncapi.json"] = _asyncapi()
    return {name: json.dumps(document, indent=2) + "\n" for name, document in files.items()}


def _schemas(records: list[Any], place: str) -> tuple[tuple[Json, ...], Json]:
    """A schema for each record, and the definitions that they refer to under `place`."""
    roots, definitions = msgspec.json.schema_components(records, ref_template=f"#/{place}/{{name}}")
    for root in roots:
        root.pop("discriminator", None)  # OpenAPI's keyword: strict validators refuse it
    for definition in definitions.values():
        for field, schema in definition["properties"].items():
            schema.update(_CHECKED_IN_CODE.get(field, {}))
    if "Provenance" in definitions:
        definitions["Provenance"]["properties"]["timestamp"]["format"] = "date-time"
    return roots, dict(sorted(definitions.items()))


def _json_schema(name: str, record: Any) -> Json:
    (root,), definitions = _schemas([record], "$defs")
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "$id": f"urn:sealstream:schema:{name}:v1"}
    return head | {"title": f"Sealstream {name.replace('-', ' ')}"} | root | {"$defs": definitions}


def _asyncapi() -> Json:
    records = [Atom, Entry, SealedIntent, LabelRecord, SummaryRecord, Erasure]
    (atom, entry, intent, label, summary, erasure), definitions = _schemas(records, "components/schemas")
    size = f"A record may have {limits.RECORD_BYTES:,} bytes, any key, and Schema Registry's five bytes in front."
    channels = {
        "atoms": _channel(
            "atoms",
            f"Signed edits. {size}",
            atom={"payload": atom},
            binaryAtom={"contentType": "application/octet-stream", "summary": "Harn's binary form.", "payload": _BYTES},
        ),
        "tool-calls": _channel("tool-calls", f"The entries of each run's log. {size}", entry={"payload": entry}),
        "intents": _channel(
            "intents",
            "Each intent, once. Read with isolation.level=read_committed.",
            sealedIntent={"payload": intent, "headers": _intent_headers(), "bindings": {"kafka": {"key": _RUN_KEY}}},
        ),
        "labels": _channel(
            "labels",
            "Labels, corrections and marks. Read committed.",
            label={"payload": label, "headers": _label_headers()},
        ),
        "summaries": _channel(
            "summaries",
            "Each intent with its summary, once, and after a run's intents its end. Read committed.",
            summary={"payload": summary, "headers": _summary_headers(), "bindings": {"kafka": {"key": _RUN_KEY}}},
        ),
        "erasures": _channel(
            "erasures",
            "One for each erased run, keyed by its run_hash. Delete what you hold of that run. Read committed.",
            erasure={"payload": erasure, "headers": _erasure_headers()},
        ),
        "rejected": _channel(
            "rejected",
            "The original bytes of each record that was refused. Read committed.",
            rejection={
                "contentType": "application/octet-stream",
                "payload": _BYTES,
                "headers": _text_headers(_REJECTION_HEADERS, "truncated"),
            },
        ),
    }
    actions = {name: "receive" if name in ("atoms", "tool-calls") else "send" for name in channels}
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "Sealstream",
            "version": "1",
            "description": "The worker's public topics. The topics journal, state and positions are its own.",
        },
        "defaultContentType": "application/json",
        "servers": {
            "kafka": {"host": "{broker}", "protocol": "kafka", "variables": {"broker": {"default": "127.0.0.1:9092"}}}
        },
        "channels": channels,
        "operations": {
            f"{action}-{name}": {"action": action, "channel": {"$ref": f"#/channels/{name}"}}
            for name, action in actions.items()
        },
        "components": {"schemas": definitions},
    }


def _channel(name: str, description: str, **messages: Json) -> Json:
    return {
        "address": f"{{prefix}}.{name}",
        "description": description,
        "parameters": {"prefix": {"default": "sealstream"}},
        "messages": messages,
    }


def _intent_headers() -> Json:
    """The CloudEvents headers, as the worker writes them. One that two unlike intents share is a constant."""
    one, other = (dict(intent_headers(_intent(digit))) for digit in "01")
    headers = {name: _TEXT | ({"const": one[name].decode()} if one[name] == other[name] else {}) for name in one}
    signature = (
        f"With a sealing key: a DSSE envelope of type {dsse.PAYLOAD_TYPE}, less its payload, which is the value."
    )
    return {
        "type": "object",
        "required": list(headers),
        "properties": headers | {dsse.HEADER: _TEXT | {"description": signature}},
    }


def _intent(digit: str) -> SealedIntent:
    seal = Seal("run_end", True, 0, None)
    return SealedIntent(digit * 64, (digit * 64,), digit, Span(digit, 0, 0), 0.75, digit, (), (), (), seal, ())


def _label_headers() -> Json:
    return _text_headers([name for name, _ in label_headers(TokenUse(id="", time="", purpose=""))])


def _erasure_headers() -> Json:
    return _text_headers(
        [name for name, _ in erasure_headers(Erasure(run_hash="", time="", author="", chosen_by="run"))]
    )


def _summary_headers() -> Json:
    end = RunEnded(
        id="",
        transcript_ref="",
        agent_run_id="",
        status="idle",
        number=0,
        intents=0,
        last_intent_id=None,
        complete=True,
    )
    return _text_headers([name for name, _ in summary_headers(end)], dsse.HEADER)


def _text_headers(names: list[str], *optional: str) -> Json:
    return {"type": "object", "required": names, "properties": dict.fromkeys([*names, *optional], _TEXT)}


if __name__ == "__main__":
    for name, text in documents().items():
        Path(__file__).with_name(name).write_text(text, encoding="utf-8", newline="\n")
