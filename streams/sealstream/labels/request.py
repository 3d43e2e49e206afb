"""What a labeller is given: requests to label, and people's corrections of earlier labels."""

from collections.abc import Sequence
from typing import Self

import msgspec

from sealstream.errors import InvalidRecord, TooLarge

MAX_CHARACTERS = 1_000_000
MAX_LISTED = 10_000


class Request(msgspec.Struct, frozen=True, omit_defaults=True):
    """A person's words, and what came with them."""

    text: str
    attachments: tuple[str, ...] = ()  # file names or media types
    files: tuple[str, ...] = ()  # paths that are open or were just edited
    history: tuple[str, ...] = ()  # the run's earlier requests, oldest first

    @classmethod
    def checked(
        cls, text: str, attachments: Sequence[str] = (), files: Sequence[str] = (), history: Sequence[str] = ()
    ) -> Self:
        if not isinstance(text, str):
            raise InvalidRecord(f"a request's text must be a string, not {type(text).__name__}")
        if len(text) > MAX_CHARACTERS:
            raise TooLarge(f"the request has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}")
        for name, items in ("attachments", attachments), ("files", files), ("history", history):
            if isinstance(items, str) or not all(isinstance(item, str) for item in items):
                raise InvalidRecord(f"{name} must be a list of strings")
            if len(items) > MAX_LISTED:
                raise TooLarge(f"{name} has {len(items):,} items; the limit is {MAX_LISTED:,}")
        return cls(text, tuple(attachments), tuple(files), tuple(history))


class Correction(msgspec.Struct, frozen=True, omit_defaults=True):
    """The class that a person says a text has. Without `dimension`, it corrects the label itself."""

    taxonomy: str
    text: str
    label: str
    dimension: str | None = None
