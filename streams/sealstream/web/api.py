"""`POST /v1/label` and `/v1/recall`. The structs here are also the source of the OpenAPI document."""

import codecs
from collections.abc import Callable
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from sealstream.labels.recall import Memory, recall
from sealstream.labels.request import Request
from sealstream.labels.result import Label
from sealstream.model.codec import decode_json
from sealstream.operations.label import label_request
from sealstream.web.site import Site

MAX_BODY_BYTES = 1_048_576


class LabelRequest(Struct, frozen=True, forbid_unknown_fields=True):
    """A person's request, and what came with it."""

    text: str
    taxonomy: Annotated[str, Meta(description="assistant, search, task, routing, or one of your own.")] = "task"
    attachments: Annotated[tuple[str, ...], Meta(description="File names or media types.")] = ()
    files: Annotated[tuple[str, ...], Meta(description="Paths that are open or were just edited.")] = ()
    history: Annotated[tuple[str, ...], Meta(description="The run's earlier requests, oldest first.")] = ()
    keep: Annotated[bool, Meta(description="Whether to record the label, so that it can be corrected.")] = True


class LabelResponse(Struct, frozen=True):
    """`id` names the recorded label, and is null for one that was not kept."""

    id: str | None
    result: Label


class RecallRequest(Struct, frozen=True, forbid_unknown_fields=True):
    """A question. Without a `limit`, it gets 5, 10 or 15 intents, by the confidence of its label."""

    text: str
    limit: Annotated[int, Meta(ge=1, le=100)] | None = None


class RecallResponse(Struct, frozen=True):
    """The question's label in the `search` taxonomy, and the intents that bear on it, best first."""

    question: Label
    memories: list[Memory]


class ErrorResponse(Struct, frozen=True):
    """`error` is a fixed word for programs, and `message` is for people."""

    error: str
    message: str


def label(site: Site, request: LabelRequest) -> LabelResponse:
    asked = Request(request.text, request.attachments, request.files, request.history)
    keep = site.keep if request.keep else lambda _: None
    result, label_id = label_request(site.labeller, asked, request.taxonomy, keep, mask=site.masks)
    return LabelResponse(label_id if request.keep else None, result)


def recall_intents(site: Site, request: RecallRequest) -> RecallResponse:
    question = site.labeller.label(request.text, "search")
    return RecallResponse(question, recall(site.index, question, request.limit))


class Endpoint(Struct, frozen=True):
    name: str
    summary: str
    request: type[Struct]
    response: type[Struct]
    answer: Callable[[Site, Any], Struct]

    def respond(self, site: Site, body: bytes) -> bytes:
        body = body.removeprefix(codecs.BOM_UTF8)  # as in a file that some Windows editors save
        request = decode_json(msgspec.json.Decoder(self.request), body, f"a request for /v1/{self.name}")
        return msgspec.json.encode(self.answer(site, request))


ENDPOINTS = (
    Endpoint("label", "Say what kind of request a text is.", LabelRequest, LabelResponse, label),
    Endpoint("recall", "Find the past intents that bear on a question.", RecallRequest, RecallResponse, recall_intents),
)
