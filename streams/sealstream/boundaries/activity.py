"""Cues from what was done around a gap: time, turns, commands and files."""

import functools
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from math import log1p
from typing import NamedTuple

from sealstream.boundaries.scene import Scene
from sealstream.fold.dispute import Dispute, LogItem
from sealstream.text.paths import file_name, kind_of

Cues = dict[str, float]

# Beyond these the training data says nothing, so more counts for no more.
_WIDEST_GAP = 300
_LONGEST_SECONDS = 86_400

_SHORT_PROMPT = 40
_PATH_CHARACTERS = 200
_KINDS = ("scratch", "plan", "test", "operations", "docs", "memory", "own_plan")
_CODE = {"code", "interface"}
_PLANS, _ASIDES = {"plan", "own_plan"}, {"scratch", "memory"}
_NOTES = _PLANS | _ASIDES
_without_test_marks = re.compile(r"^test_|[._-](?:test|spec)$|(?<=.)tests?$").sub


class _File(NamedTuple):
    path: str
    subject: str  # the same for a file and its test
    folder: str
    kind: str


def pace(dispute: Dispute, scene: Scene) -> Cues:
    """How far apart the edits are, and how much work lies on either side."""
    cues: Cues = {"gap": log1p(min(dispute.gap, _WIDEST_GAP)), "narrow": dispute.is_narrow}
    if not scene.ahead.items:
        return cues
    cues |= _seconds("time", scene.past.items[-1:], scene.ahead.items[0])
    if scene.past.items:
        cues |= _seconds("time.before", scene.before.items[:1], scene.past.items[-1])
    cues |= _seconds("time.opening", scene.opening.items[:1], scene.after.items[0])
    cues |= _seconds("time.after", scene.after.items[:1], scene.after.items[-1])
    for name, work in (("before", scene.before), ("after", scene.after), ("ahead", scene.ahead)):
        cues[f"edits.{name}"] = log1p(len(work.edits))
        cues[f"files.{name}"] = log1p(len(set(work.paths)))
        cues[f"size.{name}"] = log1p(sum([atom.inserted_characters for edit in work.edits for atom in edit.atoms]))
    deleted = sum([atom.deleted_characters for edit in scene.after.edits for atom in edit.atoms])
    return cues | {
        "size.smaller": min(cues["size.before"], cues["size.after"]),
        "growth": cues["size.after"] - log1p(deleted),
        "entries.ahead": log1p(len(scene.ahead.items)),
        "slowdown": log1p(len(scene.opening.items)) - log1p(len(scene.before.items) / (len(scene.before.edits) or 1)),
    }


def turns(scene: Scene) -> Cues:
    gap, closing, opening = scene.gap, scene.closing, scene.opening
    cues: Cues = {
        "prompt": bool(gap.prompts),
        "remarks": log1p(len(gap.remarks)),
        "prompt_rate": len(scene.past.prompts) / (len(scene.past.edits) + 3),
        "turn_over": scene.is_turn_over,
        "longest_remark": log1p(max(map(len, gap.remarks), default=0)),
    }
    if scene.earlier_prompts:
        cues["earlier_prompt_length"] = log1p(len(scene.earlier_prompts[-1]))
    if not gap.prompts:
        # Where the log does not reach back over the whole gap, a prompt may be out of sight.
        return cues if scene.past.items else {}
    prompts = set(gap.prompts)  # one that was cancelled and sent again counts once
    return cues | {
        "prompts": len(prompts) > 1,
        "long_prompts": log1p(sum([len(prompt) > _SHORT_PROMPT for prompt in prompts])),
        "prompt_length": log1p(len(gap.prompts[-1])),
        "longest_prompt": log1p(max(map(len, prompts))),
        "preparation": log1p(len(opening.items)),
        "since_first_prompt": log1p(len(gap.items) - len(closing.items)),
        "closing": log1p(len(closing.items)),
        "closing_length": log1p(len(closing.remarks[-1])) if closing.remarks else 0,
        "interrupted": not closing.items or closing.items[-1].entry.role != "assistant",
        "commit.opening": bool(opening.commits),
        **_seconds("idle", closing.items[-1:], opening.items[0]),
    }


def commands(scene: Scene) -> Cues:
    gap = scene.gap
    tests = [call.details.test for call in gap.calls if call.details and call.details.test]
    return {
        "commit": bool(gap.commits),
        "commit.closing": bool(scene.closing.commits),
        "commit.both": bool(gap.commits and scene.after.commits),
        "commit.withheld": bool(scene.past.commits) and not gap.commits,
        "commits.ahead": log1p(len(scene.ahead.commits)),
        "commits.turn": log1p(len(scene.turn.commits)),
        "todos.turn": log1p(len(scene.turn.todos("completed"))),
        "commit_rate": len(scene.past.commits) / (len(scene.past.edits) + 3),
        "todo.done": bool(gap.todos("completed")),
        "todo.added": bool(gap.todos("pending")),
        "todos.ahead": log1p(len(scene.ahead.todos("completed"))),
        "tests.passed": tests[-1:] == ["passed"],
        "tests.failed": tests[-1:] == ["failed"],
        "failure": any(call.failed for call in gap.calls[-4:]),
    }


def files(scene: Scene) -> Cues:
    if not (scene.next_edit.paths and scene.before.paths and scene.after.paths):
        return {}
    before, first, after = (list(map(_file, work.paths)) for work in (scene.before, scene.next_edit, scene.after))
    cues: Cues = {}
    old = _traits(before)
    for name, edited in (("next", first), ("after", after)):
        for trait, olds, news in zip(("path", "subject", "folder"), old, _traits(edited), strict=False):
            cues[f"same_{trait}.{name}"] = len(olds & news) / len(news)
    for name, edited in (("before", before), ("next", first), ("after", after)):
        kinds = [file.kind for file in edited]
        cues |= {f"{kind}.{name}": kinds.count(kind) / len(kinds) for kind in _KINDS}
    kinds_before, kinds_after = old[-1], {file.kind for file in after}
    paths = set(scene.after.paths)
    created = {
        path
        for edit in scene.past.edits
        if edit.entry.details and not paths.isdisjoint(edit.entry.paths)
        for path, change in zip(edit.entry.paths, edit.entry.details.changes, strict=False)
        if change.kind == "created"
    }
    return cues | {
        "created_before": len(paths & created) / len(paths),
        "edited_before": len(paths.intersection(scene.past.paths)) / len(paths),
        "files_return": len(old[0].intersection(scene.ahead.paths)) / len(old[0]),
        "nothing_built": all(_file(path).kind in _NOTES for path in scene.past.paths),
        "code.before": bool(kinds_before & _CODE),
        "code.after": bool(kinds_after & _CODE),
        "new_kind": kinds_before.isdisjoint(kinds_after),
        "only_planned": kinds_before <= _NOTES,
        "plan_followed": before[-1].kind in _PLANS and first[0].kind not in _PLANS,
        "support": cues["test.next"] + cues["docs.next"] == 1 and bool(kinds_before & _CODE),
        "aside": all(file.kind in _ASIDES for file in first),
    }


def _traits(edited: list[_File]) -> list[set[str]]:
    """The files' paths, subjects, folders and kinds."""
    return list(map(set, zip(*edited, strict=True)))


@functools.lru_cache(4096)
def _file(path: str) -> _File:
    name = file_name(path[-_PATH_CHARACTERS:])
    stem, _, extension = name.lower().rpartition(".")
    return _File(path, _without_test_marks("", stem or extension), path.removesuffix(name), _kind_of(path))


def _kind_of(path: str) -> str:
    """An agent's memory and its own plan files have a kind apart, as it returns to them whatever the goal."""
    kind = kind_of(path)
    if kind == "scratch" and "memor" in path:
        return "memory"
    return "own_plan" if kind == "plan" and ".claude" in path else kind


def _seconds(cue: str, since: Sequence[LogItem], until: LogItem) -> Cues:
    try:
        start, end = [datetime.fromisoformat(item.entry.timestamp or "") for item in (*since, until)]
    except ValueError:  # there is no earlier entry, or no time
        return {}
    passed = end.replace(tzinfo=end.tzinfo or UTC) - start.replace(tzinfo=start.tzinfo or UTC)
    return {cue: log1p(min(max(passed.total_seconds(), 0), _LONGEST_SECONDS))}
