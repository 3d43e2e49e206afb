"""Hides secrets behind asterisks, one for each character, so that offsets stay true.

Masked text is hashed into ids, so the rules in `shapes.py` and `names.py` are frozen as version 1: a better
rule belongs in a new version. Each pattern starts at a literal and gives back little or nothing of what it took, which
keeps the time linear.
"""

from sealstream.transcripts.masking.names import named_secrets
from sealstream.transcripts.masking.shapes import shaped_secrets

VERSION = 1


def mask(text: str, path: str = "") -> str:
    """The text with its secrets hidden. `path` names the file it is from: in one of settings, more counts as secret."""
    plain = text.encode("ascii", "replace")  # one byte for each character, so that spans carry over
    lower = plain.lower()
    spans = [*shaped_secrets(plain, lower), *named_secrets(plain, lower, path)]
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
