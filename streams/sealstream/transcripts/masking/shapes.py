"""Finds the secrets that show by their own shape: tokens and private keys. It finds e-mail addresses too."""

import re
from collections.abc import Iterator

from sealstream.transcripts.masking.cues import Cues

Span = tuple[int, int]

# A token is known by its prefix, which stays readable. Each rule is a text to look for first, then the pattern.
_TOKENS = {
    cue: re.compile(rb"CUE(?:(?<![A-Za-z0-9]CUE)|(?<=\\nCUE))".replace(b"CUE", re.escape(cue)) + rest)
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
}
# Every token is a long word, and most text has none.
_WORDS_AS_X = bytes(ord("x" if re.match(rb"[\w-]", bytes([byte])) else " ") for byte in range(256))
_LONG_WORD = b"x" * 20
is_prose = re.compile(rb"[a-z_/-]++").fullmatch  # as in `sk-fading-circle-container`

# Telegram's and Discord's bot tokens start with the bot's number, the second in base64.
_TOKENS |= {
    b":AA": re.compile(rb":AA(?<=[0-9]{6}:AA)([\w-]{30,}+)"),
    b".": re.compile(rb"\.(?<=[A-Za-z0-9]{23}\.)(?=[\w.-]{0,44}[0-9])([\w-]{6}\.[\w-]{27,38}+)(?![\w-])"),
}
_PREFIXES = Cues(_TOKENS)
_EMAIL = re.compile(r"(?<![\w.%+-])[\w.%+-]{1,64}+@(?:[\w-]{1,63}+\.){1,8}[^\W\d_]{2,24}+(?![\w-])")
_NO_EMAIL = re.compile(r"git@|[^@]++@[0-9]x\.").match  # a remote, or an image such as `logo@2x.png`

_KEY_MARK = re.compile(rb"-----(BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----")
_KEY_TEXT = re.compile(rb"(?:(?<=\\n)|(?<![A-Za-z0-9+/=\\]))[A-Za-z0-9+/=]++")
_LONG_KEY_TEXT = re.compile(rb"[A-Za-z0-9+/=]{24}")
_KEY_CHARACTERS = 16_000


def tokens(text: bytes) -> list[Span]:
    spans: list[Span] = []
    if lines := _lines_with_long_words(text):
        for cue in _PREFIXES.found_in(lines):
            if _TOKENS[cue].search(lines):
                spans += (match.span(1) for match in _TOKENS[cue].finditer(text) if not is_prose(match[1]))
    return spans


def email_addresses(text: str) -> Iterator[Span]:
    return (match.span() for match in _EMAIL.finditer(text if "@" in text else "") if not _NO_EMAIL(match[0]))


def _lines_with_long_words(text: bytes) -> bytes:
    """The only lines that can hold a token. Looking for each prefix in these alone saves most of the time."""
    words, lines, end = text.translate(_WORDS_AS_X), [], 0
    while (start := words.find(_LONG_WORD, end)) >= 0:
        first, end = text.rfind(b"\n", end, start) + 1, text.find(b"\n", start) % (len(text) + 1)
        lines.append(text[first:end])
    return b"\n".join(lines)


def private_keys(text: bytes) -> Iterator[Span]:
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
