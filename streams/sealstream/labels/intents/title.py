"""Picks an intent's title: of all the candidates, the one that a trained model finds to fit the edits best."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from sealstream.labels.intents.candidates import PLAN_HEADING, Candidate, derived, from_commit, is_chore, written_down
from sealstream.labels.intents.context import IntentContext
from sealstream.labels.intents.edit_titles import listed
from sealstream.labels.intents.gist import (
    Places,
    chances,
    path_words,
    places_of,
    telling,
    text_of,
    weights_of,
    word_features,
    words_by_file,
)
from sealstream.labels.intents.subjects import MAX_TITLE, VERBS, fitted, imperative, sentences
from sealstream.text.paths import file_name, kind_of
from sealstream.text.words import split_words

_POINTS_ELSEWHERE = re.compile(
    r"^\w+ that\b|\b(?:this|these|those|them|it|here|there|above|below|following|same|both|my|me|i|we|you|your)\b", re.I
)
_CODE = re.compile(r"[=|{}<>$*\\]")
_DETAIL = re.compile(r"\b(?:helper|import|variable|constant|field|function|method|call|line|tests?)\b")
_NOTE = re.compile(r"""^(?:description|name(?=: \S+ \S+ )): *["']?(.+?)["']?$""", re.MULTILINE)
_TESTS = re.compile(r"(?i:\btests?\b|regression)|Test|test_|_test")
_ADDS_TESTS = re.compile(r"(?:Add|Write|Update|Fix)(?: (?!and|with)\S+){0,3} tests?\b")
_DOCS = re.compile(r"\b(?:doc(?:s|ument\w*)?|readme|changelog|md|plan|spec|section)\b", re.IGNORECASE)
_FOREIGN_TALK = re.compile("[?\uff1f我你吗嗎]|是否|ですか|ください|して$|줘|까$")
_OPENING_HEADING = re.compile(r"\A#+ (\w.+)")
_LAST_BRACKET = re.compile(r" \(\S+\)$")
_SLASH_COMMAND = re.compile(r"(?<!\S)/[a-z]")
_REVIEW = re.compile(r"^(?:Address|Apply|Fix|Resolve)\b.*\b(?:review|comments|feedback|findings)\b")
_GOES_ON = re.compile(r"(?:review|comments|feedback|findings)\b.*(?:: | — |; |\(\S+ \S+ )")
_STEPS = frozenset({"lead-in", "remark", "named step", "to-do", "commit", "summary"})
_OF_ONE_FILE = frozenset({"new file", "Add definitions", "Remove definitions", "Add sections", "test case"})
_EXAMPLES_TRIED = 5
_MUCH = 0.35
_MOST = 0.5
_NEARLY_ALL = 0.85
_FEWEST_WORDS = 2  # that tell something; with fewer, the files are named too
_ENOUGH_TEXT = 12  # with this many words in the edits, a true title nearly always shares one


class Field(NamedTuple):
    """An intent's candidates, each with its telling words, and where each of those words turns up."""

    runners: list[tuple[Candidate, frozenset[str]]]
    by_file: Places
    places: Places
    word_features: dict[str, list[str]]


def choose_title(context: IntentContext) -> Candidate:
    if context.is_aside:
        return _aside_title(context)
    return sole_commit(context) or _best(context)


def _best(context: IntentContext) -> Candidate:
    field, weights = field_of(context), weights_of("title")
    scored = [
        (sum([value * weights.get(name, 0) for name, value in features.items()]), candidate)
        for candidate, features in described(context, field, chances(field.word_features, weights_of("gist")))
    ]
    ranked = [candidate for _, candidate in sorted(scored, key=lambda each: -each[0])]
    return _with_an_example(ranked, field.places["edits"]) if ranked else Candidate("Edit files", "paths", "files")


def _with_an_example(ranked: list[Candidate], in_edits: frozenset[str]) -> Candidate:
    """That a review was answered says nothing of what changed, so the next best title says that."""
    best = ranked[0]
    if _REVIEW.search(best.title) and not _GOES_ON.search(best.title):
        for other in ranked[1:_EXAMPLES_TRIED]:
            is_change = other.title.partition(" ")[0].lower() in VERBS and not _REVIEW.search(other.title)
            if is_change and other.source != "paths" and len(telling(other.title) & in_edits) >= _FEWEST_WORDS:
                title = fitted(f"Address review: {other.title[0].lower()}{other.title[1:]}")
                if not title.endswith("…"):
                    return other._replace(title=title, origin="review")
    return best


def sole_commit(context: IntentContext) -> Candidate | None:
    """The subject of a commit that holds nearly all these edits and no others, if they bear it out."""
    for commit in context.commits:
        if commit.is_alone and commit.purity == 1 and commit.share > _NEARLY_ALL:
            words = telling(title := from_commit(commit.subject))
            shared: set[str] = set()
            for edit in () if _REVIEW.search(title) else context.edits:
                shared |= words & telling(text_of(edit))
                if len(shared) >= _FEWEST_WORDS:
                    return Candidate(title, "commit", "commit", reach=commit.share)
    return None


def _aside_title(context: IntentContext) -> Candidate:
    """An agent's own plan or note is named as such, so that nobody takes it for the change that it describes."""
    text = "\n".join(edit.atom.inserted for edit in context.edits)
    asked = (imperative(each) or each for each in sentences(context.request) if len(split_words(each)) > 3)
    if "plan" in map(kind_of, context.paths):
        # The file's text is usually not captured, and its name is drawn at random.
        shown = (item.entry.text for item in context.after if item.entry.tool == "ExitPlanMode")
        lead, names = "Write a plan", chain(PLAN_HEADING.findall("\n".join([text, *shown])), asked)
    elif any("/memor" in path for path in context.paths):
        files = (file_name(path).removesuffix(".md").replace("_", " ") for path in context.paths)
        lead, names = "Save a note", chain(_NOTE.findall(text), (name for name in files if name != "MEMORY"))
    else:
        lead, names = "Write scratch files", chain(_OPENING_HEADING.findall(text))
    return Candidate(fitted(f"{lead}: {next(names, listed(context.paths))}"), "paths", "aside")


def final_title(chosen: Candidate, context: IntentContext, action_type: str) -> str:
    """A complaint becomes "Fix: the complaint", and a vague title or a single step gets the names of the files."""
    title = chosen.title
    if chosen.origin == "files" and action_type == "review":
        lead = "Address review comments in"
        return fitted(f"{lead} {listed(context.paths, MAX_TITLE - len(lead) - 1)}")
    if chosen.source == "request" and action_type == "fix" and "statement" in chosen.traits:
        title = fitted(f"Fix: {title}")
    if chosen.source == "paths":
        return _with_the_rest(title, context) if chosen.origin in _OF_ONE_FILE else title
    words = telling(title)
    is_vague = len(words) < _FEWEST_WORDS + bool(_POINTS_ELSEWHERE.search(title)) or "unrelated" in chosen.traits
    is_vague = (is_vague or bool(_REVIEW.search(title))) and not words & path_words(context.paths)
    is_part = chosen.reach < _MOST or chosen.source == "summary"
    is_one_step = chosen.origin in _STEPS and is_part and sum(context.paths.values()) > 1
    if context.paths and (is_vague or is_one_step) and not any(file_name(path) in title for path in context.paths):
        bare = _LAST_BRACKET.sub("", title)
        return _if_it_fits(f"{bare} ({listed(context.paths, MAX_TITLE - len(bare) - 3)})", title)
    return _with_the_rest(title, context) if is_one_step else title


def _with_the_rest(title: str, context: IntentContext) -> str:
    """A title that names some of the files goes on to the others, if they are much of the work."""
    others = [path for path in context.paths if file_name(path) not in title]
    if len(others) == len(context.paths) or sum(context.weights[path] for path in others) < _MUCH or "…" in title:
        return title
    lead = f"{title}; also edit"
    counted = _if_it_fits(f"{lead} {len(others)} other files", title) if len(others) > 1 else title
    return _if_it_fits(f"{lead} {listed(others, MAX_TITLE - len(lead) - 1)}", counted)


def _if_it_fits(longer: str, title: str) -> str:
    return longer if len(longer) <= MAX_TITLE else title


def field_of(context: IntentContext) -> Field:
    by_file = words_by_file(context)
    places, found = places_of(context, by_file), {}
    in_edits, is_several = places["edits"], sum(context.paths.values()) > 1
    by_origin: Places = defaultdict(frozenset)
    written = written_down(context)
    for candidate in written if _is_enough(written, in_edits) else written + derived(context):
        words, title = telling(candidate.title), candidate.title
        by_origin[f"from {candidate.origin}"] |= words
        # Talk in another language cannot be told from a request, and one name in it proves little.
        needed = _FEWEST_WORDS if "statement" in candidate.traits and not title.rstrip("…").isascii() else 1
        if len(in_edits) >= _ENOUGH_TEXT and len(words & in_edits) < needed:
            candidate = candidate._replace(traits=(*candidate.traits, "unrelated"))
        is_step = is_several and candidate.source == "summary" and "commit" not in candidate.origin
        if is_step and (
            is_chore(title) or (candidate.reach < _MUCH and _ADDS_TESTS.match(title) and _is_code(context))
        ):
            continue
        if not _is_ruled_out(candidate, words, words & in_edits):
            found[candidate] = words
    features = word_features(places | by_origin, frozenset[str]().union(*found.values()))
    return Field(list(found.items()), by_file, places, features)


def _is_code(context: IntentContext) -> bool:
    return any(kind_of(path) in ("code", "interface") for path in islice(context.paths, 2))


def _is_enough(written: list[Candidate], in_edits: frozenset[str]) -> bool:
    """Talk seldom beats commits of the intent's own that hold most of its edits, and it is slow to read."""
    own = (each for each in written if each.origin == "commit" and not _REVIEW.search(each.title))
    return sum(each.reach for each in own if len(telling(each.title) & in_edits) >= _FEWEST_WORDS) > _MOST


def described(
    context: IntentContext, field: Field, gist: dict[str, float]
) -> Iterator[tuple[Candidate, dict[str, float]]]:
    """Each candidate with its features. A good title has the words of the gist, and shares some with most edits."""
    places, whole = field.places, sum(gist.values()) + 0.5
    read = sum(context.weights[path] for path in field.by_file) or 1
    files = [(context.weights[path] / read / 1.5, words) for path, words in field.by_file.items()]
    breadth = min(sum(context.paths.values()).bit_length(), 6) / 3
    is_code = _is_code(context)
    for candidate, words in field.runners:
        title, origin, size = candidate.title, candidate.origin, len(words) + 1
        is_english = title.rstrip("…").isascii()
        kind = "paths" if candidate.source == "paths" else "commit" if "commit" in origin else "words"
        verb = title.partition(" ")[0].lower()
        faults = {
            "points elsewhere": _POINTS_ELSEWHERE.search(title),
            "code": _CODE.search(title) or title.count("(") != title.count(")"),
            "command": _SLASH_COMMAND.search(title),
            "detail": _DETAIL.search(title),
            "review": _REVIEW.search(title),
            "cut": title.endswith("…"),
            "tests of code": is_code and _TESTS.search(title),
            "docs of code": is_code and _DOCS.search(title),
            "no verb": verb not in VERBS and is_english,
            "not English": not is_english,
            "foreign talk": not is_english and _FOREIGN_TALK.search(title),
        }
        held = sum([gist.get(word, 0) for word in words])
        measures = {
            "gist held": 4 * held / whole,
            "gist alone": 4 * held / size,
            "in paths": 2 * len(words & places["paths"]) / size,
            "in edits": 2 * len(words & places["edits"]) / size,
            "in other work": 3 * len(words & places["other work"]) / size,
            "covers": sum([weight * min(len(words & each), 3) for weight, each in files]),
            "reach": 2 * candidate.reach,
            "breadth": breadth,
        }
        facts = [origin, f"{kind}: size {min(len(words), 7)}", f"length {len(title) // 12}"]
        features = dict.fromkeys([*facts, *filter(faults.get, faults)], 1.0)
        features[f"verb {verb}"] = 0.5
        for trait in candidate.traits:
            features[trait] = features[f"{origin}: {trait}"] = 0.7
        for name, value in measures.items():
            if value:
                features[name] = features[f"{kind if is_english else 'foreign'}: {name}"] = value
                features[f"{origin}: {name}"] = value / 2
        yield candidate, features


def _is_ruled_out(candidate: Candidate, words: frozenset[str], in_edits: frozenset[str]) -> bool:
    """Mere talk is no title. Nor is the subject of a commit with other work in it, unless these edits bear it out."""
    if candidate.source == "paths":
        return False
    if candidate.origin == "shared commit" or "shared True" in candidate.traits:
        is_mostly_ours = "purity 3" in candidate.traits and len(in_edits) >= _FEWEST_WORDS
        return not is_mostly_ours and (2 * len(in_edits) < len(words) or not words)
    if _REVIEW.search(candidate.title):
        return False
    if "${" in candidate.title:
        return True
    # Words in another language cannot be looked for in the code.
    is_foreign_order = not candidate.title.rstrip("…").isascii() and "statement" not in candidate.traits
    is_prompt_commit = candidate.origin == "commit" and "turns later 0" in candidate.traits
    return not words or ("unrelated" in candidate.traits and not is_prompt_commit and not is_foreign_order)
