"""Finds the secrets that show by their own shape, or by their place in a URL, a header or a command."""

import re
from collections.abc import Iterator

Span = tuple[int, int]

# A token is known by its prefix, which stays readable. Each rule is a text to look for first, then the pattern.
_TOKENS = tuple(
    (cue, re.compile(rb"CUE(?:(?<![A-Za-z0-9]CUE)|(?<=\\nCUE))".replace(b"CUE", re.escape(cue)) + rest))
    for cue, rest in (
        (b"sk-", rb"(?:ant-|proj-|or-)?+([\w-]{20,}+)"),
        (b"sk_", rb"(?:live|test)_(\w{16,}+)"),
        (b"rk_", rb"(?:live|test)_(\w{16,}+)"),
        (b"whsec_", rb"(\w{20,}+)"),
        (b"gh", rb"[pousr]_(\w{20,}+)"),
        (b"github_pat_", rb"(\w{20,}+)"),
        (b"glpat-", rb"([\w-]{20,}+)"),
        (b"xox", rb"[abeprs]-([\w-]{10,}+)"),
        (b"hooks.slack.com/services/", rb"([\w/]{20,}+)"),
        (b"AKIA", rb"([A-Z0-9]{16})"),
        (b"ASIA", rb"([A-Z0-9]{16})\b"),
        (b"AIza", rb"([\w-]{30,}+)"),
        (b"ya29.", rb"([\w-]{20,}+)"),
        (b"pypi-", rb"(AgE[\w-]{30,}+)"),
        (b"SG.", rb"([\w-]{20,30}+\.[\w-]{20,}+)"),
        (b"xapp-", rb"([\w-]{20,}+)"),
        (b"discord.com/api/webhooks/", rb"[0-9]++/([\w-]{20,}+)"),
        (b"GOCSPX-", rb"([\w-]{20,}+)"),
        (b"dckr_pat_", rb"([\w-]{20,}+)"),
        (b"hvs.", rb"([\w-]{24,}+)"),
        *(
            (cue, rb"([A-Za-z0-9]{30,}+)")
            for cue in (b"npm_", b"hf_", b"gsk_", b"xai-", b"pplx-", b"dop_v1_", b"shpat_", b"sbp_", b"AGE-SECRET-KEY-")
        ),
        (b"eyJ", rb"(?<![_-]eyJ)([\w-]{8,}+\.[\w-]{8,}+(?:\.[\w-]*+)?)"),
    )
)
# Every token is a long word, and most text has none.
_WORDS_AS_X = bytes(ord("x" if re.match(rb"[\w-]", bytes([byte])) else " ") for byte in range(256))
_LONG_WORD = b"x" * 20
_IS_PROSE = re.compile(rb"[a-z_/-]++").fullmatch  # as in `sk-fading-circle-container`

# These run on lower-cased text. A password that starts like a variable or a template is none.
_PASSWORD = rb"""["']?+(?![$<{%-])([^\s"'`;]++)"""
_PLACES = tuple(
    (cue, re.compile(re.escape(cue) + rest))
    for cue, rest in (
        (b"://", rb"""[^\s/:"'<>]*+:(?![$<{%]|[0-9]++[?#])([^\s/"'<>]{1,256})@(?!sha256:)"""),
        (b"://", rb"([a-z0-9]{32,}+)@"),
        (b"curl ", rb"""[^\n|;]{0,200}?(?<= )(?:-u ?|--user[ =])["']?+[^\s:]{1,100}+:""" + _PASSWORD),
        (b"mysql", rb"[^\n|;&]{0,200}? -p(?![0-9]++:)" + _PASSWORD),
        (b"sshpass -p", rb" ?+" + _PASSWORD),
        (b"identified by '", rb"(?![$<{%])([^'\n]{1,256}+)'"),
    )
)
_AUTHORIZATION = re.compile(rb"(?:bearer|authorization[\"']?: ?[\"']?(?:basic|token)) ([\w.~+/=-]{16,}+)")

_KEY_MARK = re.compile(rb"-----(BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----")
_KEY_TEXT = re.compile(rb"(?:(?<=\\n)|(?<![A-Za-z0-9+/=\\]))[A-Za-z0-9+/=]++")
_LONG_KEY_TEXT = re.compile(rb"[A-Za-z0-9+/=]{24}")
_KEY_CHARACTERS = 16_000


def shaped_secrets(text: bytes, lower: bytes) -> Iterator[Span]:
    # On bytes, `find` is quicker than `in`, which first tries its operand as a number.
    for cue, pattern in _TOKENS if text.translate(_WORDS_AS_X).find(_LONG_WORD) >= 0 else ():
        if text.find(cue) >= 0:
            yield from (match.span(1) for match in pattern.finditer(text) if not _IS_PROSE(match[1]))
    for cue, pattern in _PLACES:
        if lower.find(cue) >= 0:
            yield from (match.span(1) for match in pattern.finditer(lower))
    if lower.find(b"bearer ") >= 0 or lower.find(b"authorization") >= 0:
        yield from (match.span(1) for match in _AUTHORIZATION.finditer(lower) if not _IS_PROSE(text, *match.span(1)))
    if text.find(b"PRIVATE KEY") >= 0:
        yield from _private_keys(text)


def _private_keys(text: bytes) -> Iterator[Span]:
    """The base64 next to a PEM mark. An edit may hold only one of the two marks."""
    marks = list(_KEY_MARK.finditer(text))
    for before, after in zip([None, *marks], [*marks, None], strict=True):
        opens, closes = before and before[1] == b"BEGIN", after and after[1] == b"END"
        start, end = before.end() if before else 0, after.start() if after else len(text)
        if opens:
            end = min(end, start + _KEY_CHARACTERS)
        elif closes:
            start = max(start, end - _KEY_CHARACTERS)
        else:
            continue
        words = [word.span() for word in _KEY_TEXT.finditer(text, start, end)]
        if opens and closes and _LONG_KEY_TEXT.search(text, start, end):
            yield from words
        else:  # perhaps only code that mentions a mark, so spare whatever is shorter than a line of a key
            yield from ((first, last) for first, last in words if last - first >= 40)
