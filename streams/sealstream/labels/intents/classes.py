"""The evidence for an intent's action type and domain: word and path rules that vote, and features for a model."""

import functools
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from sealstream.labels.intents.candidates import conventional_type
from sealstream.labels.intents.context import IntentContext
from sealstream.labels.intents.subjects import imperative, sentences
from sealstream.labels.linear import Group
from sealstream.text.paths import kind_of
from sealstream.text.words import split_name, stem

CLASSES = {
    "action_type": ("implement", "fix", "review", "design", "test", "deploy", "document"),
    "domain": ("backend", "frontend", "devops", "security", "documentation", "architecture"),
}
_PATHS_READ = 12
_VOTE_WEIGHT = 0.9
_VERB_WEIGHTS = {"implement": 1.2, "design": 4.0, "deploy": 4.0}


class Vote(NamedTuple):
    value: str
    weight: float
    reason: str


def _words(pattern: str) -> re.Pattern[str]:
    """Matches lower-case text. A space in the pattern separates choices, and an underscore stands for a space."""
    return re.compile(r"\b(?:" + "|".join(pattern.split()).replace("_", "[ -]") + r")\b")


_DESIGN = re.compile(r"design|architecture|\b(adrs?|rfcs?|plans?|proposals?|specs?)\b")

_REVIEW = _words(r"""
    (pr|review|reviewer|bot|inline)_(comment|finding|feedback|suggestion)s? (code|pr)_review reviewers? findings? nits?
    nitpicks? bugbot coderabbit\w* copilot_(comment|review)s? (high|medium|low)_severity from_(the|a|another)_review
    (comments?|feedback)_(on|from|in)_(the_|this_)?(pr|pull_request|review)
    valid_(catch|catches|point|concern|comment)s? (another|other|more|new)_(comment|review|feedback)s?""")
_GRADED = re.compile(
    r"^\W*(?:\d+\W+)?(?:high|medium|low|critical|major|minor|p[0-3])\W*[:\])]|^/\S*review|#discussion_r", re.M
)
_FAULT = _words(r"""
    fix(es|ed|ing)? bugs? broken breaks? crash\w* fail(s|ed|ing|ure)? regress\w+ wrong incorrect\w* flaky panic\w*
    traceback exception conflicts? (not|isn't|doesn't|didn't|don't|won't)_work\w* hangs? stuck leak\w* typos? missing
    not_found \w*errors? segfault\w* unexpected\w* strange weird off_by_\w+ ignores
    lint(er|ing)? times?_out""")
_MENDING = _words("fix(es)? bugs? missing wrong incorrect")
_DIAGNOSIS = _words(r"""
    (real|the|a)_bug root_cause the_(issue|problem|culprit|cause|fix)(?=:|_is|_was) (found|see)_(it|the_(issue|problem))
    (apply|implement)_the_fix reproduc\w+ that's_(why|the_cause)""")
_ACTION_OF_VERB = {
    verb: action
    for action, verbs in {
        "fix": "fix correct repair resolve restore stop prevent avoid tolerate guard patch debug revert handle",
        "implement": "add implement create build introduce support expose refactor extract simplify migrate rename"
        " log redact",
        "review": "address review audit",
        "design": "design",
        "test": "test cover assert",
        "deploy": "deploy",
        "document": "document describe explain",
    }.items()
    for verb in verbs.split()
}
_ACTION_OF_TYPE = {"feat": "implement", "refactor": "implement", "perf": "implement", "fix": "fix"}
_ADDS_TESTS = re.compile(
    r"\b(?:add|write|create|extend|improve|expand)(?: (?!with|and)\S+){0,5} (?:tests?|coverage|benchmarks?)\b"
)

_SECURITY = _words(r"""
    secur(e|ity) vulnerab\w+ cves? xss csrf ssrf injection credentials? passwords? secrets? redact\w* auth oauth2?
    authenticat\w+ authoriz\w+ (en|de)crypt\w* tls traversal firewall pii jwt saniti[sz]\w+ privileges? api_keys?""")
_SECURITY_PATH = re.compile(r"\b(o?auth[nz]?|security|credentials?|redact\w*|crypto|secrets?)\b")
_STRUCTURE = _words(r"""
    architectur\w+ restructur\w+ decoupl\w+ monolith\w* modulari[sz]\w+ abstractions?
    (into|own)_(\w+_)?(package|module)s? (extract|introduce|behind)_(\w+_){0,3}(interface|package|layer|module)s?""")
_OPERATIONS = _words(r"ci github_actions? docker\w* kubernetes helm terraform deploy\w* systemd nginx cron")


def blended(shares: dict[str, float], votes: list[Vote]) -> dict[str, float]:
    """The votes count a second time, because the model has seen few goals of the rare classes."""
    return {
        name: share * math.exp(_VOTE_WEIGHT * sum(vote.weight for vote in votes if vote.value == name))
        for name, share in shares.items()
    }


def features(title: str, context: IntentContext, votes: list[Vote]) -> list[Group]:
    """What the trained models see: the rules' votes, the kinds and names of the files, and the words."""
    paths = list(context.paths)[:_PATHS_READ]
    inserted = sum(edit.atom.inserted_characters for edit in context.edits)
    deleted = sum(edit.atom.deleted_characters for edit in context.edits)
    facts = [
        f"verb {title.partition(' ')[0].lower()}",
        f"size {inserted.bit_length() // 2}",
        f"growth {min(inserted // (deleted + 50), 15).bit_length()}",
        f"files {len(context.paths).bit_length()}",
        *{f"type {conventional_type(commit.subject)}" for commit in context.commits},
        *{f"change {context.changes.get(path, 'modified')}" for path in paths},
    ]
    texts = {
        "title": (1.6, title),
        "path": (1.4, " ".join(path[-80:] for path in paths)),
        "request": (1.0, context.request[:250]),
        "reply": (0.8, " ".join(text[:150] for text in [*context.lead_in[:2], context.summary])),
    }
    groups: list[Group] = [(0.5, facts)]
    groups += [(vote.weight / 2, [f"vote {vote.value}"]) for vote in votes]
    groups += [(share, [f"kind {kind}"]) for kind, share in _shares(context).items()]
    groups += [(1 / len(paths), [f"ending {path.rpartition('.')[2][-8:]}"]) for path in paths]
    return groups + [_word_group(place, weight, text) for place, (weight, text) in texts.items()]


@functools.lru_cache(maxsize=4)  # the action's model and the domain's read the same words
def _word_group(place: str, weight: float, text: str) -> Group:
    words = {f"{place} {stem(word)}" for word in set(split_name(text))}
    return weight / (len(words) + 4) ** 0.5, words


def action_votes(title: str, context: IntentContext) -> Iterator[Vote]:
    shares, title = _shares(context), title.lower()
    request = context.request.lower() if context.requests else ""
    reply = "\n".join(context.lead_in).lower()
    yield Vote("implement", 1.0, "most work is new work")
    if action := _ACTION_OF_VERB.get(verb := title.split(": ", 1)[-1].partition(" ")[0]):
        yield Vote(action, _VERB_WEIGHTS.get(action, 1.3), f"the title says '{verb}'")
    verb = (imperative(next(sentences(request), "")) or "").partition(" ")[0]
    if (action := _ACTION_OF_VERB.get(verb)) and not title.startswith(verb):
        yield Vote(action, 0.6, f"the request says '{verb}'")
    if context.commits and (action := _ACTION_OF_TYPE.get(kind := conventional_type(context.commits[0].subject))):
        yield Vote(action, 1.0, f"the commit's type is '{kind}'")
    yield from _cued("review", _REVIEW, title=(title, 2.5), request=(request, 3.4), reply=(reply, 0.9))
    yield from _cued("review", _GRADED, request=(request, 2.8))
    # "Login crashes" is a complaint, but "Log each crash" is not.
    yield from _cued("fix", _FAULT, request=(request, 0.3 if verb else 1.1), reply=(reply, 0.4))
    yield from _cued("fix", _DIAGNOSIS, reply=(reply, 0.9), summary=(context.summary.lower(), 0.5))
    yield from _cued("fix", _MENDING, title=(title, 0.4))
    if shares["test"] > 0.7:
        yield Vote("test", 1.4 * shares["test"], "the edits are to tests")
    if shares["test"] > 0.3 or not context.paths:
        yield from _cued("test", _ADDS_TESTS, title=(title, 1.8))
    if shares["prose"] > 0.8:
        yield Vote("design" if _is_design(title, context) else "document", 2.9, "the edits are to prose")


def domain_votes(title: str, context: IntentContext) -> Iterator[Vote]:
    shares, title, request = _shares(context), title.lower(), context.request.lower()
    yield Vote("backend", 0.5 + 1.5 * (shares["code"] + shares["test"]), "the edits are to code")
    yield Vote("frontend", 4 * shares["interface"], "the edits are to views or styles")
    yield Vote("devops", 3.2 * shares["operations"], "the edits are to build or system files")
    yield Vote("documentation", 3 * shares["prose"] ** 2, "the edits are to prose")
    if shares["prose"] > 0.8 and _is_design(title, context):
        yield Vote("architecture", 3.1, "the edits are to a design")
    guarded = sum(count for path, count in context.paths.items() if _SECURITY_PATH.search(path.lower()))
    yield Vote("security", 1.6 * guarded / (sum(context.paths.values()) or 1), "the files are about security")
    yield from _cued(
        "security", _SECURITY, title=(title, 1.6), request=(request, 0.6), summary=(context.summary.lower(), 0.6)
    )
    yield from _cued("architecture", _STRUCTURE, title=(title, 2.6), request=(request, 0.6))
    yield from _cued("devops", _OPERATIONS, title=(title, 0.8))


def _cued(value: str, cues: re.Pattern[str], **texts: tuple[str, float]) -> Iterator[Vote]:
    for place, (text, weight) in texts.items():
        if found := cues.search(text):
            yield Vote(value, weight, f"the {place} says '{' '.join(found[0].split())}'")


def _shares(context: IntentContext) -> dict[str, float]:
    """The share of the edits that went to each kind of file."""
    shares: dict[str, float] = defaultdict(float)
    total = sum(context.paths.values())
    for path, count in context.paths.items():
        shares[kind_of(path)] += count / total
    shares["prose"] = shares["docs"] + shares["plan"]
    return shares


def _is_design(title: str, context: IntentContext) -> bool:
    """New prose that calls itself a design or a plan. An edit of an old one only documents."""
    named = _DESIGN.search(title) or all(_DESIGN.search(path.lower()) for path in context.paths)
    growth = sum(edit.atom.inserted_characters - 4 * edit.atom.deleted_characters for edit in context.edits)
    return bool(named) and growth > 2_000


VOTERS = {"action_type": action_votes, "domain": domain_votes}
