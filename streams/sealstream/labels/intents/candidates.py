"""Lists every title that an intent could have: from commits, plans, to-do items, what was said, and the edits alone."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from sealstream.labels.intents.commits import bulk
from sealstream.labels.intents.context import IntentContext, said, until_request
from sealstream.labels.intents.edit_titles import edit_titles, listed
from sealstream.labels.intents.subjects import MAX_TITLE, VERBS, fitted, imperative, joined, sentences, statement
from sealstream.labels.records import TitleSource
from sealstream.model.entry import NO_DETAILS
from sealstream.text.paths import file_name, kind_of
from sealstream.text.words import split_words, stems

_TYPES = "feat|fix|docs?|tests?|refactor|perf|style|chore|build|ci|revert"
_CONVENTIONAL = re.compile(rf"(?:\W+ |:\w+: )?({_TYPES}|\w+(?=\())(?:\(([^()]*)\))?!?: *(.+)", re.IGNORECASE)
_LEAD_OF_TYPE = {"fix": "Fix", "doc": "Docs", "docs": "Docs", "test": "Tests", "tests": "Tests", "revert": "Revert"}
_UNFINISHED = re.compile(r"^(?:\W*wip\b|fixup!|squash!|amend!|checkpoint$|merge (?:branch|remote|pull))|\$[\w{(]", re.I)
_TRIMMINGS = re.compile(r"^fixup: |^\[Phase \d+\] | (?:Entire-Checkpoint|Co-Authored-By): .*")
_QUOTED_SUBJECT = re.compile(rf"\b(?:{_TYPES})(?:\([^()\n]*\))?!?: [^\n`\"|*\[]{{12,}}(?=[\n`\"|*]|$)")
_PULL_REQUEST = re.compile(r"""gh pr create\b.*?(?:--title|-t)[ =](?:"([^"\n]+)"|'([^'\n]+)')""", re.DOTALL)
_HEADING = re.compile(
    r"^# +(?:(?:\w+ )?[Pp]lan[o]? *(?::|-|—|for) *)?(.+?)(?: [-—])?(?: Implementation)?(?: Plan)?$", re.M
)
_NOTE = re.compile(r"""^(?:description|name(?=: \S+ \S+ )): *["']?(.+?)["']?$""", re.MULTILINE)
_OFFER = re.compile(
    r"\?|\b(?:want me|if you|would you|should i|shall i|you can|you'll|you could|you may|next step)", re.I
)
# Chinese, Japanese and Korean have no imperative to look for at the start, so a word for a change stands in for it.
_CHANGE_WORD = re.compile(
    "追加|修正|実装|更新|削除|変更|作成|置き換|移行|增加|添加|新增|修复|修復|删除|刪除|改为|改成|优化|實作|추가|수정|구현|삭제|변경"
)
# An order with a verb that is not in our list.
_ORDER = re.compile(
    r"(?!(?:in|on|at|for|with|from|of|to|as|if|is|are|was|all)\b)[a-z]+ (?:the|an?|our|every|each) ", re.I
)
_ONLY_LOOKS = re.compile(
    r"(?:read|audit|trace|inspect|explore|investigate|research|understand|analy[sz]e|check|confirm|verify|run|gather|review"
    r"|ask|offer|present|commit|push|merge to|open (?:a |the )?pr)\b",
    re.IGNORECASE,
)
# "Step 4:" and its like number a piece of work, and say nothing of it.
_NUMBERING = re.compile(
    r"^(?:(?:step|task|phase|fix|item|part|wave|issue|finding|batch|pr) ?#?[A-Z]?\d[\w.]*|[A-Z]\d*(?=:)|#?\d[\d.]*)"
    r" ?[:.)—-] +|\s*[\u2705\u2713].*",
    re.IGNORECASE,
)
_ASKS_WHY = re.compile(r"\b(?:investigate|find out|figure out|check|look into)(?: as to)? why (.+)", re.IGNORECASE)
_NEXT_PIECE = re.compile(r"(?:Now|Next),? (?:for )?(the (?:\S+ ){2,}\S+)")
_NAMED_PIECE = re.compile(r"^(?:#+ |\*\*)?(?:Step|Task|Phase|Fix) #?\d\w* ?[:—-] +([^\n*]+?)(?:\. |[*\n]|$)", re.M)
_PLAN_FILE = re.compile(r"(?:^|/)(?:plan-)?\d{4}-\d\d-\d\d[\d_-]*([a-z]+(?:-[a-z\d]+)+)\.md")

_SENTENCES_READ = 6
_REMARKS_READ = 5
_COMMITS_READ = 6
_ENTRIES_BACK = 40
_SMALLEST_PART = 0.15  # of a commit that is this intent


class Candidate(NamedTuple):
    title: str
    source: TitleSource
    origin: str  # more exactly where it was found
    traits: tuple[str, ...] = ()
    reach: float = 0  # the share of the intent's edits that came with it, where the log shows that


def conventional_type(subject: str) -> str:
    """The "fix" of "fix(parser): ...", or nothing."""
    return match[1].lower() if (match := _CONVENTIONAL.fullmatch(subject)) else ""


def from_commit(subject: str) -> str:
    """The subject without its conventional prefix, or nothing if it is only a placeholder."""
    subject = _TRIMMINGS.sub("", subject)
    if not (match := _CONVENTIONAL.fullmatch(subject)):
        return "" if _UNFINISHED.search(subject) else fitted(subject)
    kind, scope, rest = match[1].lower(), match[2] or "", match[3]
    if _UNFINISHED.search(rest):
        return ""
    if kind in _LEAD_OF_TYPE and (kind == "revert" or rest.partition(" ")[0].lower() not in VERBS):
        rest = f"{_LEAD_OF_TYPE[kind]}: {rest}"
    scoped = f"{rest} ({scope})"
    return fitted(scoped if len(scoped) <= MAX_TITLE and stems(scope) - stems(rest) else rest)


def candidates(context: IntentContext) -> list[Candidate]:
    found = [*_commits(context), *_plans(context), *_todos(context), *_requests(context), *_remarks(context)]
    names = [(file_name(path), weight) for path, weight in islice(context.weights.items(), 8)]
    for origin, title in edit_titles(context):
        found.append(Candidate(title, "paths", origin, (), sum(weight for name, weight in names if name in title)))
    return [each for each in found if each.title]


def aside_title(context: IntentContext) -> Candidate:
    """An agent's own plan or note is named as such, so that nobody takes it for the change that it describes."""
    text = "\n".join(edit.atom.inserted for edit in context.edits)
    if "plan" in map(kind_of, context.paths):
        # The file's text is usually not captured, and its name is drawn at random.
        shown = (item.entry.text for item in context.after if item.entry.tool == "ExitPlanMode")
        asked = (imperative(each) or each for each in sentences(context.request) if len(split_words(each)) > 3)
        lead, names = "Write a plan", chain(_HEADING.findall("\n".join([text, *shown])), asked)
    elif any("memor" in path for path in context.paths):
        files = (file_name(path).removesuffix(".md").replace("_", " ") for path in context.paths)
        lead, names = "Save a note", chain(_NOTE.findall(text), (name for name in files if name != "MEMORY"))
    else:
        lead, names = "Write scratch files", chain()
    return Candidate(fitted(f"{lead}: {next(names, listed(context.paths))}"), "paths", "aside")


def _commits(context: IntentContext) -> Iterator[Candidate]:
    commits = [commit for commit in context.commits if commit.purity > _SMALLEST_PART]
    largest = sorted(commits, key=lambda commit: -commit.share)[:_COMMITS_READ]
    own, has_feature = [], any(conventional_type(commit.subject) == "feat" for commit in commits)
    for place, commit in enumerate(commits):
        if commit in largest or not place:
            is_own = commit.is_alone and commit.purity > 0.8
            traits = (
                f"purity {int(4 * commit.purity)}",
                f"alone {commit.is_alone}",
                f"type {conventional_type(commit.subject)}",
                f"turns later {min(commit.turns_later, 2)}",
                "only" if len(commits) == 1 else f"place {min(place, 2)}",
                f"serves a feature {has_feature and conventional_type(commit.subject) != 'feat'}",
            )
            origin = "commit" if is_own else "shared commit"
            candidate = Candidate(from_commit(commit.subject), "commit", origin, traits, commit.share)
            own += [candidate] * is_own
            yield candidate
    yield from _joined(own)
    shared = (f"shared {any(commit.purity <= 0.8 for commit in context.commits)}",)
    for item in context.after:
        if item.entry.role == "assistant" and ": " in item.entry.text:
            for subject in _QUOTED_SUBJECT.findall(item.entry.text):
                yield Candidate(from_commit(subject.strip()), "summary", "quoted commit", shared)
        elif not item.entry.role and (request := _PULL_REQUEST.search(item.entry.text)):
            yield Candidate(from_commit(request[1] or request[2]), "summary", "pull request", shared)


def _plans(context: IntentContext) -> Iterator[Candidate]:
    for item in [*context.before, *context.during]:
        entry = item.entry
        if item.atoms:
            text = item.atoms[0].inserted if entry.paths and kind_of(entry.paths[0]) == "plan" else ""
        else:
            text = (
                entry.text
                if entry.tool == "ExitPlanMode" or (entry.role == "user" and "plan" in entry.text[:40].lower())
                else ""
            )
        if heading := _HEADING.search(text):
            title = from_commit(_unnumbered(heading[1]))
            title = f"Implement {title}" if title.startswith("/") else title
            if item.atoms and all(kind_of(path) == "plan" for path in context.paths):
                title = f"Write a plan: {title}"
            yield Candidate(fitted(title), "plan", "plan", (f"turn goes on {_turn_goes_on(context)}",))
    for path in context.paths:
        if named := _PLAN_FILE.search(path[-120:]):
            yield Candidate(fitted(named[1].replace("-", " ")), "plan", "plan's name")
            break


def _todos(context: IntentContext) -> Iterator[Candidate]:
    """Each item reaches the edits that were made while it was under way, or just before it was ticked off."""
    edits: Counter[str] = Counter()
    current, unclaimed = "", 0
    for item in [*context.earlier[-_ENTRIES_BACK:], *context.before]:
        for todo in (item.entry.details or NO_DETAILS).todos:
            current = todo.text if todo.status == "in_progress" else "" if todo.text == current else current
    for item in [*context.during, *until_request(context.after)]:
        if item.atoms:
            edits[current] += 1
            unclaimed += not current
        for todo in (item.entry.details or NO_DETAILS).todos:
            if todo.status == "completed" and todo.text not in edits:
                edits[todo.text], unclaimed = unclaimed, 0
            current = todo.text if todo.status == "in_progress" else "" if todo.text == current else current
    texts = [text for text in edits if text and not _ONLY_LOOKS.match(_unnumbered(text))]
    total, count = sum(bool(item.atoms) for item in context.during), f"of {min(len(texts), 3)}"
    found = [
        Candidate(fitted(_unnumbered(text)), "plan", "to-do", (f"place {min(place, 2)}", count), edits[text] / total)
        for place, text in enumerate(texts[:_SENTENCES_READ])
    ]
    yield from [*found, *_joined(found)]


def _joined(steps: list[Candidate]) -> Iterator[Candidate]:
    """The two largest steps in one title, if they fit."""
    largest = sorted((step for step in steps if step.title), key=lambda step: -step.reach)[:2]
    if len(largest) == 2:
        first, second = sorted(largest, key=steps.index)
        if title := joined(first.title, second.title):
            traits = (f"of {min(len(steps), 4)}",)
            yield Candidate(title, first.source, f"two of {first.origin}", traits, first.reach + second.reach)


def _unnumbered(text: str) -> str:
    return _NUMBERING.sub("", text.replace("`", "").replace("**", ""))


def _requests(context: IntentContext) -> Iterator[Candidate]:
    goes_on, turns = f"turn goes on {_turn_goes_on(context)}", _edits_after("user", context)
    for age, text in enumerate(context.requests):
        yield from _subjects(text, "request", "request", f"age {age}", goes_on, statements=1, reach=turns[0][1])
    for text, reach in sorted(turns[1:], key=lambda turn: -turn[1])[:2]:
        yield from _subjects(text, "request", "later request", reach=reach)
    if not context.requests:
        yield from _subjects(context.request, "request", "earlier request")
    if not context.during or not context.request:
        for hint in context.hints:
            yield from _subjects(hint, "goal", "request", "age 0", statements=1, reach=1)


def _remarks(context: IntentContext) -> Iterator[Candidate]:
    turns, steps = _edits_after("user", context), _edits_after("assistant", context)
    prompted = f"prompted {bool(context.requests)}"
    for age, text in enumerate(context.lead_in[:_REMARKS_READ]):
        yield from _subjects(text, "summary", "lead-in", f"age {min(age, 3)}", prompted, reach=steps[0][1])
    before = context.before[::-1]
    yield from _subjects(next(said("assistant", before[len(until_request(before)) :]), ""), "summary", "proposal")
    for text in context.lead_in[:2]:
        for piece in _NAMED_PIECE.findall(text)[-1:]:
            yield Candidate(fitted(_unnumbered(piece)), "summary", "named step", reach=steps[0][1])
    for text, reach in sorted(steps[1:], key=lambda step: -step[1])[:_REMARKS_READ]:
        if text != context.summary:
            yield from _subjects(text, "summary", "remark", reach=reach)
    last_turn = [] if _turn_goes_on(context) else list(said("assistant", until_request(context.after)))
    for text, reach in (dict.fromkeys(last_turn[-1:], turns[-1][1]) | {context.summary: turns[0][1]}).items():
        first = f"first turn {text == context.summary}"
        told = list(_subjects(text, "summary", "summary", first, statements=3, reach=reach))
        orders = [each._replace(reach=reach / 2) for each in told if "order" in each.traits and each.title.isascii()]
        yield from [*told, *_joined(orders)]


def _edits_after(role: str, context: IntentContext) -> list[tuple[str, float]]:
    """Each thing that the role said among the edits, and the share of them made before it spoke again.

    The first has no text, and has the edits that were made before it spoke at all.
    """
    texts, sizes = [""], [0.0]
    for item in context.during:
        if item.atoms:
            sizes[-1] += bulk(item)
        elif item.entry.role == role and item.entry.text.strip():
            texts.append(item.entry.text)
            sizes.append(0)
    total = sum(sizes) or 1
    return [(text, size / total) for text, size in zip(texts, sizes, strict=True)]


def _subjects(
    text: str, source: TitleSource, origin: str, *traits: str, statements: int = 0, reach: float = 0
) -> Iterator[Candidate]:
    """A title from each sentence that tells of a change. The first few `statements` may also stand as they are."""
    count = 0
    for place, sentence in enumerate(islice(sentences(text), 2 * _SENTENCES_READ)):
        if sentence.endswith("\uff1a") or (origin == "summary" and _OFFER.search(sentence)):
            continue
        if source == "request" and (fault := _ASKS_WHY.search(sentence)):
            subject, form = fault[1].rstrip(".?!"), "statement"
        elif subject := imperative(sentence):
            form = "order"
        elif not sentence.isascii() and _CHANGE_WORD.search(sentence):
            subject, form = statement(sentence), "order"
        elif origin == "lead-in" and (piece := _NEXT_PIECE.fullmatch(sentence)):
            subject, form = f"Work on {piece[1]}", "next piece"
        else:
            can_stand = (source != "summary" and place < statements) or (statements > 1 and " now " in sentence)
            subject = statement(sentence) if can_stand else None
            form = "order" if _ORDER.match(subject or "") else "statement"
        if subject and not _ONLY_LOOKS.match(subject) and count < _SENTENCES_READ:
            yield Candidate(fitted(subject), source, origin, (*traits, form, f"place {min(count, 3)}"), reach)
            count += 1


def _turn_goes_on(context: IntentContext) -> bool:
    """Whether the same turn went on to another intent, so that its request and its summary cover more than this one."""
    return bool(context.later) and len(until_request(context.after)) == len(context.after)
