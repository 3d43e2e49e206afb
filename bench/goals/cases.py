"""Seals each labelled goal's edits as one intent, with the log that the fold would hold then."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from bench.requests.real import SET_ASIDE, logs_in
from sealstream.fold.dispute import Dispute
from sealstream.fold.offline import fold_records
from sealstream.fold.outcomes import Sealed
from sealstream.model.intent import Choice
from sealstream.model.journal import FoldSettings
from sealstream.text.words import stems
from sealstream.transcripts.records import read_records


class Case(NamedTuple):
    owner: str
    goal: dict[str, str]
    sealed: Sealed
    file: Path


class Oracle:
    """Splits where the goals do. An edit that belongs to no goal joins the one before it."""

    def __init__(self, goal_of_call: dict[str, int]) -> None:
        self._goal_of_call = goal_of_call
        self._current: int | None = None

    def classify(self, dispute: Dispute) -> Choice:
        self._current = self._goal_of_call.get(dispute.previous.tool_call_id, self._current)
        following = self._goal_of_call.get(dispute.next.tool_call_id, self._current)
        return "merge" if self._current in (None, following) else "split"


def cases(folders: Iterable[Path], *, set_aside: bool) -> Iterator[Case]:
    for folder in folders:
        lines = map(json.loads, (folder / "goals.jsonl").read_text(encoding="utf-8").splitlines())
        goals_of = {line["file"]: line["goals"] for line in lines}
        for owner, file, row in logs_in([folder]):
            if (owner in SET_ASIDE) == set_aside and (goals := goals_of.get(row["file"])):
                yield from (Case(owner, goal, sealed, file) for goal, sealed in _sealed(file, goals))


def word_f1(title: str, summary: str) -> float:
    ours, theirs = stems(title), stems(summary)
    return 2 * len(ours & theirs) / (len(ours) + len(theirs))


def _sealed(file: Path, goals: list[dict]) -> Iterator[tuple[dict, Sealed]]:
    oracle = Oracle({call: number for number, goal in enumerate(goals) for call in goal["tool_call_ids"]})
    records = (located.record for located in read_records(file, report=lambda _: None))
    outcomes = fold_records(records, FoldSettings(0, 10**6), oracle, keep_log=True)
    intents = [outcome for outcome in outcomes if isinstance(outcome, Sealed)]
    for goal in goals:
        calls = set(goal["tool_call_ids"])
        best = max(intents, key=lambda each: len(calls.intersection(each.intent.tool_call_ids)), default=None)
        if best and not calls.isdisjoint(best.intent.tool_call_ids):
            yield goal, best
        else:
            print(f"Left out: no intent in {file} holds the goal {goal['summary']!r}")
