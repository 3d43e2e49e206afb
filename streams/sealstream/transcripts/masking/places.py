"""Finds the secrets that show by their place: in a URL, a header, a command, or a file of a known layout."""

import re
from collections.abc import Iterator

from sealstream.transcripts.masking.shapes import Span, is_prose

# The patterns run on lower-cased text. A password that starts like a variable or a template is none.
_PASSWORD = rb"""(?:"(?![$<{%])([^\n"]{1,256}+)"|'(?![$<{%])([^\n']{1,256}+)'|["']?+(?![$<{%-])([^\s"'`;]++))"""
_ARGUMENTS = rb"(?:[^\n|;&]|(?<=\\)\n|(?<=\\\r)\n){0,300}?"
# Arguments are parted by a space, or are the strings of a list.
_FLAG = rb"""(?<=[ "'])(?:%s)(?:["'], ?|[ =]?+)"""
_ORACLE_LOGIN = rb"""["']?+[\w$#]{1,100}+/"?+(?![$<{%])([^\s@"']++)"""

_LOGIN = _ARGUMENTS + _FLAG % rb"-p|--(?:admin-)?password(?![\w-])" + _PASSWORD

# Each rule is a text to look for first, then the patterns that go on from it.
_Rules = dict[bytes, tuple[re.Pattern[bytes], ...]]


def _rules(*rules: tuple[bytes, ...]) -> _Rules:
    return {cue: tuple(re.compile(re.escape(cue) + rest) for rest in rests) for cue, *rests in rules}


_ANYWHERE = _rules(
    (
        b"://",
        rb"""[^\s/:"'<>]*+:(?![$<{%]|[0-9]++[?#])([^\s/"'<>]{1,256})@(?!sha256:)""",
        # The password has a slash. After digits, which may be a port, it must not read as a path that holds an `@`.
        rb"[\w.%@-]*+:(?![$<{%/]|[0-9]*+[?#]|[0-9]++/(?![\w+=]{6,256}+@(?![0-9]++(?:\.[0-9]++){0,2}+(?![0-9.])|[0-9]x|latest)))"
        rb"""([^\s"'<>@]{1,256}+)@(?!sha256:)""",
        rb"([a-z0-9]{32,}+)@",
    ),
    (b"sqlplus ", rb"(?:-\w++ ){0,4}+" + _ORACLE_LOGIN, rb"(?s:.){0,300}?\bconn(?:ect)? " + _ORACLE_LOGIN),
    (b"jdbc:oracle:", rb"\w++:" + _ORACLE_LOGIN + rb"@"),
    (b'"login", ', _LOGIN),
    (b"redis-cli", _ARGUMENTS + _FLAG % rb"-a|--pass\b" + _PASSWORD),
    (b"identified by '", rb"(?![$<{%])([^'\n]{1,256}+)'"),
    (b".dockerc", rb"""(?:onfigjson|fg)["']?+ ?[:=][\s|>"'-]{0,80}+([a-z0-9+/=]{16,}+)"""),
)
_AFTER_A_FLAG = _rules(
    (b"curl ", rb"""[^\n|;]{0,200}?(?<= )(?:-u ?|--user[ =])["']?+[^\s:]{1,100}+:""" + _PASSWORD),
    (b"mysql", rb"[^\n|;&]{0,200}? -p(?![0-9]++:)" + _PASSWORD),
    (b"sshpass -p", rb" ?+" + _PASSWORD),
    (b"az ", rb"(?<![\w-]az )(?:login|acr login|sql|postgres|mysql|vm create|ad) " + _LOGIN),
    (b"docker ", rb"(?:--?\w++ \S{1,200}+ ){0,3}+login " + _LOGIN),
    (b" login ", rb"(?<=(?:podman|gistry) login )" + _LOGIN),
    (b"echo ", rb"(?:-n )?+" + _PASSWORD + rb" ?\|[^\n|;&]{0,200}? --password-stdin"),
)
_SIGNED_URL = re.compile(rb"""sig(?:nature|(?<=[?&;]sig))=(?![$<{])([^\s&"'<>]{16,}+)""")
_AUTHORIZATION = re.compile(rb"(?:bearer|authorization[\"']?: ?[\"']?(?:basic|token|bot)) ([\w.~+/=-]{16,}+)")
_GO_DSN = re.compile(rb""":(?![$<{%/])([^\s:"'`]{1,256})@(?:(?:tcp6?|unix)\(|\([\w.:-]++\)/|/\w++[?"])""")
_DSN_CUES = (b"@tcp", b"@unix", b"@(", b"@/")

_PAIRS = rb"""((?:[\w.-]{1,100}+=(?:"[\w+/=.%-]++"|[^\s;"'`]*+)(?:; ?)?+)++)"""
_COOKIES = re.compile(rb"""cookies?(?:\\?["']\]?)?(?: ?[:=,] ?| )\\?["'`]?+""" + _PAIRS)
_CURL_COOKIES = re.compile(rb""" -b ["']?+""" + _PAIRS)
_COOKIE = re.compile(
    rb"(?:(?:domain|path|expires|max-age|samesite)=[^;]*+|[\w.-]++=\"?(?:(?![$<{])([^;\\\"]{8,}+)|[^;]*+))"
)
_COOKIE_OBJECTS = re.compile(rb"""cookies?["']? ?[:=(][\s\[]{0,80}+\{([^{}]{1,4000}+)""")
_COOKIE_FIELD = re.compile(rb""": ?["'](?=[^"']*[0-9])([\w+/=%.:-]{16,}+)["']""")
_COOKIE_JAR = re.compile(rb"\t(?:true|false)\t[0-9]++\t[^\t\n]++\t(\S++)")

_LITERALS = re.compile(rb"create secret generic ((?:[^\n]|(?<=\\)\n|(?<=\\\r)\n)++)")
_LITERAL = re.compile(rb"""--from-literal[= ]["']?+[\w.-]++=""" + _PASSWORD)
_KUBERNETES_SECRET = re.compile(rb"""kind["']?+: ?["']?+secret\b|resource "kubernetes_secret""")
_YAML_DATA = re.compile(
    rb"^( *+)(- )?+(?:string)?data:[ \r]*+(?:#.*+)?+\n((?:\1(?(2)  ) [^\n]*+\n?+|\r?\n)++)", re.MULTILINE
)
_YAML_VALUE = re.compile(rb"""^ *+(?:#.*+|(?:[\w."'-]++:(?: ++|\r?$))?+["']?+(?![$<{|>])([^\r\n]*[^\s"']))?""", re.M)
_JSON_DATA = re.compile(rb"""(?<!meta)data["']?+ ?[:=] ?\{([^{}]*+)""")
_JSON_VALUE = re.compile(rb"""(?::| =) ?(?:"(?![$<{])([^"]++)|'(?![$<{])([^']++)|(?<=: )(?![$<{])([^\s,"']++))""")
_DOCKER_LOGIN = re.compile(rb'"auth\\?": ?\\?"([a-z0-9+/=]{8,}+)')
_JWK_PRIVATE = re.compile(rb"""(?<![\w-])(?:d|p|q|dp|dq|qi|k)\\?["']?+ ?(?:=>|[:=])\s{0,40}+\\?["']?+([\w-]{20,}+)""")
_AWS_CSV = re.compile(rb"""(?:,"?+([^\s,"]{1,128}+)"?+,"?+)?a[ks]ia[a-z0-9*]{16}"?+,"?+([a-z0-9+/]{40})""")
_AWS_CONSOLE_CSV = re.compile(rb""",(?:"([^\s"]{1,128}+)"|([^\s,]{1,128}+)),{1,3}+"?+https://[\w-]++\.signin\.aws\.""")
_PGPASS_START = rb"[\w.*/-]++:(?:[0-9]{2,5}+|\*):[\w.*-]++:[\w.@*-]++:(?![$<{])"
_PGPASS = re.compile(rb"^%s([^\r\n]++)|(?<![^\s\"'])%s([^\s\"']++)" % (_PGPASS_START, _PGPASS_START), re.MULTILINE)

PLACE_CUES = (
    *_ANYWHERE,
    *_AFTER_A_FLAG,
    *_DSN_CUES,
    *(b"bearer ", b"authorization", b"cookie", b".signin.aws.", b"kty", b"sig"),
    *(b"secret", b"secret access key", b'"auths', b"pgpass"),
)


def placed_secrets(text: bytes, lower: bytes, path: str, cues: set[bytes]) -> Iterator[Span]:
    """`cues` has each of the `PLACE_CUES` that is in the text."""
    has_flag = not cues.isdisjoint(_AFTER_A_FLAG) and b" -" in lower
    for cue in cues:
        for pattern in _ANYWHERE.get(cue) or (_AFTER_A_FLAG.get(cue, ()) if has_flag else ()):
            yield from _found(pattern, lower)
    if has_flag and b"curl " in cues:
        yield from _within(_CURL_COOKIES, _COOKIE, lower)
    if b"bearer " in cues or b"authorization" in cues:
        yield from (span for span in _found(_AUTHORIZATION, lower) if not is_prose(text, *span))
    if not cues.isdisjoint(_DSN_CUES):
        yield from _found(_GO_DSN, lower)
    if b"cookie" in cues:
        yield from _within(_COOKIES, _COOKIE, lower)
        yield from _within(_COOKIE_OBJECTS, _COOKIE_FIELD, lower)
    if b"cookie" in cues or "cookie" in path:
        yield from _found(_COOKIE_JAR, lower)
    if b".signin.aws." in cues:
        yield from _found(_AWS_CONSOLE_CSV, lower)
    if b"kty" in cues:
        yield from _found(_JWK_PRIVATE, lower)
    if b"sig" in cues:
        yield from _found(_SIGNED_URL, lower)
    if b"secret" in cues:
        yield from _kubernetes_data(lower)
        yield from _within(_LITERALS, _LITERAL, lower)
    if path.endswith(".csv") or b"secret access key" in cues:
        yield from _found(_AWS_CSV, lower)
    if b'"auths' in cues:
        yield from _found(_DOCKER_LOGIN, lower)
    if "pgpass" in path or b"pgpass" in cues:
        yield from _found(_PGPASS, lower)


def _kubernetes_data(lower: bytes) -> Iterator[Span]:
    """Every value in a Secret, but none in the ConfigMap that shares its file."""
    start = 0
    for document in lower.split(b"\n---") if _KUBERNETES_SECRET.search(lower) else ():
        if _KUBERNETES_SECRET.search(document):
            values = *_within(_YAML_DATA, _YAML_VALUE, document), *_within(_JSON_DATA, _JSON_VALUE, document)
            yield from ((start + first, start + last) for first, last in values)
        start += len(document) + len(b"\n---")


def _within(outer: re.Pattern[bytes], inner: re.Pattern[bytes], text: bytes) -> Iterator[Span]:
    for match in outer.finditer(text):
        start = match.start(outer.groups)
        yield from ((start + first, start + last) for first, last in _found(inner, match[outer.groups]))


def _found(pattern: re.Pattern[bytes], text: bytes) -> Iterator[Span]:
    """The span of each group that took part in a match."""
    for match in pattern.finditer(text):
        yield from (match.span(group) for group in range(1, pattern.groups + 1) if match[group])
