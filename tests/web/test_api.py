import gzip
import json

import jsonschema
import pytest
from openapi_spec_validator import validate

from sealstream.web.api import MAX_BODY_BYTES
from tests.support.worker import wait_for


@pytest.fixture(scope="module")
def document(view):
    return view.get("/v1/openapi.json").json


def documented(document, path, answer):
    """The answer's JSON, once it is known to fit what the document says of its status."""
    schema = document["paths"][path]["post"]["responses"][str(answer.status)]["content"]["application/json"]["schema"]
    jsonschema.validate(answer.json, schema | {"components": document["components"]})
    return answer.json


def test_the_document_is_valid_openapi(document):
    validate(document)
    assert list(document["paths"]) == ["/v1/label", "/v1/recall"]


@pytest.mark.parametrize("taxonomy", ["assistant", "search", "task", "routing"])
def test_each_taxonomy_answers_as_documented(view, document, taxonomy):
    answer = view.call("/v1/label", {"text": "Fix the crash in the login form", "taxonomy": taxonomy, "keep": False})
    body = documented(document, "/v1/label", answer)
    assert (answer.status, body["id"], body["result"]["taxonomy"]) == (200, None, taxonomy)


def test_a_kept_label_can_be_corrected_and_the_next_answer_has_learned(view):
    request = {"text": "Fix the crash in the invoice export"}
    first = view.call("/v1/label", request).json
    assert first["result"]["label"] == "fix"
    wait_for(lambda: view.submit(f"/labels/{first['id']}", {"field-action_type": "review"}).status == 303)
    second = view.call("/v1/label", request).json["result"]
    assert (second["label"], second["source"]) == ("review", "correction")


def test_a_secret_in_a_request_is_masked_before_it_is_kept(view):
    secret = "ghp_" + "a1b2c3d4e" * 4
    answer = view.call("/v1/label", {"text": f"where is {secret} used", "taxonomy": "search"})
    wait_for(lambda: "where is ghp_****" in view.get("/labels?taxonomy=search").text)
    assert secret[4:] not in answer.text + view.get("/labels?taxonomy=search").text


def test_a_byte_order_mark_changes_no_answer(view):
    body = b'{"text": "Fix the login form", "keep": false}\r\n'
    assert view.call("/v1/label", b"\xef\xbb\xbf" + body).json["result"] == view.call("/v1/label", body).json["result"]


def test_recall_gives_the_best_intent_first_and_no_more_than_the_limit(view, document):
    answer = view.call("/v1/recall", {"text": "why do webhook deliveries retry?", "limit": 1})
    [memory] = documented(document, "/v1/recall", answer)["memories"]
    assert "hookshot/backoff.py" in memory["paths"]
    assert view.call("/v1/recall", {"text": " "}).json["memories"] == []


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/v1/label", b"", 400, "truncated"),
        ("/v1/label", b"{text}", 400, "malformed"),
        ("/v1/label", b'{"text": "\xff"}', 400, "UTF-8"),
        ("/v1/label", {}, 400, "missing required field `text`"),
        ("/v1/label", {"text": 7}, 400, "`$.text`"),
        ("/v1/label", {"text": "a", "taxonmy": "task"}, 400, "unknown field `taxonmy`"),
        ("/v1/label", {"text": "a", "taxonomy": "mood"}, 400, "assistant"),
        ("/v1/label", {"text": "a", "files": [""] * 10_001}, 413, "the limit is 10,000"),
        ("/v1/recall", {"text": "a", "limit": 0}, 400, "`$.limit`"),
        ("/v1/recall", {"text": "a" * 1_000_001}, 413, "the limit is 1,000,000"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_body_is_refused_with_its_cause(view, document, path, body, status, cause):
    answer = view.call(path, body)
    assert answer.status == status
    assert cause in documented(document, path, answer)["message"]


@pytest.mark.parametrize(("extra", "status"), [(0, 200), (1, 413)])
def test_the_body_limit_is_exact_however_the_body_comes(view, extra, status):
    body = json.dumps({"text": "webhook"}).encode().ljust(MAX_BODY_BYTES + extra)
    assert view.call("/v1/recall", body).status == status
    assert view.call("/v1/recall", iter([body])).status == status
    assert view.call("/v1/recall", gzip.compress(body), {"Content-Encoding": "gzip"}).status == status


def test_a_wrong_type_method_or_path_is_answered_in_json(view):
    assert view.call("/v1/label", {"text": "a"}, {"Content-Type": "text/plain"}).json["error"] == "wrong_type"
    answer = view.get("/v1/label")
    assert (answer.status, answer.json["error"], answer.headers["Allow"]) == (405, "wrong_method", "POST")
    assert view.call("/v1/labels", {}).json["error"] == "not_found"
