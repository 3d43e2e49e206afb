"""The first two steps of the `task` taxonomy: notice vague words, then add what the project and the run can tell."""

import msgspec

from sealstream.labels.belief import Belief, Beliefs
from sealstream.labels.cues import Cues, Phrases
from sealstream.labels.policies.plain import Reader
from sealstream.labels.project import Note, nearest, subjects_of
from sealstream.labels.taxonomy import Taxonomy
from sealstream.labels.wording import Wording
from sealstream.labels.words import stems

VAGUE_CONFIDENCE = {"action_type": 0.45, "scope": 0.4, "complexity": 0.35}
UNNAMED_DOMAIN_CONFIDENCE = 0.3
# Context counts for this much of the doubt that the words leave, so it never overrules clear words.
CONTEXT_WEIGHT = 0.7
EARLIER_REQUESTS_READ = 3

_VAGUE_TERMS = Phrases(
    """improve|help|handle|enhance|better|nicer|work on|deal with|sort out|take care of|do something|look at|optimize
    |optimise|clean up|tidy|polish|stuff|things|somehow|something|whatever""".split("|")  # noqa: SIM905
)
_NAMES_NOTHING = stems(
    """improve help handle enhance better nicer work deal sort take care something look optimize optimise clean tidy
    polish stuff thing things somehow whatever make bit little everything go ahead continue yes good side part"""
)
_NAMED_THINGS = ("<file>", "<identifier>", "<endpoint>", "<exception>")


class Context(msgspec.Struct, frozen=True):
    plan: tuple[Note, ...] = ()
    decisions: tuple[Note, ...] = ()
    track: str = ""
    task: str = ""


class Evidence(msgspec.Struct, frozen=True):
    """A piece of context, and the dimensions that it speaks to."""

    name: str
    text: str
    dimensions: tuple[str, ...]


def vagueness(wording: Wording) -> str | None:
    """Why the request is too vague to act on, if it is."""
    if any(map(wording.has, _NAMED_THINGS)):
        return None
    subjects = _subjects(wording)
    if (terms := _VAGUE_TERMS.find(wording.words)) and len(subjects) <= 2:
        return f'vague term "{next(iter(terms)).strip()}"'
    return None if subjects else "nothing is named to work on"


def planned_task(wording: Wording, context: Context) -> Note | None:
    return nearest(context.plan, subjects_of(wording.text)) if context.plan else None


def evidence_for(wording: Wording, context: Context) -> list[Evidence]:
    found = []
    if task := planned_task(wording, context):
        found.append(Evidence(f"plan: {task.title}", f"{task.title}. {task.place}", ("domain", "scope", "complexity")))
    if context.track:
        found.append(Evidence(f"track: {context.track}", context.track, ("domain",)))
    if context.task:
        found.append(Evidence(f"task: {context.task}", context.task, ("domain", "action_type", "scope")))
    if context.decisions and (decision := nearest(context.decisions, subjects_of(wording.text))):
        found.append(Evidence(f"decision: {decision.place}", decision.title, ("domain",)))
    if earlier := [text[:200] for text in wording.request.history[-EARLIER_REQUESTS_READ:] if text.strip()]:
        name = f"history: {len(earlier)} earlier request{'s' * (len(earlier) > 1)}"
        found.append(Evidence(name, ". ".join(reversed(earlier)), ("domain", "action_type")))
    return found


class Weighing:
    def __init__(self, taxonomy: Taxonomy, context: Context) -> None:
        self._context = context
        self._domain_cues = Cues(taxonomy.dimensions["domain"])

    def __call__(self, wording: Wording, beliefs: Beliefs, read: Reader) -> Beliefs:
        beliefs = dict(beliefs)
        if not _subjects(wording) and not self._domain_cues.hits(wording):
            beliefs["domain"] = _capped(beliefs["domain"], UNNAMED_DOMAIN_CONFIDENCE)
        if hits := self._domain_cues.path_hits(wording.files_in_play[len(wording.paths) :]):
            beliefs["domain"] = _informed(beliefs["domain"], self._domain_cues.belief(hits), "the files in play")
        for evidence in evidence_for(wording, self._context):
            for name, other in read(evidence.text, evidence.dimensions).items():
                beliefs[name] = _informed(beliefs[name], other, evidence.name)
        if reason := vagueness(wording):
            for name, most in VAGUE_CONFIDENCE.items():
                beliefs[name] = _capped(beliefs[name], most, reason)
        return beliefs


def _subjects(wording: Wording) -> frozenset[str]:
    return subjects_of(wording.text) - _NAMES_NOTHING


def _capped(belief: Belief, most: float, *reasons: str) -> Belief:
    """Spread evenly, since vague words say no more for the runner-up than for any other class."""
    even = 1 / len(belief.shares)
    excess = max(0, belief.confidence - most) / max(belief.confidence - even, 1e-9)
    return belief.mixed(dict.fromkeys(belief.shares, even), excess, *reasons)


def _informed(belief: Belief, other: Belief, source: str) -> Belief:
    if other.confidence <= belief.confidence:
        return belief
    mixed = belief.mixed(other.shares, CONTEXT_WEIGHT * (1 - belief.confidence))
    return Belief(mixed.value, mixed.shares, (*mixed.reasons, source)) if mixed.value == other.value else mixed
