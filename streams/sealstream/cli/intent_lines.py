"""An intent as a few lines for people, where intents come one at a time and cannot share a table."""

import click

from sealstream.cli.terminal import printable
from sealstream.labels.records import IntentLabel
from sealstream.model.intent import SealedIntent

SHORT_ID = 12
_GOAL_CHARACTERS = 160
_FILES = 4


def intent_lines(intent: SealedIntent, label: IntentLabel | None) -> list[str]:
    goal = intent.goal_description
    goal = printable(goal if len(goal) <= _GOAL_CHARACTERS else goal[: _GOAL_CHARACTERS - 3] + "...")
    heading = click.style(printable(label.title) if label else goal, bold=True)
    if label:
        heading += click.style(printable(f"  [{label.action_type}, {label.domain}]"), fg="cyan")
    details = [f"goal   {goal}"] if label else []
    if intent.paths:
        more = f" and {len(intent.paths) - _FILES:,} more" if intent.paths[_FILES:] else ""
        details.append(printable(f"files  {', '.join(intent.paths[:_FILES])}{more}"))
    details.append(printable(f"run    {intent.agent_run_id}, {_facts(intent)}"))
    return [f"{click.style(intent.id[:SHORT_ID], fg='yellow')}  {heading}", *(f"    {line}" for line in details)]


def _facts(intent: SealedIntent) -> str:
    span, edits = intent.origin_transcript_span, len(intent.atoms)
    facts = [
        f"{edits:,} edit{'s' * (edits != 1)}"
        + (f" for {', '.join(intent.principals[:_FILES])}" * bool(intent.principals)),
        f"events {span.start_event_index}-{span.end_event_index}",
        f"sealed by {intent.seal.reason}",
    ]
    return ", ".join(facts if intent.seal.complete else [*facts, "not complete"])
