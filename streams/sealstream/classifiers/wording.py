"""Cues from what was said and written on either side of a gap."""

import re
import string
from math import log1p, sqrt

from sealstream.classifiers.scene import Scene
from sealstream.clustering.dispute import Dispute, LogItem

Words = set[bytes]

# Cutting bytes at a table is several times faster than a pattern. Names keep their underscores, so `parse_date` is one
# word, as `parseDate` is.
_IN_A_WORD = frozenset(f"{string.ascii_letters}_".encode()) | frozenset(range(128, 256))
_LOWER_OR_SPACE = bytes(byte if byte in _IN_A_WORD else ord(" ") for byte in range(256)).lower()

_NEXT_TOPIC = frozenset(b"next now new another other also".split())
_OBJECTION = frozenset(b"but no not instead actually meant still again why wrong revert t".split())
_concedes = re.compile(r"ou.re (?:absolutely )?right|ood (?:catch|point|call)|apolog|y mistake").search
_SHORT_REQUEST = 40
_SHORTEST_LINE = 12
_OPENING = 80


def words(text: str) -> list[bytes]:
    return text.encode(errors="replace").translate(_LOWER_OR_SPACE).split()


def overlap(scene: Scene, common: frozenset[bytes]) -> dict[str, float]:
    if not (scene.earlier_edits and scene.next_edit):
        return {}
    atom = scene.next_edit.atoms[0]
    old_code = set(words(_code(scene.earlier_edits[:6]))) - common
    new_code = set(words(_code([scene.next_edit]))) - common
    old_talk = set(words(" ".join(scene.earlier_remarks))) - common
    aim = set(words(scene.text_at(scene.remarks[-1:]))) - common
    new = set(words(scene.text_at(scene.requests[-1:] + _reply(scene)))) - common | aim | new_code
    values: dict[str, float] = {}
    if old_code and new:
        values["shared_words"] = _likeness(old_code, new)
        values["new_words"] = log1p(len(new - old_code - old_talk))
    if old_code and aim:
        values["stated_aim"] = _likeness(old_code, aim)
    if old_talk and new:
        values["shared_talk"] = _likeness(old_talk, new)
    if old_code and new_code:
        written = " ".join([atom.inserted for edit in scene.earlier_edits for atom in edit.atoms[:2]])
        lines = [line.strip() for line in atom.deleted.splitlines()]
        values["shared_code"] = _likeness(old_code, new_code)
        values["new_code"] = log1p(len(new_code - old_code - old_talk))
        values["new_file"] = not atom.deleted
        values["rewrite"] = any(len(line) > _SHORTEST_LINE and line in written for line in lines)
    return values


def phrases(scene: Scene) -> dict[str, float]:
    is_short = bool(scene.requests) and len(scene.text_at(scene.requests[-1:])) < _SHORT_REQUEST
    openings = " ".join([scene.between[at].entry.text[:_OPENING] for at in scene.remarks])
    return {
        "go_ahead": log1p(len(scene.between) - scene.requests[-1]) if is_short else 0,
        "next_topic": not _NEXT_TOPIC.isdisjoint(words(scene.text_at(scene.requests[-3:]))),
        "objection": not _OBJECTION.isdisjoint(words(scene.text_at(_reply(scene)))),
        "correction": bool(_concedes(openings)),
    }


def hints(dispute: Dispute, common: frozenset[bytes]) -> dict[str, float]:
    old, new = dispute.previous.goal_description, dispute.next.goal_description
    if not (old and new):
        return {}
    return {"new_hint": old != new, "shared_hint": _likeness(set(words(old)) - common, set(words(new)) - common)}


def _reply(scene: Scene) -> list[int]:
    return [at for at in scene.remarks if at > scene.requests[-1]][:1] if scene.requests else []


def _code(edits: list[LogItem]) -> str:
    return " ".join([f"{atom.inserted} {atom.deleted}" for edit in edits for atom in edit.atoms[:2]])


def _likeness(one: Words, other: Words) -> float:
    """The root of the cosine, as the first few shared words say the most."""
    return sqrt(len(one & other) / sqrt(len(one) * len(other) or 1))
