"""Cues from how far the words before a gap return after it."""

import functools
import re
import string
from collections.abc import Set
from math import log1p, sqrt
from operator import add

from sealstream.boundaries.activity import Cues
from sealstream.boundaries.scene import Scene
from sealstream.fold.dispute import Dispute
from sealstream.text.paths import file_name
from sealstream.text.words import STOP_WORDS

Terms = Set[bytes | str]
Parts = dict[str, list[str]]  # the texts on one side of a gap, by what they are

_CHARACTERS = 320  # of each text
_EDITS = 2  # on each side
_NAME_LETTERS = 9  # a term this long is most often a name from the code
_STEM_LETTERS = 5

# Cutting bytes at a table is several times faster than a pattern.
_LOWER_OR_SPACE = bytes(
    byte if chr(byte) in string.ascii_letters + string.digits else 32 for byte in range(256)
).lower()
_STOP_TERMS = frozenset(word.encode() for word in STOP_WORDS)
_words_in_other_scripts = re.compile("[\u0370-\u1fff\u3040-\ud7af][\u0370-\u1fff\u3040-\ud7af]+").findall


def across(scene: Scene) -> Cues:
    """Each part of the work before the gap, against each part of the work after it."""
    if not (scene.past.edits and scene.ahead.edits):
        return {}
    old, new = _terms_of_parts(_parts_before(scene)), _terms_of_parts(_parts_after(scene))
    all_old, all_new = set().union(*old.values()), set().union(*new.values())
    pairs = {f"like.{one}.{other}": (old[one], new[other]) for one in old for other in new}
    pairs["like.all"] = all_old, all_new
    pairs["like.names"] = (old_names := _names(all_old)), (new_names := _names(all_new))

    # How well each side holds together is the measure for how well the two do.
    pairs["coherent.before"] = old["written"], old["talk"] | old["summary"]
    pairs["coherent.after"] = new["written"], (told := new["talk"] | new["summary"])
    pairs["coherent.prompt"] = new["prompt"], told
    pairs["coherent.closing"] = _terms_of(scene.closing.remarks[-1:]), new["written"] | new["talk"]

    cues = {cue: _cosine(one, other) for cue, (one, other) in pairs.items() if one and other}
    cues |= {f"terms.before.{part}": log1p(len(found)) for part, found in old.items()}
    cues |= {f"terms.after.{part}": log1p(len(found)) for part, found in new.items()}
    if all_new:
        cues |= {"known": len(all_new & all_old) / len(all_new), "known_names": log1p(len(old_names & new_names))}
    if summary := new["summary"]:
        # A closing summary or a commit's subject may tell of the work on one side alone.
        of_old, of_new = summary & all_old, summary & (new["prompt"] | new["reply"] | new["written"])
        cues["summary.of_old"] = len(of_old - of_new) / len(summary)
        cues["summary.of_new"] = len(of_new - of_old) / len(summary)
    return cues


def of_hints(dispute: Dispute) -> Cues:
    old, new = dispute.previous.goal_description, dispute.next.goal_description
    if not (old and new):
        return {}
    one, other = terms(old), terms(new)
    return {"new_hint": old != new} | ({"like.hints": _cosine(one, other)} if one and other else {})


@functools.lru_cache(256)  # neighbouring disputes read the same texts
def terms(text: str) -> Terms:
    """A name stays whole, and `parse_date` is the same term as `parseDate`."""
    text = text[:_CHARACTERS]
    found: set[bytes | str] = set(text.encode(errors="replace").translate(_LOWER_OR_SPACE, b"_").split())
    if not text.isascii():
        for word in _words_in_other_scripts(text):
            # Chinese, Japanese and Korean do not part all words by spaces, so pairs of characters stand in for them.
            found.update(map(add, word, word[1:]) if word[0] >= "\u3040" else [word[:_STEM_LETTERS].lower()])
    return found - _STOP_TERMS


def _cosine(one: Terms, other: Terms) -> float:
    """Its root, as the first few shared terms say the most."""
    return 2 * sqrt(len(one & other) / sqrt(len(one) * len(other)))


def _names(found: Terms) -> Terms:
    return {term for term in found if len(term) >= _NAME_LETTERS}


def _terms_of(texts: list[str]) -> Terms:
    return terms(texts[0]) if len(texts) == 1 else set().union(*map(terms, texts))


def _terms_of_parts(parts: Parts) -> dict[str, Terms]:
    return {part: _terms_of(texts) for part, texts in parts.items()}


def _parts_before(scene: Scene) -> Parts:
    work, gap = scene.before, scene.gap
    return {
        "prompt": scene.earlier_prompts[-3:],
        "written": [edit.atoms[0].inserted for edit in work.edits[-_EDITS:]],
        "talk": [*work.remarks[-3:], *work.todos("in_progress")[-2:], *map(file_name, work.paths[-3:])],
        "summary": (scene.closing.remarks[-1:] if gap.prompts else []) + gap.commits[:1],
    }


def _parts_after(scene: Scene) -> Parts:
    work, gap, remarks = scene.after, scene.gap, scene.opening.remarks
    return {
        "prompt": gap.prompts[-3:],
        "reply": remarks[:1] + remarks[1:][-1:] + gap.todos("in_progress")[-1:],
        "written": [edit.atoms[0].inserted for edit in work.edits[:_EDITS]],
        "removed": [edit.atoms[0].deleted for edit in work.edits[:_EDITS]],
        "talk": [*work.remarks[:2], *map(file_name, work.paths[:3])],
        "summary": work.commits or scene.ahead.remarks[-1:],
    }
