"""Cues from what was said and written on either side of a gap."""

import re
import string
from math import log1p, sqrt

from sealstream.classifiers.scene import Scene
from sealstream.clustering.dispute import Dispute, LogItem

# Cutting bytes at a table is several times faster than a pattern. Names keep their underscores, so that `parse_date` is
# one word, as `parseDate` is.
_IN_A_WORD = frozenset(f"{string.ascii_letters}_".encode()) | frozenset(range(128, 256))
_LOWER_OR_SPACE = bytes(byte if byte in _IN_A_WORD else ord(" ") for byte in range(256)).lower()

_NEXT_TOPIC = frozenset(b"next now new another other also".split())
_OBJECTION = frozenset(b"but no not t instead actually meant still again why wrong revert".split())  # t ends "isn't"
_REPAIR = frozenset(b"lint linter ci typecheck failing failure failures fails failed unused".split())
_concedes = re.compile(r"ou.re (?:absolutely )?right|ood (?:catch|point|call)|pologi|y mistake").search

_EDITS = 4
_ATOMS_AN_EDIT = 2
_REQUESTS = 4
_SHORT_REQUEST = 40
_OPENING = 80


def words(text: str) -> list[bytes]:
    return text.encode(errors="replace").translate(_LOWER_OR_SPACE).split()


def overlap(scene: Scene, common: frozenset[bytes]) -> dict[str, float]:
    """How far the words before the gap return after it."""
    if not (scene.earlier_edits and scene.next_edit):
        return {}
    old_code = _topic(_code(scene.earlier_edits[:_EDITS]), common)
    old_talk = _topic(" ".join(scene.earlier_remarks), common)
    old_request = _topic(scene.earlier_request, common)
    new_code = _topic(_code([scene.next_edit]), common)
    aim = _topic(scene.text_at(scene.remarks[-1:]), common)
    new = _topic(scene.text_at(scene.requests[-1:] + scene.reply), common).union(aim, new_code)
    pairs = {
        "shared_words": (old_code, new),
        "shared_code": (old_code, new_code),
        "shared_talk": (old_talk, new),
        "shared_request": (old_request, new),
        "stated_aim": (old_code, aim),
    }
    values = {cue: _likeness(before, after) for cue, (before, after) in pairs.items() if before and after}
    if old_code:
        novel = new - old_code - old_talk
        values |= {"new_words": log1p(len(novel)), "new_code": log1p(len(novel & new_code))}
    return values


def phrases(scene: Scene) -> dict[str, float]:
    """Turns of phrase, in English alone."""
    requests = [scene.between[at].entry.text for at in scene.requests[-_REQUESTS:]]
    is_go_ahead = bool(requests) and len(requests[-1]) < _SHORT_REQUEST
    # Only a reply to a request can concede anything.
    openings = [scene.between[at].entry.text[:_OPENING] for at in scene.remarks if requests and at > scene.requests[0]]
    return {
        "long_requests": log1p(sum([len(text) >= _SHORT_REQUEST for text in requests])),
        "go_ahead": log1p(len(scene.between) - scene.requests[-1]) if is_go_ahead else 0,
        "next_topic": not _NEXT_TOPIC.isdisjoint(words(" ".join(requests))),
        "objection": not _OBJECTION.isdisjoint(words(scene.text_at(scene.reply))),
        "repair": not _REPAIR.isdisjoint(words(scene.text_at(scene.remarks[-1:]))),
        "correction": bool(_concedes(" ".join(openings))),
    }


def hints(dispute: Dispute, common: frozenset[bytes]) -> dict[str, float]:
    old, new = dispute.previous.goal_description, dispute.next.goal_description
    if not (old and new):
        return {}
    likeness = 1.0 if old == new else _likeness(_topic(old, common), _topic(new, common))
    return {"new_hint": old != new, "shared_hint": likeness}


def _code(edits: list[LogItem]) -> str:
    return " ".join([f"{atom.inserted} {atom.deleted}" for edit in edits for atom in edit.atoms[:_ATOMS_AN_EDIT]])


def _topic(text: str, common: frozenset[bytes]) -> set[bytes]:
    return set(words(text)) - common


def _likeness(one: set[bytes], other: set[bytes]) -> float:
    """The root of the cosine, as the first few shared words say the most."""
    return sqrt(len(one & other) / sqrt(len(one) * len(other) or 1))
