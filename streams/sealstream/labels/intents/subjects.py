"""Turns a sentence that asks for, announces or reports a change into a commit subject."""

import functools
import re
from collections.abc import Iterator

from sealstream.labels.pasted import parts_of
from sealstream.model.limits import EXCERPT_CHARACTERS

_VERBS = """
abort accept adapt add address adjust adopt align allow annotate apply archive assert attach audit automate avoid
backfill backport batch bind block bootstrap bound break bring build bump bundle cache cancel cap capture centralize
change clamp clarify clean clear clone close collapse collect combine comment compute condense configure connect
consolidate convert copy correct count cover create debug declare decouple dedup dedupe deduplicate default defer
define delete deploy deprecate derive describe design detach detect disable display document downgrade draft drain
drop dump eliminate embed emit enable encode enforce enhance ensure escape exclude expand export expose extend extract
fall fetch filter finish fix flatten fold force format forward gate generalize generate give ground group guard handle
harden hide hoist honor honour hook ignore implement import improve include increase initialize inject inline insert
install instrument integrate introduce invalidate isolate keep lift limit link load localize lock log lower make map
mark mask mention merge migrate mirror mock modify mount move narrow normalize omit optimize organize outline override
parallelize parameterize parse pass patch persist pin polish port prefer prepare preserve prevent print propagate
protect prune publish put quote raise rank rebalance rebase rebuild record recover redact redesign redirect reduce
refactor refine reformat refresh refuse regenerate register reject relax release relocate remove rename render reorder
reorganize repair rephrase replace report require reset resolve respect restore restrict restructure retire retry
return reuse revert revise reword rework rewrite roll route sanitize save scaffold scope seed send separate serialize
serve set share shorten show shrink sign silence simplify skip soften sort specify speed split stabilize standardize
stop store stream streamline strip stub substitute support suppress surface swap switch sync tag teach test thread
throttle tidy tighten tolerate track transform translate treat trim truncate tune turn tweak unblock undo unify unpin
untrack update upgrade use validate vendor visualize warn weigh widen wire wrap write
""".split()  # noqa: SIM905

_IRREGULAR = {
    "built": "build",
    "fell": "fall",
    "gave": "give",
    "hid": "hide",
    "kept": "keep",
    "made": "make",
    "rebuilt": "rebuild",
    "rewritten": "rewrite",
    "rewrote": "rewrite",
    "sent": "send",
    "sped": "speed",
    "written": "write",
    "wrote": "write",
}

VERBS = frozenset(_VERBS)


@functools.lru_cache(maxsize=4096)
def base_of(word: str) -> str | None:
    """The imperative of a known verb in any other form."""
    word = word.lower()
    stem = next((word.removesuffix(ending) for ending in ("ed", "ing", "es", "s") if word.endswith(ending)), word)
    guesses = (stem, stem + "e", stem[:-1], stem[:-1] + "y") if stem != word else ()
    return _IRREGULAR.get(word) or next((guess for guess in guesses if guess in VERBS), None)


MAX_TITLE = 72

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff]")
# A tag that a tool put around the person's words, or a marker for something attached.
_TAG = re.compile(r"</?[a-z]+[_-][\w-]+[^<>]{0,200}>|\[(?:Image|Pasted)[^\[\]]{0,40}\]")
_LEADING_COMMAND = re.compile(r"^(?:\s*(?:and |then )?[/$][a-z][\w:-]*(?!\S))+")
_SENTENCE_END = re.compile(r"[\n\u3002]|(?<=[.?!:;])(?<!e\.g\.)(?<!i\.e\.)\s+|\s[—–-]{1,2}\s|—|\s\|\s")  # noqa: RUF001
_OPEN_BRACKET = re.compile(r" \([^()]*$")
_LINK = re.compile(r"\[([^\[\]]+)\]\([^()]*\)")
_LONG_PATH = re.compile(r"(?<!\S)(?:[\w.~@-]*/){2,}([\w-]+\.\w+)(?::\d[\d:-]*)?")
_URL = re.compile(r"(?:\b(?:at|in|from|on|see|per) )?<?https?://\S+")
_ERROR_TEXT = re.compile(r":(?i:(?<=error:)|(?<=fatal:)|(?<=panic:)).*")
_BULLET = re.compile(r"^(?:[#>*•+\u2600-\u27bf\U0001f300-\U0001faff-]+\s+|\d+[.)]\s+|\[[ x>]\]\s+)+")
_COURTESIES = (
    "ok(ay)?|yes|yeah|yep|no|sure|great|good|cool|nice|right|hey|hi|hmm+|thanks|done|perfect|alright|so|and|but|then",
    "also|now|next|first|finally|just|please|pls|actually|maybe|instead|quickly|simply|successfully|go ahead( and)?",
    "(can|could|would|will|should|shall) (you|we|u|i)|let('?s| me| us)|help me( to)?|try to|time to|start by|i think",
    "if you('d)? (want|like)|(do you )?want me to|(like|want|need|going|have)( you)? to",
    "(i|we|you)('ll|'ve|'m|'re|'d| will| have| am| should| can| could| must| would)?",
    r"([\w-]+ ){1,4}(is|would be) to",
)
_PREAMBLE = re.compile(f"(({'|'.join(_COURTESIES)})[,.!]? )+", re.IGNORECASE)
_AFTERTHOUGHT = re.compile(
    r",? (?:please|thanks|for me|as well|too|now|first|next|accordingly|instead|if (?:possible|you can|needed))$"
    r"| (?:that|which|to|with|by|for)$| (?:that|which|so) .* to$"
    r"| (?:with|for) the following \w+$| as (?:follows|described|requested)\b.*"
    r"|,? (?:and |then |and then )(?:re-?)?(?:run|verify|commit|push|check|confirm|let me|i'll|i'm)\b.*",
    re.IGNORECASE,
)
_ADVERB = re.compile(r"(?i:only|always|never|don't|manually|automatically|explicitly|lazily) (\w+) \w")
_NOW_DOES = re.compile(r"(?:\S+ ){1,3}now (\w+s) ")
_LATER_WORD = re.compile(r"(?:(?<= and )|(?<=, )|(?<=^and ))\w+(?= )")
_FINITE = re.compile(r"^(?:\S+ ){0,3}(?:is|are|was|will|would|makes|means|causes|gives|fixes|breaks)\b")
# "Test passes" starts like an order, but is not one.
_IS_NOUN = re.compile(
    r" (?:\S+ )?(?:is|are|was|were|has|pass(?:es|ed)?|fail(?:s|ed)|looks|works|succeed\w*|clean|complete)(?: |$)"
    r"| (?:by|for|of|is) "
)
_TALK = re.compile(
    r"(?:are|am|is|as|do|go|have|running|keep|look|take|check|see|read|run|try|commit|push|continue|sorry|wh\w+|how)\b|\W",
    re.I,
)
# A reason or an example follows these, so the words before are true alone. That is not so of "when" or "for".
_ELABORATION = re.compile(r",? (?:so|because|since|e\.g\.|such as|including|instead of|rather than) |, which | — |; ")
_BRACKETED = re.compile(r" \((?!not|only|except|unless|if|when)[^()]*\)")
_ARTICLE = re.compile(r" (?:the|an?)(?= )")
_DANGLING = re.compile(
    r"(?:[\s,;:.?!(/&+-]|\b(?:a|an|the|to|of|for|and|or|in|on|with|that|by|is|are|as|at|from|both|only)(?=\W*$))+$"
)
_NEXT_CLAUSE = re.compile(r",? and |, | \+ ")
_SHORTEST_CUT = 28
_SHORTEST_CLAUSE = 45


def sentences(text: str) -> Iterator[str]:
    """The text's sentences and list items, without pasted matter, markup, links or long paths."""
    prose = parts_of(_LEADING_COMMAND.sub("", _TAG.sub("\n", text))).own
    prose = _ERROR_TEXT.sub("", _LINK.sub(r"\1", prose)).replace("\u2019", "'").replace("`", "").replace("**", "")
    pieces = _SENTENCE_END.split(_LONG_PATH.sub(r"\1", _URL.sub("", prose)) if "/" in prose else prose)
    # The log keeps only the start of a long text, and half a sentence can say the opposite of the whole.
    for piece in pieces[:-1] if len(text) >= EXCERPT_CHARACTERS else pieces:
        if piece := _BULLET.sub("", plain(_OPEN_BRACKET.sub("", piece) if "(" in piece else piece)):
            yield piece


def imperative(sentence: str) -> str | None:
    """Gives "add X" for "Could you add X?", "I'll add X", "Added X" and "It now adds X", or None for no change."""
    rest = _without_preamble(sentence)
    if (outcome := _NOW_DOES.match(rest)) and (verb := base_of(outcome[1])):
        rest = f"{verb} {rest[outcome.end() :]}"
    if (adverb := _ADVERB.match(rest)) and adverb[1] in VERBS:
        return rest.rstrip(" .?!:;,")
    first, _, rest = rest.partition(" ")
    verb = first.lower()
    if verb not in VERBS:
        if (
            verb.endswith("s")
            or not (verb := base_of(first))
            or (first.endswith("ing") and _is_subject(sentence, first, rest))
        ):
            return None
        rest = _LATER_WORD.sub(lambda word: _in_step(word[0], first), rest)
    rest = _AFTERTHOUGHT.sub("", " " + rest.rstrip(" .?!:;,"))
    return verb + rest if rest.strip() and not _IS_NOUN.match(rest) else None


def statement(sentence: str) -> str | None:
    """The sentence without its courtesies, unless it is a question or mere talk."""
    rest = _without_preamble(f"{sentence} ").rstrip(" .!:;,\u3002")
    return None if not rest or rest.endswith("?") or _TALK.match(rest) else rest


def fitted(text: str) -> str:
    """The text as one printable line of at most 72 characters, cut where that keeps it true."""
    text = plain(text).rstrip(" .:;,")
    if len(text) > MAX_TITLE:
        text = _shortened(text)
    first = text.partition(" ")[0]
    return text[:1].upper() + text[1:] if first.isalpha() and first.islower() and len(text[:1].upper()) == 1 else text


def joined(first: str, second: str) -> str:
    """Two titles as one, or nothing if they do not fit."""
    is_word = second.partition(" ")[0].rstrip(":").istitle()
    both = _BRACKETED.sub("", f"{first}; {second[0].lower() + second[1:] if is_word else second}")
    both = both if len(both) <= MAX_TITLE else _ARTICLE.sub("", both)
    return both if len(both) <= MAX_TITLE and "…" not in both and first != second else ""


def plain(text: str) -> str:
    return " ".join(_UNPRINTABLE.sub(" ", text).split())


def _without_preamble(sentence: str) -> str:
    return sentence[preamble.end() :] if (preamble := _PREAMBLE.match(sentence)) else sentence


def _is_subject(sentence: str, first: str, rest: str) -> bool:
    """Whether a word in -ing is what the sentence is about, as in "Caching is slow", and not what is being done."""
    return bool(_FINITE.search(rest)) or (sentence.startswith(first) and rest.count(" ") > 5)


def _in_step(word: str, first: str) -> str:
    """A later verb takes the imperative too if it had the form of the first, as in "added X and fixed Y"."""
    same_form = word.endswith("ing") == first.endswith("ing") and not word.endswith("s")
    return (same_form and base_of(word)) or word


def _shortened(text: str) -> str:
    """Drop what is least needed first. Any cut that could change the meaning is marked with an ellipsis."""
    text = text[: 4 * MAX_TITLE]
    for shorter in (bare := _BRACKETED.sub("", text), _ARTICLE.sub("", bare)):
        ends = [len(shorter), *reversed([found.start() for found in _ELABORATION.finditer(shorter)])]
        if end := next((end for end in ends if _SHORTEST_CUT <= end <= MAX_TITLE), 0):
            return shorter[:end].rstrip(",")
    clause = max((found.start() for found in _NEXT_CLAUSE.finditer(shorter, 0, MAX_TITLE + 2)), default=0)
    head = shorter[:clause] if _SHORTEST_CLAUSE <= clause < MAX_TITLE else shorter[:MAX_TITLE].rpartition(" ")[0]
    head = _DANGLING.sub("", _OPEN_BRACKET.sub("", head))
    return (head if head.count(" ") > 1 else text[: MAX_TITLE - 1]) + "…"
