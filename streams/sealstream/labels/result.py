"""What a labeller gives back: a label, and reports of what the chat model did."""

from collections.abc import Callable
from typing import Literal

import msgspec

Source = Literal["rules", "local", "llm", "hybrid", "correction", "disabled"]
Decision = Literal["execute", "clarify", "need_context", "blocked"]
Strategy = Literal["cost", "speed", "quality", "balanced"]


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
