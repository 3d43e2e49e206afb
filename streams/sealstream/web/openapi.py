"""The OpenAPI document, made from the structs that the endpoints decode and encode."""

from importlib.metadata import version
from typing import Any

import msgspec

from sealstream.web.api import ENDPOINTS, MAX_BODY_BYTES, Endpoint, ErrorResponse

_SCHEMA = "#/components/schemas/{name}"
_ERRORS = {
    "400": "`invalid`: the body is not JSON of the right shape, or it names no taxonomy.",
    "401": "`no_token`: the server has a token, and the request lacks it.",
    "403": "`wrong_host` or `wrong_origin`: the request came by another name, or from another site.",
    "408": "`too_slow`: the body did not arrive in time.",
    "413": f"`too_large`: the body is past {MAX_BODY_BYTES:,} bytes, or a field is past its limit.",
    "415": "`wrong_type`: the body is not marked as `application/json`.",
    "503": "`unavailable`: the index cannot be read.",
}


def openapi_document() -> dict[str, Any]:
    types = [ErrorResponse, *(each for endpoint in ENDPOINTS for each in (endpoint.request, endpoint.response))]
    return {
        "openapi": "3.1.0",
        "info": {"title": "Sealstream", "version": version("sealstream")},
        "paths": {f"/v1/{endpoint.name}": {"post": _operation(endpoint)} for endpoint in ENDPOINTS},
        "security": [{}, {"token": []}],
        "components": {
            "schemas": msgspec.json.schema_components(types, ref_template=_SCHEMA)[1],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(endpoint: Endpoint) -> dict[str, Any]:
    errors = {status: {"description": text, **_json(ErrorResponse)} for status, text in _ERRORS.items()}
    return {
        "operationId": endpoint.name,
        "summary": endpoint.summary,
        "requestBody": {"required": True, **_json(endpoint.request)},
        "responses": {"200": {"description": "The answer.", **_json(endpoint.response)}, **errors},
    }


def _json(struct: type) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": {"$ref": _SCHEMA.format(name=struct.__name__)}}}}
