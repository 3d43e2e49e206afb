"""Picks an intent's title: of all the candidates, the one that a trained model finds to fit the edits best."""

import functools
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from sealstream.labels.intents.candidates import Candidate, aside_title, candidates, from_commit
from sealstream.labels.intents.context import IntentContext
from sealstream.labels.intents.edit_titles import listed
from sealstream.labels.intents.subjects import MAX_TITLE, VERBS, fitted
from sealstream.labels.linear import Group, trained
from sealstream.text.paths import file_name
from sealstream.text.words import STOP_WORDS, name_parts, stem

_EMPTY_WORDS = STOP_WORDS | frozenset(
    """two three four five following remaining above below change changes issue issues thing things code file files
    fix fixes edit edits plan item items first second last rest everything sure properly needed necessary approach
    suggestion suggestions option wip stuff misc minor cleanup review reviews comment comments feedback finding
    findings pr unresolved using left address update add implement implementation task tasks step phase batch round
    new""".split()  # noqa: SIM905
)
_POINTS_ELSEWHERE = re.compile(
    r"^\w+ that\b|\b(?:this|these|those|them|it|here|there|above|below|following|same|both|my|me|i|we|you|your)\b", re.I
)
_CODE = re.compile(r"[=|{}<>$*\\]")
_DETAIL = re.compile(r"\b(?:helper|import|variable|constant|field|function|method|call|line|tests?)\b")
_CHORE = re.compile(
    r"\bimports?\b|\bto the state\b|\bstate variable|\b(?:at|on) line \d|\bthe helper\b|^\w+ (?:it|them)\b"
)
_LAST_BRACKET = re.compile(r" \(\S+\)$")
_SLASH_COMMAND = re.compile(r"(?<!\S)/[a-z]")
_REVIEW = re.compile(r"^Address\b.*\b(?:review|comments|feedback|findings)")
_STEPS = frozenset({"lead-in", "remark", "named step", "to-do", "commit", "summary"})
_OF_ONE_FILE = frozenset({"new file", "Add definitions", "Remove definitions", "Add sections", "test case"})
_MUCH = 0.35
_MOST = 0.5
_NEARLY_ALL = 0.85
_NEIGHBOURS_READ = 4
_FEWEST_WORDS = 2  # that tell something; with fewer, the files are named too
_ENOUGH_TEXT = 12  # with this many words in the edits, a true title nearly always shares one


def choose_title(context: IntentContext) -> Candidate:
    if context.is_aside:
        return aside_title(context)
    if commit := _sole_commit(context):
        return commit
    model = trained("intent", "title")
    scored = [(model.score(groups), candidate) for candidate, groups in described(context)]
    return max(scored, key=lambda each: each[0])[1] if scored else Candidate("Edit files", "paths", "files")


def _sole_commit(context: IntentContext) -> Candidate | None:
    """The subject of a commit that holds nearly all these edits and no others, if they bear it out."""
    for commit in context.commits:
        if commit.is_alone and commit.purity == 1 and commit.share > _NEARLY_ALL:
            words = telling(title := from_commit(commit.subject))
            shared = words & set().union(*_words_by_file(context).values())
            if len(shared) >= _FEWEST_WORDS and not _REVIEW.search(title):
                return Candidate(title, "commit", "commit", reach=commit.share)
    return None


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
    is_vague = (is_vague or bool(_REVIEW.search(title))) and not words & _path_words(context)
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


def described(context: IntentContext) -> Iterator[tuple[Candidate, list[Group]]]:
    """Each candidate with its features. A good title shares words with most of the edits, and with other candidates."""
    found = [(each, telling(each.title)) for each in candidates(context)]
    by_origin = {(each.origin, word) for each, words in found if each.source != "paths" for word in words}
    origins = Counter(word for _, word in by_origin)
    by_file = _words_by_file(context)
    in_paths, in_edits = _path_words(context), set[str]().union(*by_file.values())
    in_other_work = _neighbours_words(context) - in_edits
    in_request, in_summary = telling(context.request), telling(context.summary)
    read = sum(context.weights[path] for path in by_file) or 1
    breadth = min(sum(context.paths.values()).bit_length(), 6) / 3
    for candidate, words in found:
        title, origin, size = candidate.title, candidate.origin, len(words) + 1
        shared = words & in_edits
        # Talk in another language cannot be told from a request, and one name in it proves little.
        needed = _FEWEST_WORDS if "statement" in candidate.traits and not title.rstrip("…").isascii() else 1
        if len(in_edits) >= _ENOUGH_TEXT and len(shared) < needed:
            candidate = candidate._replace(traits=(*candidate.traits, "unrelated"))
        is_chore = candidate.source == "summary" and sum(context.paths.values()) > 1 and _CHORE.search(title)
        if (is_chore and "commit" not in origin) or _is_ruled_out(candidate, words, shared):
            continue
        kind = "paths" if candidate.source == "paths" else "commit" if "commit" in origin else "words"
        verb = title.partition(" ")[0].lower()
        faults = {
            "points elsewhere": _POINTS_ELSEWHERE.search(title),
            "code": _CODE.search(title) or title.count("(") != title.count(")"),
            "command": _SLASH_COMMAND.search(title),
            "detail": _DETAIL.search(title),
            "cut": title.endswith("…"),
            "no verb": verb not in VERBS and title.isascii(),
            "not English": not title.rstrip("…").isascii(),
            "unrelated": "unrelated" in candidate.traits,
        }
        measures = {
            "in paths": 2 * len(words & in_paths) / size,
            "in edits": 2 * len(shared) / size,
            "in other work": 3 * len(words & in_other_work) / size,
            "in request": 2 * len(words & in_request) / size,
            "in summary": 2 * len(words & in_summary) / size,
            "agreed": sum(min(origins[word] - (kind != "paths"), 3) for word in words) / size,
            "covers": sum(context.weights[path] * min(len(shared & by_file[path]), 3) for path in by_file) / read / 1.5,
            "reach": 2 * candidate.reach,
            "breadth": breadth,
        }
        named = [origin, *(f"{origin}: {trait}" for trait in candidate.traits), f"{kind}: size {min(len(words), 7)}"]
        groups: list[Group] = [
            (1.0, named + [name for name, is_found in faults.items() if is_found]),
            (0.4, [f"verb {verb}", *(f"word {word}" for word in set(title.lower().split()[1:]))]),
        ]
        groups += [(value, (f"{kind}: {name}", f"{origin}: {name}")) for name, value in measures.items() if value]
        yield candidate, groups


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


def telling(text: str) -> frozenset[str]:
    """The stems of the words that say what something is about."""
    return frozenset(filter(None, map(_telling_stem, name_parts(text))))


@functools.lru_cache(maxsize=1 << 15)
def _telling_stem(part: str) -> str:
    word = part.lower()
    return stem(word) if len(word) > 1 and word not in _EMPTY_WORDS else ""


def _words_by_file(context: IntentContext) -> dict[str, frozenset[str]]:
    texts = {edit.path: _without_ending(edit.path) for edit in context.edits}
    for edit in context.edits:
        texts[edit.path] += f" {edit.added[:400]} {edit.removed[:150]}"
    return {path: telling(text) for path, text in texts.items()}


def _neighbours_words(context: IntentContext) -> frozenset[str]:
    """The words of the nearest edits of other intents."""
    sides = (item for item in reversed(context.earlier) if item.atoms), (item for item in context.later if item.atoms)
    items = [item for side in sides for item in islice(side, _NEIGHBOURS_READ)]
    return telling(" ".join(f"{''.join(item.entry.paths[:1])[-40:]} {item.atoms[0].inserted[:150]}" for item in items))


def _path_words(context: IntentContext) -> frozenset[str]:
    return telling(" ".join(map(_without_ending, islice(context.paths, 12))))


def _without_ending(path: str) -> str:
    return path[-60:].rpartition(".")[0] or path[-60:]
