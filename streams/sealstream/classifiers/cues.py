"""What the local model looks at. Each cue is a number, and is left out where the log has no evidence for it."""

from typing import Literal, NamedTuple

from sealstream.classifiers import activity, wording
from sealstream.classifiers.scene import Scene
from sealstream.clustering.dispute import Dispute

# A log without messages cannot show that nobody spoke, so each level of evidence has weights of its own.
Level = Literal["conversation", "turns", "edits", "hints", "gaps"]


class Cue(NamedTuple):
    """`sign` is 1 where more of it points to a split, and -1 where to a merge."""

    sign: int
    for_split: str
    for_merge: str

    def reason(self, is_split: bool) -> str:
        return self.for_split if is_split else self.for_merge


CUES = {
    "gap": Cue(1, "a wide gap", "a narrow gap"),
    "time": Cue(1, "much time passed", "little time passed"),
    "request": Cue(1, "a person spoke", "nobody spoke"),
    "requests": Cue(1, "a person spoke several times", "a person spoke at most once"),
    "preparation": Cue(1, "long preparation after a request", "little preparation after a request"),
    "go_ahead": Cue(1, "a short go-ahead, then long work", "no go-ahead for long work"),
    "commit": Cue(1, "a commit", "no commit"),
    "own_commit": Cue(1, "the agent committed unasked", "the agent did not commit unasked"),
    "moved_on": Cue(1, "the agent committed and went on alone", "the agent did not commit and go on"),
    "branch": Cue(1, "a new branch", "no new branch"),
    "task_done": Cue(1, "a to-do item was finished", "no to-do item was finished"),
    "same_file": Cue(-1, "another file than the last edit's", "the last edit's file, or its test"),
    "known_file": Cue(-1, "a file that the last request left alone", "a file edited for the last request"),
    "new_file": Cue(1, "the edit only adds text", "the edit changes existing text"),
    "rewrite": Cue(-1, "the edit leaves the new lines alone", "the edit changes lines just written"),
    "shared_words": Cue(-1, "few words shared with the earlier edits", "words shared with the earlier edits"),
    "shared_code": Cue(-1, "the edits share few names", "the edits share names"),
    "shared_talk": Cue(-1, "the subject of the talk changed", "the subject of the talk is the same"),
    "stated_aim": Cue(-1, "the stated aim is unlike the earlier edits", "the stated aim names the earlier edits"),
    "new_words": Cue(1, "many new words", "few new words"),
    "new_code": Cue(1, "the edit brings many new names", "the edit brings few new names"),
    "next_topic": Cue(1, "the request turns to something next", "the request does not turn to something next"),
    "correction": Cue(-1, "no correction", "the assistant concedes a correction"),
    "objection": Cue(-1, "nothing is said to be still wrong", "something is said to be still wrong"),
    "new_hint": Cue(1, "the goal hint changed", "the goal hint is the same"),
    "shared_hint": Cue(-1, "the goal hints share few words", "the goal hints share words"),
}


def read_cues(dispute: Dispute, common: frozenset[bytes]) -> tuple[Level, dict[str, float]]:
    scene = Scene.of(dispute)
    level = _level(dispute, scene)
    values = activity.distance(dispute, scene) | activity.files(scene) | activity.commands(scene)
    if level in ("conversation", "turns"):
        values |= activity.turns(scene)
    if level == "conversation":
        values |= wording.phrases(scene)
    else:
        values |= wording.hints(dispute, common)
    return level, values | wording.overlap(scene, common)


def _level(dispute: Dispute, scene: Scene) -> Level:
    said = next((item.entry for item in reversed(dispute.log) if item.entry.role in ("user", "assistant")), None)
    if said:
        return "conversation" if said.text or scene.text_at(scene.requests) or any(scene.earlier_remarks) else "turns"
    if (edit := scene.next_edit) and (edit.entry.paths or edit.atoms[0].inserted or edit.atoms[0].deleted):
        return "edits"
    return "hints" if dispute.previous.goal_description and dispute.next.goal_description else "gaps"
