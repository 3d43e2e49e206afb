"""What the local model looks at, and the facts that it may give as reasons."""

from math import inf, log1p
from typing import Literal, NamedTuple

from sealstream.boundaries import activity, likeness, wording
from sealstream.boundaries.scene import Scene
from sealstream.fold.dispute import Dispute
from sealstream.model.intent import Choice

# A log without messages cannot show that nobody spoke, so each level of evidence has a model of its own.
Level = Literal["look-ahead", "conversation", "turns", "calls", "observations"]


class Evidence(NamedTuple):
    """A cue is left out where the log says nothing of it."""

    level: Level
    cues: activity.Cues
    phrases: set[str]


class Reason(NamedTuple):
    """`text` is true of a dispute whose `cue` is from `low` to `high`. A phrase that is present counts as 1."""

    text: str
    cue: str
    low: float = 1
    high: float = inf


REASONS: dict[Choice, tuple[Reason, ...]] = {
    "split": (
        Reason("a person spoke", "prompt"),
        Reason("long preparation after a prompt", "preparation", log1p(12)),
        Reason("a wide gap", "gap", log1p(40)),
        Reason("over ten minutes passed", "time", log1p(600)),
        Reason("a commit lies between the edits", "commit"),
        Reason("the next edits have a commit of their own", "commit.both"),
        Reason("a to-do item was finished", "todo.done"),
        Reason("another numbered task or issue is named", "new_number"),
        Reason("the next edit is to another file", "same_subject.next", 0, 0),
        Reason("the edits share few words", "like.written.written", 0, 0.4),
        Reason("most words after the gap are new", "known", 0, 0.5),
        Reason("the goal hint changed", "new_hint"),
    ),
    "merge": (
        Reason("nobody spoke", "prompt", 0, 0),
        Reason("a short gap", "gap", 0, log1p(16)),
        Reason("under a minute passed", "time", 0, log1p(59)),
        Reason("no commit was seen between the edits", "commit", 0, 0),
        Reason("a call failed just before the edit", "failure"),
        Reason("the tests were failing", "tests.failed"),
        Reason("a file of the same name, or its test, was just edited", "same_subject.next"),
        Reason("tests or docs follow code", "support"),
        Reason("the edit follows a plan that was just written", "plan_followed"),
        Reason("the edit is to a note or a scratch file", "aside"),
        Reason("the edits share many words", "like.written.written", 1),
        Reason("several long words or names return", "known_names", log1p(3)),
        Reason("the reply concedes a point", "reply:concedes"),
        Reason("the goal hint is the same", "new_hint", 0, 0),
    ),
}


def read_evidence(dispute: Dispute) -> Evidence:
    scene = Scene(dispute)
    level = _level(dispute, scene)
    cues = activity.pace(dispute, scene) | likeness.of_hints(dispute)
    cues |= activity.files(scene) | likeness.across(scene)
    if any(call.text or call.details for call in scene.gap.calls) or level in ("look-ahead", "conversation"):
        cues |= activity.commands(scene)
    if level not in ("calls", "observations"):
        cues |= activity.turns(scene) | wording.numbering(scene)
    return Evidence(level, cues, wording.phrases(scene))


def _level(dispute: Dispute, scene: Scene) -> Level:
    if any(item.entry.role in ("user", "assistant") for item in reversed(dispute.log)):
        if not any(item.entry.role and item.entry.text for item in reversed(dispute.log)):
            return "turns"
        return "look-ahead" if dispute.ahead else "conversation"
    has_content = any(edit.entry.paths or edit.atoms[0].inserted or edit.atoms[0].deleted for edit in scene.ahead.edits)
    return "calls" if has_content else "observations"
