"""Labels requests. Every taxonomy and mode takes the same steps:

1. The rules, or the local model, give a belief on each dimension.
2. The taxonomy's policy adds context, and corrections have their say.
3. In `llm` and `hybrid` mode, the chat model may overrule them.
4. The policy turns the beliefs into its fields and its decision.
"""

import threading
import time
from collections.abc import Iterable, Sequence
from typing import Self

from msgspec.structs import replace

from sealstream.chat.client import ChatClient
from sealstream.errors import SettingsError
from sealstream.labels.belief import Belief, Beliefs, Corrections
from sealstream.labels.parsed_request import Wording, wording_of
from sealstream.labels.requests.asking import Answer, Shadow, ask
from sealstream.labels.requests.catalogue import Catalogue, Entry
from sealstream.labels.requests.settings import LabelSettings
from sealstream.labels.requests.taxonomy import Taxonomy
from sealstream.labels.result import Correction, Label, Report, Request, Source

MODEL_SHARE = 0.7
MAX_HYBRID_CONFIDENCE = 0.95
# What is kept back from a deadline, for waking up and finishing the label.
DEADLINE_MARGIN = 0.1
SHADOW_CLOSE_SECONDS = 10.0


class Labeller:
    """Safe to share among threads. Close it, or use `with`, so that shadow calls can finish."""

    def __init__(self, settings: LabelSettings | None = None, corrections: Iterable[Correction] = ()) -> None:
        self.settings = settings = settings or LabelSettings()
        self._catalogue = Catalogue(settings)
        self._lock = threading.Lock()
        asks = settings.mode in ("llm", "hybrid", "shadow")
        self._client = ChatClient(settings.chat) if asks and settings.chat else None
        self._shadow = Shadow(self._client) if self._client and settings.mode == "shadow" else None
        for correction in corrections:
            self.learn(correction)
        if self._client and settings.mode == "hybrid":
            for name in self.taxonomies:  # so that no deadline has to pay for loading a model
                self._catalogue[name].source.read("load", tuple(self.taxonomy(name).dimensions))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def taxonomies(self) -> tuple[str, ...]:
        return self._catalogue.names

    def taxonomy(self, name: str) -> Taxonomy:
        return self._catalogue[name].taxonomy

    def label(
        self,
        text: str,
        taxonomy: str = "task",
        *,
        attachments: Sequence[str] = (),
        files: Sequence[str] = (),
        history: Sequence[str] = (),
        report: Report = lambda _: None,
    ) -> Label:
        """Label one request. `report` hears of each model call and disagreement: in shadow mode, on another thread."""
        started, entry = time.monotonic(), self._catalogue[taxonomy]
        wording = wording_of(Request.checked(text, attachments, files, history))
        disabled = taxonomy == "search" and not self.settings.search_enabled
        source: Source = "rules" if self.settings.mode == "rules" else "local"
        if disabled or wording.is_blank:
            beliefs = _no_beliefs(entry.taxonomy, "search labels are turned off" if disabled else "blank text")
            return _finish(entry, wording, beliefs, "disabled" if disabled else source)
        beliefs = entry.source.beliefs(wording, entry.taxonomy.dimensions)
        beliefs = entry.policy.weigh(wording, beliefs, entry.source.read)
        with self._lock:
            for name, known in entry.corrections.items():
                beliefs[name] = known.apply(wording, beliefs[name])
            corrected = [name for name, known in entry.corrections.items() if known.covers(wording)]
        if entry.taxonomy.label in corrected:
            return _finish(entry, wording, beliefs, "correction")
        local = _finish(entry, wording, beliefs, source)
        if not self._client or (taxonomy == "search" and not self.settings.search_use_llm):
            return local
        if self._shadow:
            self._shadow.follow(entry.taxonomy, wording.request, local.label, report)
            return local
        chat, hybrid = entry.taxonomy.chat, self.settings.mode == "hybrid"
        left = chat.deadline * (1 - DEADLINE_MARGIN) - (time.monotonic() - started) if hybrid else chat.timeout
        answer, call = ask(self._client, entry.taxonomy, wording.request, f"{taxonomy}:{self.settings.mode}", left)
        report(call)
        objection = _objection(entry, wording, answer, hybrid) if answer else call.error
        if objection or not answer:
            return replace(local, reasons=(*local.reasons, f"chat model not used: {objection}"))
        overruled = {
            name: belief for name, belief in _overrule(beliefs, answer, hybrid).items() if name not in corrected
        }
        return _finish(entry, wording, beliefs | overruled, "hybrid" if hybrid else "llm", answer.topics)

    def learn(self, correction: Correction) -> None:
        """From now on the text gets this class, and texts like it lean towards it. A later correction replaces it."""
        entry = self._catalogue[correction.taxonomy]
        dimensions = entry.taxonomy.dimensions
        name = entry.taxonomy.label if correction.dimension in (None, "label") else correction.dimension
        if name not in dimensions:
            raise SettingsError(f"{correction.taxonomy} has no dimension {name!r}; choose from {', '.join(dimensions)}")
        if correction.label not in (classes := dimensions[name].classes):
            raise SettingsError(f"{correction.label!r} is not a class of {name}; choose from {', '.join(classes)}")
        wording = Wording(Request.checked(correction.text))
        with self._lock:
            entry.corrections.setdefault(name, Corrections()).add(wording, correction.label)

    def close(self) -> None:
        """Wait a little for shadow calls, and drop the connections. Any later label is local."""
        shadow, client, self._shadow, self._client = self._shadow, self._client, None, None
        if shadow:
            shadow.close(SHADOW_CLOSE_SECONDS)
        if client:
            client.close()


def _no_beliefs(taxonomy: Taxonomy, reason: str) -> Beliefs:
    return {
        name: Belief(each.default, dict.fromkeys(each.classes, 1 / len(each.classes)), (reason,))
        for name, each in taxonomy.dimensions.items()
    }


def _objection(entry: Entry, wording: Wording, answer: Answer, hybrid: bool) -> str | None:
    reading, least = answer.readings[entry.taxonomy.label], entry.taxonomy.chat.min_confidence
    if hybrid and reading.confidence < least:
        return f"its confidence, {reading.confidence:g}, is below {least:g}"
    return entry.policy.excluded(wording).get(reading.value)


def _overrule(beliefs: Beliefs, answer: Answer, hybrid: bool) -> Beliefs:
    overruled = {}
    for name, reading in answer.readings.items():
        local, confidence = beliefs[name], reading.confidence
        if hybrid:
            confidence = min(MAX_HYBRID_CONFIDENCE, MODEL_SHARE * confidence + (1 - MODEL_SHARE) * local.confidence)
        agreed = local if local.value == reading.value else replace(local, reasons=())
        overruled[name] = agreed.settled(reading.value, confidence, f"the chat model chose {reading.value}")
    return overruled


def _finish(entry: Entry, wording: Wording, beliefs: Beliefs, source: Source, topics: tuple[str, ...] = ()) -> Label:
    taxonomy = entry.taxonomy
    main = beliefs[taxonomy.label]
    if source in ("rules", "local", "correction") and (excluded := entry.policy.excluded(wording)):
        main = main if wording.is_blank else main.without(excluded, taxonomy.main.default)
        beliefs = beliefs | {taxonomy.label: main}
    weights = {name: each.weight for name, each in taxonomy.dimensions.items() if each.weight}
    confidence = sum(weight * round(beliefs[name].confidence, 3) for name, weight in weights.items())
    others = (f"{name}: {reason}" for name in weights if name != taxonomy.label for reason in beliefs[name].reasons)
    confidence = round(confidence / sum(weights.values()), 3)
    label = Label(taxonomy.name, main.value, confidence, source, (*main.reasons, *others), topics=topics)
    return entry.policy.decide(label, wording, beliefs)
