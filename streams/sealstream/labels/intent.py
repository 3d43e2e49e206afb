"""Labels a sealed intent from its run's own words: a title, an action type and a domain. It is pure."""

import math
from collections.abc import Iterable, Sequence

from sealstream.clustering.dispute import LogItem
from sealstream.labels.belief import Belief
from sealstream.labels.intent_classes import CLASSES, Vote, action_votes, domain_votes
from sealstream.labels.intent_evidence import gather
from sealstream.labels.intent_lessons import Lessons, gist_of
from sealstream.labels.records import IntentLabel, intent_label_id
from sealstream.labels.title import choose_title, final_title
from sealstream.model.intent import SealedIntent

_SHARPNESS = 1.8
_NOTABLE_WEIGHT = 0.5
_NO_TIME = "1970-01-01T00:00:00Z"


def label_intent(
    intent: SealedIntent, log: Sequence[LogItem] = (), *, lessons: Lessons | None = None, time: str = _NO_TIME
) -> IntentLabel:
    """`log` is the run's latest entries when the intent was sealed. Give `time` for a label that will be kept."""
    evidence = gather(intent, log)
    chosen = choose_title(evidence)
    said = chosen[0] if chosen else ""
    action = _count(action_votes(said, evidence), CLASSES["action_type"])
    domain = _count(domain_votes(said, evidence), CLASSES["domain"])
    title, title_source = final_title(chosen, evidence, action.value)
    if lessons:
        gist = gist_of(title, intent.paths)
        action, domain = lessons.apply("action_type", gist, action), lessons.apply("domain", gist, domain)
    return IntentLabel(
        id=intent_label_id(intent.id),
        time=time,
        intent_id=intent.id,
        transcript_ref=intent.run.transcript_ref,
        agent_run_id=intent.agent_run_id,
        title=title,
        title_source=title_source,
        action_type=action.value,
        domain=domain.value,
        confidence=round((action.confidence + domain.confidence) / 2, 2),
        source="rules",
        reasons=action.reasons + domain.reasons,
        request=evidence.request,
        summary=evidence.summary,
        event_time=evidence.last_edit_time,
    )


def _count(votes: Iterable[Vote], classes: Sequence[str]) -> Belief:
    """A softmax over each class's votes, with the reasons for the winner."""
    votes = list(votes)
    totals = {name: sum(vote.weight for vote in votes if vote.value == name) for name in classes}
    winner = max(classes, key=totals.__getitem__)
    reasons = (f"{winner}: {vote.reason}" for vote in votes if vote.value == winner and vote.weight > _NOTABLE_WEIGHT)
    return Belief.of({name: math.exp(_SHARPNESS * total) for name, total in totals.items()}, tuple(reasons))
