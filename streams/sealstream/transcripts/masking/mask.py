"""Hides secrets behind asterisks, one for each character, so that offsets stay true.

Masked text is hashed into ids, so any change to what the rules find must raise `VERSION`. Each pattern starts at a
literal and gives back little or nothing of what it took, which keeps the time linear.
"""

from collections.abc import Iterable

from sealstream.transcripts.masking.cues import Cues
from sealstream.transcripts.masking.names import TELLING_WORDS, named_secrets
from sealstream.transcripts.masking.places import PLACE_CUES, placed_secrets
from sealstream.transcripts.masking.shapes import Span, private_keys, tokens

VERSION = 2

_STRUCTURED_FILES = (".yml", ".yaml", ".json", ".tf", ".tfvars", ".toml", ".csv", ".jwk")
_CUES = Cues((*TELLING_WORDS, *PLACE_CUES, b"private key"))


def mask(text: str, path: str = "") -> str:
    """The text with its secrets hidden. `path` names the file it is from: in one of settings, more counts as secret."""
    plain = text.encode("ascii", "replace")  # one byte for each character, so that spans carry over
    lower = plain.lower()
    spans, cues = tokens(plain), _CUES.found_in(lower)
    if cues or path:
        spans += placed_secrets(plain, lower, path, cues)
        spans += named_secrets(plain, lower, path, cues)
    if b"private key" in cues:
        spans += private_keys(plain)
    return starred(text, spans) if spans else text


def needs_whole_file(text: str, path: str) -> bool:
    """Whether a secret in this file may show only by a line that is far from its own."""
    return path.endswith(_STRUCTURED_FILES) or "PRIVATE KEY" in text or "kind: Secret" in text


def starred(text: str, spans: Iterable[Span]) -> str:
    pieces: list[str] = []
    done = 0
    for start, end in sorted(spans):
        start = max(start, done)
        if end > start:
            pieces += text[done:start], "*" * (end - start)
            done = end
    return "".join([*pieces, text[done:]])
