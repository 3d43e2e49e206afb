"""The `search` taxonomy, after subcog: which memories to surface, and how many."""

from msgspec.structs import replace

from sealstream.labels.belief import Beliefs
from sealstream.labels.policies.plain import Policy
from sealstream.labels.result import Label
from sealstream.labels.wording import Wording
from sealstream.labels.words import content_words

MAX_TOPICS = 5
NAMESPACES = ("decisions", "patterns", "learnings", "context", "blockers")

_WEIGHTS = {
    "how_to": {"patterns": 2.0, "learnings": 1.5},
    "location": {"context": 1.5, "patterns": 1.2},
    "explanation": {"decisions": 1.5, "context": 1.2},
    "comparison": {"decisions": 2.0, "patterns": 1.5},
    "troubleshoot": {"blockers": 2.0, "learnings": 1.5},
    "general": {},
}
# These say how something is asked and not what about.
_ASKING_WORDS = frozenset(
    {
        "compare",
        "describe",
        "difference",
        "differences",
        "explain",
        "find",
        "locate",
        "search",
        "show",
        "tell",
        "versus",
        "vs",
    }
)


class SearchPolicy(Policy):
    def decide(self, label: Label, wording: Wording, beliefs: Beliefs) -> Label:
        topics = label.topics or [word for word in content_words(wording.words) if word not in _ASKING_WORDS]
        return replace(
            label,
            topics=tuple(topics[:MAX_TOPICS]),
            namespace_weights=dict.fromkeys(NAMESPACES, 1.0) | _WEIGHTS[label.label],
            memory_count=15 if label.confidence >= 0.8 else 10 if label.confidence >= 0.5 else 5,
        )
