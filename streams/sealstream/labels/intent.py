"""Labels a sealed intent from its run's own words: a title, an action type and a domain. It is pure."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from sealstream.clustering.dispute import LogItem
from sealstream.labels.intent_classes import ACTION_TYPES, DOMAINS, Vote, action_votes, domain_votes
from sealstream.labels.intent_evidence import gather
from sealstream.labels.records import IntentLabel, intent_label_id
from sealstream.labels.title import choose_title
from sealstream.model.intent import SealedIntent

_SHARPNESS = 1.8


def label_intent(intent: SealedIntent, log: Sequence[LogItem] = (), *, time: str | None = None) -> IntentLabel:
    """`log` is the run's latest entries when the intent was sealed. `time` defaults to that of its last edit."""
    evidence = gather(intent, log)
    title, title_source = choose_title(evidence)
    action_type, action_odds, action_reasons = _count(action_votes(title, evidence), ACTION_TYPES)
    domain, domain_odds, domain_reasons = _count(domain_votes(title, evidence), DOMAINS)
    return IntentLabel(
        id=intent_label_id(intent.id),
        time=time or evidence.last_edit_time or "1970-01-01T00:00:00Z",
        intent_id=intent.id,
        transcript_ref=intent.run.transcript_ref,
        agent_run_id=intent.agent_run_id,
        title=title,
        title_source=title_source,
        action_type=action_type,
        domain=domain,
        confidence=round((action_odds + domain_odds) / 2, 2),
        source="rules",
        reasons=(*action_reasons, *domain_reasons),
        request=evidence.request,
        summary=evidence.summary,
        event_time=evidence.last_edit_time,
    )


def _count(votes: Iterable[Vote], values: Sequence[str]) -> tuple[str, float, list[str]]:
    """The winner, its probability by a softmax over the totals, and the reasons for it."""
    cast: dict[str, list[Vote]] = defaultdict(list)
    for vote in votes:
        cast[vote.value].append(vote)
    odds = {value: math.exp(_SHARPNESS * sum(vote.weight for vote in cast[value])) for value in values}
    winner = max(values, key=odds.__getitem__)
    reasons = [f"{winner}: {vote.reason}" for vote in cast[winner] if vote.weight > 0.5]
    return winner, odds[winner] / sum(odds.values()), reasons
