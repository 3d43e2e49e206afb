"""Cues from what was done across a gap: time, turns, commands and files."""

import re
from datetime import UTC, datetime
from math import log1p

from sealstream.classifiers.scene import Scene
from sealstream.clustering.dispute import Dispute, LogItem

# Beyond these the training data says nothing, so more counts for no more.
_WIDEST_GAP = 300
_LONGEST_SECONDS = 86_400
_PATHS = 8

_git_actions = re.compile(r"git (?:-[cC] \S{1,200} ){0,4}(commit|checkout -b|switch -c)").findall
_test_marks = re.compile(r"^test_|[._-](?:test|spec)$|tests?$").sub


def distance(dispute: Dispute, scene: Scene) -> dict[str, float]:
    values = {"gap": log1p(min(dispute.gap, _WIDEST_GAP))}
    if scene.earlier_edits and scene.next_edit:
        start, end = _time_of(scene.earlier_edits[0]), _time_of(scene.next_edit)
        if start and end:
            values["time"] = log1p(min(max((end - start).total_seconds(), 0), _LONGEST_SECONDS))
    return values


def turns(scene: Scene) -> dict[str, float]:
    requests = scene.requests
    return {
        "request": len(requests) > 0,
        "requests": len(requests) > 1,
        "preparation": log1p(min(len(scene.between) - requests[0], _WIDEST_GAP)) if requests else 0,
    }


def commands(scene: Scene) -> dict[str, float]:
    calls = [(at, item.entry.text) for at, item in enumerate(scene.between) if not item.entry.role and item.entry.text]
    actions = [(at, action) for at, text in calls for action in _git_actions(text)]
    commits = [at for at, action in actions if action == "commit"]
    is_alone = not scene.requests
    return {
        "commit": bool(commits),
        "own_commit": bool(commits) and (is_alone or commits[0] < scene.requests[0]),
        "moved_on": bool(commits) and is_alone,
        "branch": len(actions) > len(commits),
        "task_done": is_alone and any(text.startswith("completed") or "[x]" in text for _, text in calls),
    }


def files(scene: Scene) -> dict[str, float]:
    if not (scene.earlier_edits and scene.next_edit and (subjects := _subjects([scene.next_edit]))):
        return {}
    return {
        "same_file": not subjects.isdisjoint(_subjects(scene.earlier_edits[:1])),
        "known_file": not subjects.isdisjoint(_subjects(scene.earlier_edits[: scene.edits_for_request])),
    }


def _subjects(edits: list[LogItem]) -> set[str]:
    """The files' names, made so that a file and its test have the same one."""
    paths = {path for edit in edits for path in edit.entry.paths[:_PATHS]}
    return {_test_marks("", path.replace("\\", "/").rpartition("/")[2].rsplit(".", 1)[0].lower()) for path in paths}


def _time_of(edit: LogItem) -> datetime | None:
    try:
        time = datetime.fromisoformat(edit.entry.timestamp or "")
    except ValueError:
        return None
    return time if time.tzinfo else time.replace(tzinfo=UTC)
