"""Finds the secrets that show only by the name they stand under. The vaguer the name, the more the value must show."""

import re
from collections.abc import Iterator

from sealstream.transcripts.masking.shapes import Span

# The patterns run on lower-cased text, from a telling word in a name to the end of its value.
TELLING_WORDS = (b"pass", b"pwd", b"secret", b"token", b"key", b"credential", b"auth", b"sig", b"cookie")
_ENDING = rb"(?:word|wd|phrase|(?<=credential)s?+)?+(?P<suffix>[_-][\w-]{1,30}+)?+"
# An assignment, perhaps typed; a shell default; the next argument; an XML element; or a next word with a digit.
_SIGN = (
    rb"""(?P<sign>(?:\\?["']\]?)?[ \t]{0,40}+(?::=|=>|=(?!=)|: ?[\w&\[\]]{1,20}+ =(?!=)|:(?![:-]))[ \t]{0,40}+"""
    rb"""|:-|["'], ?(?=["'])|>(?=[^\s<]{1,200}+</)|(?: is)? (?=["']?[^\s\d]{0,40}+\d)(?![\w-]{0,64}+ ?[=:]))"""
)
# A quote that is followed by a space or a bracket closes the string that the name is in.
_VALUE = (
    rb"""(?:(?:[br]|\\)?(?P<quote>["'`])(?![\s),])(?P<quoted>(?:(?!\\?(?P=quote))[^\n])++)(?:\\?(?P=quote)|\Z)"""
    rb"""|(?P<bare>(?:[^\s"'`;&<]|<(?!/))++))"""
)
# The name is further from its value. Each form ends where the value starts, and a group names it.
_FIELD = rb"""\\?["']?+ ?[:=]\s{0,40}+"""
_COMMENT = rb"[ \t\r]{0,40}+(?:#[^\n]{0,200}+)?+"
_BLOCK = rb"[|>][0-9+-]{0,2}+" + _COMMENT + rb"\n"
_FORMS = {
    # Kubernetes and ECS
    "field": rb"(?:,|(?=\s|\\n))" + _COMMENT + rb"""(?:\s|\\n){0,80}+\\?["']?+(?:parameter)?value""" + _FIELD,
    "attribute": rb" value=|</(?:name|key)>\s{0,80}+<(?:value|string)>",  # XML
    # `env.X || "..."`, Ruby's block, Rust's and Java's methods, and a Terraform variable
    "default": rb"(?:[\])]{0,2}+\s{0,40}+(?:\|\||\?\?|\?:|or )|\) \{|\)\.(?:unwrap_or\w*+|orelse)\((?:\|_?\|)?+"
    rb"""|(?<=") ?\{(?:[^{}]|\{[^{}]{0,300}+\}){0,600}?\bdefault\s{0,40}+=)\s{0,40}+(?=["'`])""",
    "getenv": rb"""(?<=["']),\s{0,40}+(?:default ?[=:] ?)?+(?=["'])""",
    "setter": rb"""\(\s{0,40}+(?=["'][^\n"']{1,200}+["']\s{0,40}+(?:\)|\.tochararray))""",
    "pair": rb"""(?: ?= ?\w{0,30}+)?+\(\s{0,40}+[^\n,()]{1,100}+,\s{0,40}+(?=["'])""",  # `auth=(user, "...")`
    "block": rb": ?" + _BLOCK,
    "lines": rb":" + _COMMENT + rb"\n",
    "list": rb"(?:: ?[\w\[\]<>]{1,30}+ (?==))?+ ?(?::?=\s{0,40}+(?:\[\]string|%w|[\w.]{1,20}+(?=\())?+[\[({]"
    rb"""|: ?\[|=(?=[ \r]*+\n)|(?:(?<=s)|(?<=s["' ]))[:=](?![:=]))""",
    "last": rb"(?=\s{0,80}+\}|[ \r]*+(?:\n|\Z))",  # the value came before the name
}
_APART = (
    rb"(?:word|wd|phrase)?+s?+(?:[_-](?:base|prod|[0-9]{1,3}+)\b|(?P<suffix>[_-][\w-]{1,30}+))?+(?P<sign>)\\?[\"']?+"
    rb"(?:%s)" % b"|".join(b"(?P<%s>%s)" % (name.encode(), form) for name, form in _FORMS.items())
)
_ASSIGNMENTS = {
    word: (re.compile(word + _ENDING + _SIGN + _VALUE), re.compile(word + _APART)) for word in TELLING_WORDS
}
_SCALAR = re.compile(
    rb"""\\?["'`]([^\n"'`\\]{1,4000}+)|(?<=: )([^\s"'`|>{\[](?:[^\s"'}]| (?![ #])){0,4000}+)(?<!,)(?=[ \r]*+[\n#])"""
    rb"""|([^\s"'`,|<>{\[](?:[^\s"'`,}<]|<(?!/)){0,4000}+)"""
)
_BLOCK_START = re.compile(_BLOCK)
_BLOCK_LINE = re.compile(rb"[\r\n]*+([ \t]++)([^\r\n]++)")
_LIST_ITEM = re.compile(
    rb"""(?:[\s,]|(?:#|//)[^\n]{0,200}+){0,200}+(?:["'][\w .@-]{1,64}+["']: )?+\\?["']([^\n"'\\]{1,4000}+)\\?["']"""
    rb"|(?:, ?|(?<=[\[=:]) ?| (?=\w{20}))([\w+/-]{1,4000}+=*+)(?![\w:(.])"
)
_ITEM_LINE = re.compile(
    rb"(?:" + _COMMENT + rb"""\n){0,9}+[ \t]{0,200}+(- )?+["']?+([^\s"':]++)["']?+""" + _COMMENT + rb"(?:\n|\Z)"
)
_VALUE_BEFORE = re.compile(
    rb"""value(?:(?<=- value): ["']?+|": ?")([^\n"']+?)["']?+(?:,\s*+"|\r?\n *+)(?:name|key)"?: ?["']?[\w.-]*+\Z"""
)
_GETENV = re.compile(
    rb"""(?:env\w*+|env(?:iron)?\.\w++|getproperty|getordefault|config|add_argument)\(\s*+["'][\w.-]*+\Z"""
)
_ABOUT_A_SECRET = re.compile(rb"file|path|dir|ur[li]|name|id|arn|ref|regex|pattern|env|field|label")
_LONG_PASSWORD = 12  # longer than the value of a setting such as `PASSWORD_MIN_LENGTH`
_LOOKED_BACK = 600
_SEARCHED_AGAIN = 200  # a value that is no secret may hold one, and is searched too if it is this short

_NAME = re.compile(rb"[\w-]*+")
_PUBLIC_NAME = re.compile(rb"pub(?:lic)?[_-]?key")
_VAGUE_NAME = re.compile(rb"(?:key|keyword|auth|sig|cookie|credential|bypass|compass|(?:first|second|render)_?pass)$")
_SECRET_KEY_NAME = re.compile(rb"(?:api|access|secret|private|signing|encryption|master|auth|account)[_-]?key$")
_LOOKUP_KEY_NAME = re.compile(rb"(?:sort|primary|foreign|partition|cache|storage)_key$")

_AFTER_A_USER = re.compile(rb"(?:user|host|port|dbname)=[^\s,]++ \Z").search  # as libpq has it
_NO_SECRET = re.compile(rb"[$<{%\\]|[|>][0-9+-]{0,2}$|(?:true|false|null|none),?$")
_IS_COUNT = re.compile(rb"token=[0-9]{1,6}+,?").fullmatch  # as in `MAX_TOKEN=4096`
_IS_CODE = re.compile(rb"[a-z_.]++(?:[(\[]|\([a-z_.]*+\)[,)]*+)|[a-z_]++\.[a-z_.]++[,)]++").fullmatch
_TERM_WITH_DIGITS = re.compile(rb"int(?:8|16|32|64)|utf-?8|base(?:32|58|64)|sha-?(?:1|256|512)|ed25519|oauth2|md5|x509")
_HAS_DIGIT_AND_LETTER = re.compile(rb"(?=\D*+\d)(?=[^a-z]*+[a-z])[^\s.()\[\]{},]{8,}+").fullmatch
_LONG_RUN = re.compile(rb"[a-z0-9]{16,}+")
_DIGITS_APART = re.compile(rb"[a-z]*+[0-9]++[a-z]++[0-9]").match
_IS_ONE_WORD = re.compile(rb"(?![./~])[\w+/=.~%-]{20,}+[,)]?").fullmatch

_SETTINGS_FILES = (".yml", ".yaml", ".properties", ".ini", ".cfg", ".conf", ".cnf", ".tfvars")
_ENV_FILE = re.compile(r"(?:^|[/\\])\.env(?:rc|[.-][^/\\]*+)?$|\.env$")
_ENV_LINE = re.compile(rb"^[ \t]*+(#[ \t]*+)?(?:(?:export[ \t]++)?([\w.-]++)[ \t]*+=[ \t]*+)?([^\r\n]++)", re.M)
_ENV_SECRET_NAME = re.compile(rb"pass|pwd|secret|token|key|auth|credential|salt|dsn|private")
_ENV_RANDOM_CHARACTERS = 20


def named_secrets(text: bytes, lower: bytes, path: str, cues: set[bytes]) -> Iterator[Span]:
    for word in cues.intersection(TELLING_WORDS):
        pattern, apart = _ASSIGNMENTS[word]
        position = first = lower.find(word)
        while match := pattern.search(lower, position):
            start, position = match.span("quoted" if match["quote"] else "bare")
            if _is_secret(_name_before(text, match.start("sign")), match, path):
                yield start, position
            elif position - start <= _SEARCHED_AGAIN:
                position = start
        while match := apart.search(lower, first):
            values = list(_values_after(match))
            yield from _secrets_apart(_name_before(text, match.start("sign")), match, values)
            first = max(match.end(), values[-1][1] if values else 0)
    if is_env_file(path):
        yield from _env_values(lower)


def is_env_file(path: str) -> bool:
    return ".env" in path and _ENV_FILE.search(path.rpartition("/")[2][-255:]) is not None


def _name_before(text: bytes, end: int) -> bytes:
    backwards = _NAME.match(text[max(end - 64, 0) : end][::-1])
    return backwards[0][::-1] if backwards else b""


def _is_secret(name: bytes, match: re.Match[bytes], path: str) -> bool:
    """Tell `DB_PASSWORD=x` and `token: "a1b2c3d4"` from code such as `token = next(tokens)`."""
    lower, sign, value = name.lower(), match["sign"], match["quoted"] or match["bare"]
    if _NO_SECRET.match(value) or _IS_COUNT(match[0]) or _PUBLIC_NAME.search(lower):
        return False
    if lower.endswith(b"cookie") and b"=" in value.rstrip(b"="):  # a header, whose cookies' names stay readable
        return False
    if _is_generated(value):
        return True
    if match["suffix"] or _is_vague(name) or (match["bare"] and _IS_CODE(value)):
        return False
    is_password = b"passw" in lower
    if sign in (b" ", b" is ") or b"," in sign:  # side by side, as in prose or a list
        return (is_password or name.isupper() or name.startswith(b"--")) and _is_mixed(value)
    if sign in (b"=", b":-") and (name.isupper() or name.startswith(b"--")):
        return True
    if sign == b":" and match.string.endswith(b"${" + lower, 0, match.start("sign")):  # Spring's default
        return True
    if match["quote"]:
        if is_password and (not path or path.endswith(_SETTINGS_FILES)) and b"pass" not in value:  # not a label
            return True
        return _is_mixed(value) or (b" " not in value and value != lower and (is_password or len(value) >= 16))
    is_literal = sign == b">" or path.endswith(_SETTINGS_FILES) or _is_parameter(match)
    return _is_mixed(value) or (is_literal and (is_password or name.isupper()))


def _secrets_apart(name: bytes, match: re.Match[bytes], values: list[Span]) -> Iterator[Span]:
    lower, form, suffix = name.lower(), match.lastgroup, match["suffix"]
    if not values or _PUBLIC_NAME.search(lower) or (suffix and _ABOUT_A_SECRET.search(suffix)):
        return
    is_password, is_setter = b"passw" in lower, lower.startswith((b"set", b"with"))
    if form == "pair":
        is_telling = is_password = lower.endswith((b"auth", b"credential", b"credentials"))
    elif form == "setter" and not is_setter:
        is_telling, is_password = lower == b"password", False
    elif suffix:
        is_telling, is_password = is_password, False
    else:
        is_telling = lower.endswith(b"credentials") or not _is_vague(name.removesuffix(b"s").removesuffix(b"S"))
    # In a list the name may be that of a group, and in code a text with spaces may be a message.
    is_plain = form not in ("lines", "list") and not suffix and (is_password or name.isupper())
    may_have_spaces = name.isupper() or is_setter or form in ("field", "block", "last")
    for start, end in values:
        value = match.string[start:end]
        is_word = is_plain or (is_password and match.string.endswith((b"- ", b'["', b"['"), 0, start))
        is_word |= bool(suffix) and form == "field" and len(value) >= _LONG_PASSWORD
        is_name = form == "list" and match.string[start - 1] not in b"\"'"
        is_likely = _is_mixed(value) or (is_word and (may_have_spaces or b" " not in value))
        if ((is_telling and is_likely and not is_name) or _is_generated(value)) and not _NO_SECRET.match(value):
            yield start, end


def _values_after(match: re.Match[bytes]) -> Iterator[Span]:
    text, position, form = match.string, match.end(), match.lastgroup
    earlier = max(match.start() - _LOOKED_BACK, 0), match.start("sign")
    if form == "list":
        while item := _LIST_ITEM.match(text, position):
            yield item.span(item.lastindex or 0)
            position = item.end()
    elif form == "lines":
        while (line := _ITEM_LINE.match(text, position)) and (line[1] or position == match.end()):
            yield line.span(2)
            position = line.end()
    elif form == "block":
        yield from _block_lines(text, position)
    elif form == "last":
        if before := _VALUE_BEFORE.search(text, *earlier):
            yield before.span(1)
    elif block := _BLOCK_START.match(text, position):
        yield from _block_lines(text, block.end())
    elif (scalar := _SCALAR.match(text, position)) and (form != "getenv" or _GETENV.search(text, *earlier)):
        yield scalar.span(scalar.lastindex or 0)


def _block_lines(text: bytes, position: int) -> Iterator[Span]:
    """A YAML block goes on while its lines are indented as far as its first."""
    indent = b""
    while (line := _BLOCK_LINE.match(text, position)) and line[1].startswith(indent):
        yield line.span(2)
        indent, position = indent or line[1], line.end()


def _is_vague(name: bytes) -> bool:
    lower = name.lower()
    if name.isupper() and name.endswith(b"_KEY"):
        return _LOOKUP_KEY_NAME.search(lower) is not None
    is_vague = _VAGUE_NAME.search(lower) and not _SECRET_KEY_NAME.search(lower)
    return bool(is_vague) or name in (b"PASS", b"PWD", b"OLDPWD")


def _is_parameter(match: re.Match[bytes]) -> bool:
    """Whether it is part of a connection string or a query, as in `Server=db;Password=x`."""
    before = match.string[max(match.start() - 64, 0) : match.start()]
    return match["sign"] == b"=" and (before.endswith((b";", b"?", b"&")) or _AFTER_A_USER(before) is not None)


def _is_mixed(value: bytes) -> bool:
    """Whether it has letters and digits as a password does, and not as `Uint8Array` does."""
    return _HAS_DIGIT_AND_LETTER(_TERM_WITH_DIGITS.sub(b"term", value)) is not None


def _is_generated(value: bytes) -> bool:
    """Whether it has a long run of letters with digits scattered in it, as no word or identifier has."""
    return bool(_IS_ONE_WORD(value)) and any(map(_DIGITS_APART, _LONG_RUN.findall(value)))


def _env_values(lower: bytes) -> Iterator[Span]:
    for match in _ENV_LINE.finditer(lower):
        comment, name, value = match.groups()
        if name is None:  # an edit of a value alone, or the next line of a long one
            is_secret = not comment and not value.rstrip().endswith(b"=")
        else:
            is_random = len(value) >= _ENV_RANDOM_CHARACTERS and b"://" not in value and _HAS_DIGIT_AND_LETTER(value)
            is_secret = bool(is_random or _ENV_SECRET_NAME.search(name))
        if is_secret:
            quoted = len(value) > 1 and value[0] == value[-1] and value[0] in b"\"'"
            yield match.start(3) + quoted, match.end(3) - quoted
