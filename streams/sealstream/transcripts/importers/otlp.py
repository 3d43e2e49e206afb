"""Spans as OTLP's JSON encoding writes them."""

import json
from collections.abc import Iterator
from typing import Annotated, Any

from msgspec import Meta, Struct, convert

from sealstream.errors import TooLarge

_MAX_NESTING = 32
_ERROR_CODES = (2, "STATUS_CODE_ERROR")


class _Attribute(Struct):
    key: str
    value: dict[str, Any] = {}


class _Attributed(Struct, kw_only=True, rename="camel"):
    attributes: list[_Attribute] = []

    def attribute(self, *keys: str) -> object:
        """The value of the first of these attributes that is present."""
        found = (attribute.value for key in keys for attribute in self.attributes if attribute.key == key)
        return _plain(next(found, {}), 0)

    def text(self, *keys: str) -> str:
        value = self.attribute(*keys)
        return value if isinstance(value, str) else ""

    def structure(self, key: str) -> object:
        """An attribute that may be structured or, where an exporter cannot do that, JSON text."""
        value = self.attribute(key)
        try:
            return json.loads(value) if isinstance(value, str) else value
        except (ValueError, RecursionError):  # exporters cut long attributes short
            return None


class SpanEvent(_Attributed, kw_only=True):
    name: str = ""


class _Status(Struct):
    code: int | str = 0


class Span(_Attributed, kw_only=True, rename="camel"):
    trace_id: str
    span_id: str
    parent_span_id: str = ""
    flags: int = 0
    start_time_unix_nano: Annotated[int, Meta(ge=0, lt=2**63 - 1)] = 0
    events: list[SpanEvent] = []
    status: _Status | None = None

    @property
    def has_failed(self) -> bool:
        return bool(self.status and self.status.code in _ERROR_CODES) or bool(self.text("error.type"))


class _Scope(Struct):
    spans: list[Span] = []


class _Resource(Struct, rename="camel"):
    scope_spans: list[_Scope] = []


class _Export(Struct, rename="camel"):
    resource_spans: list[_Resource] = []


def spans_in(export: dict[str, Any]) -> Iterator[Span]:
    for resource in convert(export, _Export, strict=False).resource_spans:  # 64-bit numbers are written as text
        for scope in resource.scope_spans:
            yield from scope.spans


def _plain(value: dict[str, Any], depth: int) -> object:
    if depth > _MAX_NESTING:
        raise TooLarge(f"an attribute is nested more than {_MAX_NESTING} deep")
    match value:
        case {"kvlistValue": {"values": pairs}}:
            return {pair.key: _plain(pair.value, depth + 1) for pair in convert(pairs, list[_Attribute])}
        case {"arrayValue": {"values": items}}:
            return [_plain(item, depth + 1) for item in convert(items, list[dict[str, Any]])]
        case {"intValue": number}:
            return convert(number, int, strict=False)
    return next(iter(value.values()), None)
