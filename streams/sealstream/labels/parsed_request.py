"""A request, read once into the parts that cues, models and policies look at."""

import functools
import re
from pathlib import PurePosixPath

from sealstream.labels.pasted import ends_of
from sealstream.labels.result import Request
from sealstream.text.words import split_words, tidy

_DAY = r"(?:mon|tues|wednes|thurs|fri|satur|sun)day"
_MONTH = (
    r"january|february|march|april|june|july|august|september|october|november|december|jan|feb|aug|sept?|oct|nov|dec"
)
_UNIT = r"(?:sec(?:ond)?|min(?:ute)?|h(?:ou)?r|day|night|week|fortnight|month|quarter|year)"
_DAY_PART = r"(?:morning|afternoon|evening|night|weekend|weekday|weeknight|workday)"
_SMALL = (
    r"(?:\d+|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|fifteen|twenty|thirty|forty|fifty|hundred)"
)
_OPERATOR = r"(?:[-+*/x\u00d7\u00f7^]|plus|minus|times|over|divided by|multiplied by|% of|percent of)"
_SOURCE = (
    "py|js|jsx|mjs|ts|tsx|go|rs|java|kt|rb|php|c|cc|cpp|h|hpp|cs|swift|scala|sql|sh|css|scss|vue|svelte|ex|lua|ipynb"
)
_SETUP = "json|ya?ml|toml|ini|cfg|conf|env|lock|tf|xml|proto|graphql|gradle"
_IMAGE = "png|jpe?g|gif|webp|bmp|tiff?|heic|heif|avif|svg"
_DOCUMENT = "pdf|docx?|odt|rtf|txt|md|mdx|rst|tex|epub|pptx?|odp|xlsx?|ods|csv|tsv|eml|html?|log|pages"

_IN_LOWER_CASE = {
    "<time>": rf"""\b(?:\d{{1,2}}(?::\d\d|(?:[.:]\d\d)?\s?[ap]\.?m|h\d\d|st|nd|rd|th|/\d\d?|ish)
        |\d{{4}}-\d\d-\d\d|o'?clock
        |(?:at|by|around|until|till|for|past|before|after)\s{_SMALL}|\d+\s?[smhd]|\d*{_UNIT}s?
        |{_DAY_PART}s?|{_DAY}s?
        |{_MONTH}|(?:in|of)\smay|may\s\d+|mon|tues?|wed|thu(?:rs)?|fri|today|tonight|tonite|tomorrow|tmrw?|later|noon
        |midday|midnight|dawn|dusk|sunrise|sunset|sundown|(?:lunch|dinner|bed|tea)(?:time)?|breakfast|eod|eve|payday
        |christmas|easter|halloween|thanksgiving|spring|summer|autumn|fall|winter|first\sthing|in\sa\s(?:bit|while)
        |(?:when|once|after|before|as\ssoon\sas)\s(?:i|we|the|my|it|work|school))\b""",
    "<repeat>": rf"""\b(?:every\w*|each|(?:bi)?(?:hour|dai|night|week|fortnight|month|quarter|year|annual)ly|annual
        |{_DAY}s|{_DAY_PART}s|(?:once|twice|times)\s(?:a|an|per)|per\s{_UNIT}|recurring|repeating|regularly|cron
        |periodically|alternate|whenever|from\snow\son|routine|intervals?|on\sthe\shour|(?:working|school|business)\sdays
        |mon(?:day)?\s?(?:to|through|thru|-)\s?(?:thu|fri|sat)\w*)\b""",
    "<sum>": rf"\b{_SMALL}\s?{_OPERATOR}\s?{_SMALL}\b",
    "<url>": r"https?://|\bwww\.|\w\.(?:com|org|net|io)\b",
    "<endpoint>": r"(?<!\S)/[a-z][\w/{}:-]+",
}
_AS_TYPED = {
    "<code>": r"```|\(\)|=>|->|::|[!=]=|[{};]$|\w\(\w[^()\n]{0,40}\)|\w\[\w*\]|</?[a-z]+>|\s--[a-z]",
    "<identifier>": r"[a-z]{2}[A-Z][a-z]|[A-Za-z]_[A-Za-z]",
    "<exception>": r"[a-z](?:Error|Exception)\b|Traceback|\bE[A-Z]{5,}\b|\bERR(?:OR)?(?:\b|_)|\b[45][0-2]\ds?\b|panic:",
}
_LOWER_CASE_PATTERNS = {shape: re.compile(pattern, re.VERBOSE) for shape, pattern in _IN_LOWER_CASE.items()}
_AS_TYPED_PATTERNS = {shape: re.compile(pattern, re.MULTILINE) for shape, pattern in _AS_TYPED.items()}
_PATH = re.compile(
    rf"(?<![\w./-])(?!(?:node|next|vue|nuxt|three|d3)\.js)[\w./-]*"
    rf"(?:\.(?:{_SOURCE}|{_SETUP}|{_IMAGE}|{_DOCUMENT})|dockerfile|makefile|jenkinsfile|readme|changelog)\b"
)
_MAY_BE_PATH = re.compile(r"\.\w|file|readme|changelog")  # far quicker than the whole pattern
_ATTACHMENT_KINDS = {
    "<image>": re.compile(rf"^(?:data:)?image(?:$|[/_])|^(?:photo|screenshot)$|(?:^|\.)(?:{_IMAGE})$"),
    "<source>": re.compile(rf"\.(?:{_SOURCE}|{_SETUP})$|^text/(?:x-|javascript|css)|(?:dockerfile|makefile)$"),
    "<media>": re.compile(r"^(?:audio|video)(?:$|/)|\.(?:mp[34]|wav|mov|m4a|ogg|webm|zip|gz|tar|exe|bin)$"),
}

SHAPES = (*_IN_LOWER_CASE, *_AS_TYPED, *_ATTACHMENT_KINDS, "<document>", "<file>")

# People say what they want before or after what they paste, so the middle of a long text is passed over.
HEAD_CHARACTERS = 700
TAIL_CHARACTERS = 300
FILES_READ = 20


@functools.lru_cache(maxsize=64)  # a request's own words are mostly all of it
def has_shape(text: str, shape: str) -> bool:
    if shape in _LOWER_CASE_PATTERNS:
        return bool(_LOWER_CASE_PATTERNS[shape].search(text.lower()))
    return shape in _AS_TYPED_PATTERNS and bool(_AS_TYPED_PATTERNS[shape].search(text))


def paths_in(text: str) -> list[str]:
    if not _MAY_BE_PATH.search(text := text.lower()):
        return []
    likely = " ".join(filter(_MAY_BE_PATH.search, text.replace("\\", "/").split()))
    return list(dict.fromkeys(_PATH.findall(likely)))


def attachment_shape(attachment: str) -> str:
    """What a file name, address or media type stands for. Whatever is not known to be something else is a document."""
    name = attachment[:500].strip().lower().partition("?")[0]
    forms = name, PurePosixPath(name).name
    return next((kind for kind, pattern in _ATTACHMENT_KINDS.items() if any(map(pattern.search, forms))), "<document>")


class Wording:
    def __init__(self, request: Request) -> None:
        self.request = request
        # Tidying can lengthen a text, so it is cut again.
        self.text = _ends(tidy(_ends(request.text.strip())))
        self._shapes = dict.fromkeys(map(attachment_shape, request.attachments), True)

    @functools.cached_property
    def words(self) -> list[str]:
        return split_words(self.text)

    @functools.cached_property
    def paths(self) -> list[str]:
        """The files that the text names."""
        return paths_in(self.text)

    def has(self, shape: str) -> bool:
        """Looked for only when asked, since the patterns are most of what the rules cost."""
        if shape not in self._shapes:
            self._shapes[shape] = bool(self.paths) if shape == "<file>" else has_shape(self.text, shape)
        return self._shapes[shape]

    @property
    def is_blank(self) -> bool:
        return not self.request.attachments and not any(map(str.isalnum, self.text))

    @functools.cached_property
    def files_in_play(self) -> list[str]:
        return [
            *self.paths,
            *(tidy(path[-200:]).lower().replace("\\", "/") for path in self.request.files[-FILES_READ:]),
        ]


@functools.lru_cache(maxsize=8)
def wording_of(request: Request) -> Wording:
    """A request is often labelled in several taxonomies in a row, and they share one reading of it."""
    return Wording(request)


def _ends(text: str) -> str:
    return ends_of(text, HEAD_CHARACTERS, TAIL_CHARACTERS)
