"""Turns a sentence that asks for, announces or reports a change into a commit subject."""

import re
from collections.abc import Iterator

from sealstream.labels.title_verbs import VERBS, base_of

MAX_TITLE = 72

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff]")
_CODE_BLOCK = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_SENTENCE_END = re.compile(r"\n|(?<=[.?!:;])(?<!e\.g\.)(?<!i\.e\.)\s+|\s[—–-]{1,2}\s|—")  # noqa: RUF001
_LINK = re.compile(r"\[([^\[\]]+)\]\([^()]*\)")
_LONG_PATH = re.compile(r"(?<!\S)(?:[\w.~@-]*/){2,}([\w-]+\.\w+)(?::\d[\d:-]*)?")
_URL = re.compile(r"(?:\b(?:at|in|from|on|see|per) )?<?https?://\S+")
_BULLET = re.compile(r"^(?:[#>*•+-]+\s+|\d+[.)]\s+|\[[ x>]\]\s+)+")
_PREAMBLE = re.compile(
    r"""(?:(?:ok(?:ay)?|yes|yeah|yep|no|sure|great|good|cool|nice|right|hey|hi|hmm+|thanks|done|perfect|alright|so|and|but
    |then|also|now|next|first|finally|just|please|pls|actually|maybe|instead|quickly|simply|successfully|go\ ahead(?:\ and)?
    |(?:can|could|would|will|should|shall)\ (?:you|we|u)|let(?:'?s|\ me|\ us)|help\ me(?:\ to)?|try\ to|time\ to|i\ think
    |(?:i|we|you)(?:'ll|'ve|'m|'re|'d|\ will|\ have|\ am|\ should|\ can|\ could|\ must|\ would)?(?=\ )
    |(?:(?:like|want|need|going|have)(?:\ you)?\ to)|start\ by|(?:the\ )?(?:\w+\ )?(?:fix|step|goal|task|plan)\ is\ to
    )(?:[,.!]?\s+))+""",
    re.IGNORECASE | re.VERBOSE,
)
_AFTERTHOUGHT = re.compile(
    r",? (?:please|thanks|for me|as well|too|now|first|next|accordingly|if (?:possible|you can|needed))$"
    r"|,? (?:and |then |and then )(?:re-?)?(?:run|verify|commit|push|check|confirm|let me|i'll|i'm)\b.*",
    re.IGNORECASE,
)
# Where to cut a long sentence, from the cleanest place to the least clean.
_CUTS = [
    re.compile(r" \(|,? (?:so|because|since|which|but|while|rather than|instead of|then|e\.g\.|such as|including) "),
    re.compile(r",? and (?:" + "|".join(sorted(VERBS)) + r") |, (?!and |or )"),
    re.compile(r",? (?:and|or|by|that|when|if|before|after|without|using|via|where) "),
    re.compile(r" (?:to|for|with|in|on|at|from|into|as|across|under) "),
]
_DANGLING = re.compile(
    r"(?:[\s,;:.?!(/&+-]|\b(?:a|an|the|to|of|for|and|or|in|on|with|that|by|is|are|as|at|from|both|only)(?=\W*$))+$"
)
_SHORTEST_CUT = 28


def sentences(text: str) -> Iterator[str]:
    """The text's sentences and list items, without markup, links or long paths."""
    for piece in _SENTENCE_END.split(_LINK.sub(r"\1", _CODE_BLOCK.sub("\n", text)).replace("\u2019", "'")):
        piece = _LONG_PATH.sub(r"\1", _URL.sub("", piece.replace("`", "").replace("**", "")))
        if piece := _BULLET.sub("", plain(piece)):
            yield piece


def imperative(sentence: str) -> str | None:
    """ "Could you add X?", "I'll add X" and "Added X" all give "add X". None if it names no change."""
    preamble = _PREAMBLE.match(sentence)
    first, _, rest = sentence[preamble.end() if preamble else 0 :].partition(" ")
    if first.lower() not in VERBS:
        if not (base := base_of(first)):
            return None
        first, rest = (
            base,
            re.sub(r"(?:(?<= and )|(?<=, )|(?<=^and ))\w+(?= )", lambda word: _in_step(word[0], first), rest),
        )
    rest = _AFTERTHOUGHT.sub("", " " + rest.rstrip(" .?!:;,"))
    return first.lower() + rest if rest.strip() else None


def fitted(text: str) -> str:
    """The text as one printable line of at most 72 characters, cut between clauses where it can be."""
    text = plain(text).rstrip(" .:;,")
    if len(text) > MAX_TITLE:
        text = _shortened(text)
    first = text.partition(" ")[0]
    return text[:1].upper() + text[1:] if first.isalpha() and first.islower() and len(text[:1].upper()) == 1 else text


def plain(text: str) -> str:
    return " ".join(_UNPRINTABLE.sub(" ", text).split())


def _in_step(word: str, first: str) -> str:
    """A later verb of the same form as the first: "added X and fixed Y"."""
    return (word.endswith("ing") == first.endswith("ing") and base_of(word)) or word


def _shortened(text: str) -> str:
    text = text[: 2 * MAX_TITLE]
    for pattern in _CUTS:
        places = [found.start() for found in pattern.finditer(text) if _SHORTEST_CUT <= found.start() <= MAX_TITLE]
        heads = [
            head for at in places if (head := text[:at]).count("(") == head.count(")") and head.count('"') % 2 == 0
        ]
        if heads:
            return _DANGLING.sub("", heads[-1]) or heads[-1]
    head = text[:MAX_TITLE].rpartition(" ")[0]
    return (
        (_DANGLING.sub("", head) if len(head) >= _SHORTEST_CUT else "") + "…"
        if head[_SHORTEST_CUT:]
        else text[: MAX_TITLE - 1] + "…"
    )
