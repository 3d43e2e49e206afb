"""Picks an intent's title: of all that the run said, the subject that best fits the edits."""

import re
from collections.abc import Iterator
from os.path import commonprefix

from sealstream.labels.intent_evidence import Evidence
from sealstream.labels.records import TitleSource
from sealstream.labels.title_verbs import VERBS
from sealstream.labels.title_wording import fitted, imperative, plain, sentences

_CONVENTIONAL = re.compile(
    r"(feat|fix|docs?|tests?|refactor|perf|style|chore|build|ci|revert)(?:\([^()]*\))?!?: *(.+)", re.IGNORECASE
)
_VERB_OF_TYPE = {"feat": "add", "fix": "fix", "doc": "document", "docs": "document", "test": "test", "tests": "test"}
_HEADING = re.compile(
    r"^# +(?:(?:\w+ )?[Pp]lan *(?::|-|—|for) *)?(.+?)(?: *[-—:]? (?:Implementation )?Plan)?$", re.MULTILINE
)
_WORD = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{2,}(?![a-z])")
_EMPTY_WORDS = frozenset(
    """the this that these those them they and for with all both any some one two three four five its our your their
    other same following remaining above below here there now again also too change changes issue issues thing things
    code file files fix fixes edit edits plan item items first second last rest everything sure what how you are was
    has have not from into then properly needed necessary approach suggestion suggestions option""".split()  # noqa: SIM905
)
_POINTS_ELSEWHERE = re.compile(
    r"\b(?:this|these|those|them|it|here|there|above|below|following|same|both|my|me|i|we|you|your)\b", re.I
)

_TRUST: dict[TitleSource, float] = {"plan": 3.0, "request": 1.6, "summary": 1.2, "goal": 1.0}
_GOOD_ENOUGH = 0.8


def conventional_type(subject: str) -> str:
    """The "fix" of "fix(parser): ...", or nothing."""
    return match[1].lower() if (match := _CONVENTIONAL.fullmatch(subject)) else ""


def choose_title(evidence: Evidence) -> tuple[str, TitleSource]:
    for subject in evidence.commits:
        if len((title := _from_commit(subject)).split()) > 1:
            return title, "commit"
    edited = _stems(" ".join([*evidence.paths, evidence.inserted]))
    scored = [(trust + _merit(title, edited), title, source) for title, source, trust in _candidates(evidence)]
    score, title, source = max(scored, key=lambda each: each[0], default=(0.0, "", "paths"))
    return (title, source) if score >= _GOOD_ENOUGH else _last_resort(evidence)


def _from_commit(subject: str) -> str:
    if not (match := _CONVENTIONAL.fullmatch(subject)):
        return fitted(subject)
    verb = "" if match[2].split(" ")[0].lower() in VERBS else _VERB_OF_TYPE.get(match[1].lower(), "")
    return fitted(f"{verb} {match[2]}")


def _candidates(evidence: Evidence) -> Iterator[tuple[str, TitleSource, float]]:
    """Each subject that can be made, with how far its source and its place there are to be trusted."""
    plans = [text for text in evidence.requests if "plan" in text[:40].lower()]
    for plan in (evidence.plan, *plans):
        if heading := _HEADING.search(plan):
            yield fitted(heading[1].replace("`", "")), "plan", _TRUST["plan"]
    texts: list[tuple[str, TitleSource, float]] = [
        *((text, "request", -0.5 * age) for age, text in enumerate(evidence.requests)),
        (evidence.summary, "summary", 0),
        *((text, "summary", -0.2) for text in evidence.lead_in[:4]),
        *((text, "goal", 0) for text in evidence.hints),
    ]
    for text, source, bias in texts:
        subjects = filter(None, map(imperative, sentences(text)))
        for place, subject in enumerate(subjects):
            yield fitted(subject), source, _TRUST[source] + bias - 0.25 * place


def _merit(title: str, edited: set[str]) -> float:
    """A good title stands alone, has a few telling words, and shares them with the edits."""
    telling = _stems(title.partition(" ")[2])
    return (
        (-3.0, -1.2, -0.3, 0.1, 0.3)[min(len(telling), 4)]
        + 1.2 * len(telling & edited) / (len(telling) + 1)
        - 0.6 * len(_POINTS_ELSEWHERE.findall(title))
        - 0.6 * title.endswith("…")
    )


def _stems(text: str) -> set[str]:
    return {word[:5] for word in map(str.lower, set(_WORD.findall(text))) if word not in _EMPTY_WORDS}


def _last_resort(evidence: Evidence) -> tuple[str, TitleSource]:
    if evidence.paths:
        return fitted(_name_files(evidence)), "paths"
    if hint := next(filter(None, map(fitted, evidence.hints)), ""):
        return hint, "goal"
    return (request, "request") if (request := fitted(evidence.request)) else ("Edit files", "paths")


def _name_files(evidence: Evidence) -> str:
    paths = [plain(path).replace("\\", "/") for path in sorted(evidence.paths, key=lambda path: -evidence.paths[path])]
    names = list(dict.fromkeys(path.rpartition("/")[2] for path in paths))
    if len(names) <= 2:
        return "Update " + " and ".join(names)
    folder = commonprefix(paths).rpartition("/")[0].rpartition("/")[2]
    return f"Update {names[0]} and {len(paths) - 1} other files" + (f" in {folder}" if folder else "")
