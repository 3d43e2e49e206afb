"""What a labeller is given, and what it gives back: a label, and reports of what the chat model did."""

from collections.abc import Callable, Sequence
from typing import Literal, Self

import msgspec

from sealstream.errors import InvalidRecord, TooLarge

MAX_CHARACTERS = 1_000_000
MAX_LISTED = 10_000

Source = Literal["rules", "local", "llm", "hybrid", "correction", "disabled"]
Decision = Literal["execute", "clarify", "need_context", "blocked"]
Strategy = Literal["cost", "speed", "quality", "balanced"]


class Request(msgspec.Struct, frozen=True, omit_defaults=True):
    """A person's words, and what came with them."""

    text: str
    attachments: tuple[str, ...] = ()  # file names or media types
    files: tuple[str, ...] = ()  # paths that are open or were just edited
    history: tuple[str, ...] = ()  # the run's earlier requests, oldest first

    @classmethod
    def checked(
        cls, text: str, attachments: Sequence[str] = (), files: Sequence[str] = (), history: Sequence[str] = ()
    ) -> Self:
        if not isinstance(text, str):
            raise InvalidRecord(f"a request's text must be a string, not {type(text).__name__}")
        if len(text) > MAX_CHARACTERS:
            raise TooLarge(f"the request has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}")
        for name, items in ("attachments", attachments), ("files", files), ("history", history):
            if isinstance(items, str) or not all(isinstance(item, str) for item in items):
                raise InvalidRecord(f"{name} must be a list of strings")
            if len(items) > MAX_LISTED:
                raise TooLarge(f"{name} has {len(items):,} items; the limit is {MAX_LISTED:,}")
        return cls(text, tuple(attachments), tuple(files), tuple(history))


class Correction(msgspec.Struct, frozen=True, omit_defaults=True):
    """The class that a person says a text has. Without `dimension`, it corrects the label itself."""

    taxonomy: str
    text: str
    label: str
    dimension: str | None = None


class Reading(msgspec.Struct, frozen=True):
    """The answer on one dimension."""

    value: str
    confidence: float


class Interpretation(msgspec.Struct, frozen=True):
    action_type: str
    domain: str
    confidence: float
    reason: str
    trade_off: str


class Signals(msgspec.Struct, frozen=True):
    urgency: str
    workflow: str
    complexity: str
    cost_sensitive: bool
    latency_sensitive: bool


class Label(msgspec.Struct, frozen=True, omit_defaults=True):
    """One result. A field that its taxonomy or decision does not use is None, and is left out of the JSON."""

    taxonomy: str
    label: str
    confidence: float
    source: Source
    reasons: tuple[str, ...]
    # any taxonomy with several dimensions
    dimensions: dict[str, Reading] | None = None
    # search
    topics: tuple[str, ...] | None = None
    namespace_weights: dict[str, float] | None = None
    memory_count: int | None = None
    # task
    decision: Decision | None = None
    interpretations: tuple[Interpretation, ...] | None = None
    context_used: tuple[str, ...] | None = None
    agent: str | None = None
    routing_confidence: float | None = None
    questions: tuple[str, ...] | None = None
    missing: tuple[str, ...] | None = None
    suggestion: str | None = None
    reason: str | None = None
    remedy: str | None = None
    # routing, and any taxonomy with a confidence floor
    uncertain: bool | None = None
    signals: Signals | None = None
    strategy: Strategy | None = None
    parts: tuple[str, ...] | None = None
    model: str | None = None
    explanation: str | None = None


class ModelCall(msgspec.Struct, frozen=True, omit_defaults=True, tag="model_call"):
    """One question to the chat model. `purpose` is the taxonomy and the mode, as in `search:hybrid`."""

    purpose: str
    input_tokens: int
    output_tokens: int
    seconds: float
    error: str | None = None


class Disagreement(msgspec.Struct, frozen=True, tag="intent_disagreement"):
    """In shadow mode, the chat model chose another class than the one that was returned."""

    taxonomy: str
    local_label: str
    model_label: str
    text: str


Report = Callable[[ModelCall | Disagreement], None]
