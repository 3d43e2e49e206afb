"""What a replay found, as a person reads it."""

from collections import Counter
from collections.abc import Iterator

from sealstream.cli.terminal import printable
from sealstream.model.intent import SealedIntent
from sealstream.operations.replay.diff import Comparison
from sealstream.operations.replay.what_if import Regrouping
from sealstream.prose import counted, shortened

_GOAL_CHARACTERS = 60


def tally_of(kinds: Counter[str]) -> str:
    return ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common()) or "no intents"


def comparison_line(comparison: Comparison) -> str:
    intent = comparison.replayed or comparison.published
    what = f"{gist_of(intent)} in run {intent.agent_run_id}" if intent else "not an intent"
    if comparison.kind == "changed":
        what += f", in its {', '.join(comparison.changed_fields) or 'bytes'}"
    return printable(f"{comparison.kind:8} {what}, at {comparison.place}")


def regrouping_lines(regrouping: Regrouping) -> Iterator[str]:
    before, after = regrouping.before, regrouping.after
    change = f"{counted(len(before), 'intent')} would be {len(after):,}{' so far' * (regrouping.kind == 'open')}"
    yield printable(f"{regrouping.kind} in run {regrouping.run.agent_run_id}: {change}")
    yield from (f"  - {printable(gist_of(intent))}" for intent in before)
    yield from (f"  + {printable(gist_of(intent))}" for intent in after)


def gist_of(intent: SealedIntent) -> str:
    span, goal = intent.origin_transcript_span, shortened(intent.goal_description, _GOAL_CHARACTERS)
    events = f"{span.start_event_index}..{span.end_event_index}"
    return f'{intent.id[:10]} "{goal}" ({counted(len(intent.atoms), "edit")}, events {events})'
