"""Hides secrets behind asterisks, one for each character, so that offsets stay true.

Masked text is hashed into ids, so these rules are frozen as version 1: a better rule belongs in a new version.
Each pattern starts at a literal and never gives back what it took, which keeps the time linear.
"""

import re
from collections.abc import Iterator

VERSION = 1

_Span = tuple[int, int]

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
        (b"npm_", rb"([A-Za-z0-9]{30,}+)"),
        (b"pypi-", rb"(AgE[\w-]{30,}+)"),
        (b"hf_", rb"([A-Za-z0-9]{30,}+)"),
        (b"SG.", rb"([\w-]{20,30}+\.[\w-]{20,}+)"),
        (b"eyJ", rb"(?<![_-]eyJ)([\w-]{8,}+\.[\w-]{8,}+(?:\.[\w-]*+)?)"),
    )
)
# Every token is a long word, and most text has none.
_WORDS_AS_X = bytes(ord("x" if re.match(rb"[\w-]", bytes([byte])) else " ") for byte in range(256))
_LONG_WORD = b"x" * 20
_URL_PASSWORD = re.compile(rb"""://[^\s/:"'<>]*+:(?![$<{%])([^\s/"'<>]{1,256})@""")
_AUTHORIZATION = re.compile(rb"(?:bearer|authorization[\"']?: ?[\"']?(?:basic|token)) ([\w.~+/=-]{16,}+)")

_KEY_MARK = re.compile(rb"-----(BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----")
_KEY_TEXT = re.compile(rb"(?:(?<=\\n)|(?<![A-Za-z0-9+/=\\]))[A-Za-z0-9+/=]++")
_LONG_KEY_TEXT = re.compile(rb"[A-Za-z0-9+/=]{24}")
_KEY_CHARACTERS = 16_000

# These run on lower-cased text, from the last word of a name to the end of its value.
_VALUE = rb"""(?:"(?P<double>[^"\n]++)(?:"|\Z)|'(?P<single>[^'\n]++)(?:'|\Z)|(?P<bare>[^\s"'`;&]++))"""
_SIGN = rb"""(?P<sign>\\?["']?[ \t]{0,40}+(?::=|=>|=(?!=)|:(?!:))[ \t]{0,40}+| (?![\w-]*+ ?[=:]))"""
_ASSIGNMENTS = tuple(
    (word, re.compile(word + (rb"(?:word|wd|phrase)?" if word == b"pass" else b"") + _SIGN + _VALUE))
    for word in (b"pass", b"pwd", b"secret", b"token", b"key", b"credentials")
)
_NAME = re.compile(rb"[\w-]*+")
_SECRET_KEY_NAME = re.compile(rb"(?:api|access|secret|private|signing|encryption|master|auth|account)[_-]?key$")
_IS_RANDOM = re.compile(rb"(?=\D*+\d)(?=[^a-z]*+[a-z])[^\s.()\[\]{},]{8,}+").fullmatch
_PLACEHOLDER_STARTS = (b"$", b"<", b"{", b"%", b"\\")

_ENV_FILE = re.compile(r"(?:^|[/\\])\.env(?:rc|[.-][^/\\]*+)?$|\.env$")
_ENV_LINE = re.compile(rb"^[ \t]*+(#[ \t]*+)?(?:(?:export[ \t]++)?([\w.-]++)[ \t]*+=[ \t]*+)?([^\r\n]++)", re.M)
_ENV_SECRET_NAME = re.compile(rb"pass|pwd|secret|token|key|auth|credential|salt|dsn|private")
_ENV_RANDOM_CHARACTERS = 20


def mask(text: str, path: str = "") -> str:
    """The text with its secrets hidden. `path` names the file it is from: in a `.env` file, more counts as secret."""
    plain = text.encode("ascii", "replace")  # one byte for each character, so that spans carry over
    spans = list(_secrets(plain))
    if is_env_file(path):
        spans += _env_values(plain.lower())
    if not spans:
        return text
    pieces: list[str] = []
    done = 0
    for start, end in sorted(spans):
        start = max(start, done)
        if end > start:
            pieces += text[done:start], "*" * (end - start)
            done = end
    return "".join([*pieces, text[done:]])


def is_env_file(path: str) -> bool:
    return ".env" in path and _ENV_FILE.search(path.rpartition("/")[2][-255:]) is not None


def _secrets(text: bytes) -> Iterator[_Span]:
    # On bytes, `find` is quicker than `in`, which first tries its operand as a number.
    for cue, pattern in _TOKENS if text.translate(_WORDS_AS_X).find(_LONG_WORD) >= 0 else ():
        if text.find(cue) >= 0:
            yield from (match.span(1) for match in pattern.finditer(text))
    if text.find(b"://") >= 0:
        yield from (match.span(1) for match in _URL_PASSWORD.finditer(text))
    if text.find(b"PRIVATE KEY") >= 0:
        yield from _private_keys(text)
    lower = text.lower()
    if lower.find(b"bearer ") >= 0 or lower.find(b"authorization") >= 0:
        yield from (match.span(1) for match in _AUTHORIZATION.finditer(lower) if not match[1].isalpha())
    for word, pattern in _ASSIGNMENTS:
        if lower.find(word) >= 0:
            yield from _assigned(pattern, text, lower)


def _private_keys(text: bytes) -> Iterator[_Span]:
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


def _assigned(pattern: re.Pattern[bytes], text: bytes, lower: bytes) -> Iterator[_Span]:
    for match in pattern.finditer(lower):
        kind, name_end = str(match.lastgroup), match.start("sign")
        backwards = _NAME.match(text[max(name_end - 64, 0) : name_end][::-1])
        name = backwards[0][::-1] if backwards else b""
        if _is_secret(name, match["sign"], match[kind], quoted=kind != "bare"):
            yield match.span(kind)


def _is_secret(name: bytes, sign: bytes, value: bytes, *, quoted: bool) -> bool:
    """Tell `DB_PASSWORD=x` and `token: "a1b2c3d4"` from code such as `token = next(tokens)`."""
    lower = name.lower()
    if value.startswith(_PLACEHOLDER_STARTS) or name in (b"PWD", b"OLDPWD", b"PASS") or lower.endswith(b"bypass"):
        return False
    if sign == b"=" and name.isupper():
        return not lower.endswith(b"key") or lower.endswith((b"_key", b"apikey"))
    if lower.endswith(b"key") and not _SECRET_KEY_NAME.search(lower):
        return False
    if name.startswith(b"--"):
        return sign == b"=" or bool(_IS_RANDOM(value))
    if sign == b" ":
        return False
    if quoted and b" " not in value and (len(value) >= 16 or b"passw" in lower):
        return True
    return bool(_IS_RANDOM(value))


def _env_values(lower: bytes) -> Iterator[_Span]:
    for match in _ENV_LINE.finditer(lower):
        comment, name, value = match.groups()
        if name is None:  # an edit of a value alone, or the next line of a long one
            is_secret = not comment and not value.rstrip().endswith(b"=")
        else:
            is_random = len(value) >= _ENV_RANDOM_CHARACTERS and b"://" not in value and _IS_RANDOM(value)
            is_secret = bool(is_random or _ENV_SECRET_NAME.search(name))
        if is_secret:
            quoted = len(value) > 1 and value[0] == value[-1] and value[0] in b"\"'"
            yield match.start(3) + quoted, match.end(3) - quoted
