"""SHA-256 ids, and the identity of a run."""

import re
from collections.abc import Iterable
from typing import Annotated, NamedTuple

from msgspec import Meta

from sealstream.errors import InvalidId

Id = Annotated[str, Meta(pattern="^[0-9a-fA-F]{64}$", max_length=64)]

_LOWER_HEX = b"0123456789abcdef"
_is_id = re.compile("[0-9a-fA-F]{64}").fullmatch


def checked_id(text: str) -> str:
    """The id in lower case."""
    if not _is_id(text):
        raise InvalidId(f"an id is 64 hex digits, not {text[:80]!r}")
    return text.lower()


def checked_ids(texts: Iterable[str]) -> tuple[str, ...]:
    ids = tuple(texts)
    is_clean = set(map(len, ids)) <= {64} and not "".join(ids).encode(errors="replace").translate(None, _LOWER_HEX)
    return ids if is_clean else tuple(map(checked_id, ids))


class RunId(NamedTuple):
    transcript_ref: str
    agent_run_id: str

    @property
    def key(self) -> bytes:
        """The Kafka key. It only routes: two runs can share one."""
        return f"{self.transcript_ref}\x1f{self.agent_run_id}".encode()
