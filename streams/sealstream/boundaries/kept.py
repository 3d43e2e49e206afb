"""Keeps a chat model's verdicts on disk, so that all commands agree on a log's intents and pay for them once."""

import contextlib
import hashlib
import logging
import sqlite3
from collections.abc import Sequence

import msgspec
import platformdirs

from sealstream.fold.dispute import Dispute
from sealstream.model.intent import Verdict

FILE_NAME = "verdicts-1.sqlite"  # another format or rule for keys gets another file, and must still read this one

_FIRST_PROMPT = 2  # the earliest version whose answers were kept

_log = logging.getLogger(__name__)


class KeptVerdicts:
    """`asker` is whatever tells one model from another, and `prompt` is a version. The file has only their hash.

    An answer to an earlier prompt still stands, so that an upgrade changes no id and costs no call.
    """

    def __init__(self, asker: tuple[object, ...], prompt: int) -> None:
        self._askers = [(*asker, version) for version in range(prompt, _FIRST_PROMPT - 1, -1)]
        self._path = platformdirs.user_state_path("sealstream") / FILE_NAME
        self._has_warned = False

    def find(self, disputes: Sequence[Dispute]) -> list[Verdict | None]:
        return self._exchange(disputes, ())

    def keep(self, disputes: Sequence[Dispute], verdicts: list[Verdict]) -> list[Verdict]:
        """Return the verdicts that stand: another process may have kept its own first."""
        return [kept or own for kept, own in zip(self._exchange(disputes, verdicts), verdicts, strict=True)]

    def _exchange(self, disputes: Sequence[Dispute], verdicts: Sequence[Verdict]) -> list[Verdict | None]:
        keys = [[_key(asker, dispute) for asker in self._askers] for dispute in disputes]
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path.touch(mode=0o600)
            with contextlib.closing(sqlite3.connect(self._path, timeout=30)) as file, file:
                file.execute("CREATE TABLE IF NOT EXISTS verdicts (key BLOB PRIMARY KEY, verdict BLOB NOT NULL)")
                new = zip((latest for latest, *_ in keys), map(msgspec.json.encode, verdicts), strict=False)
                file.executemany("INSERT OR IGNORE INTO verdicts VALUES (?, ?)", new)
                return [_first_found(file, each) for each in keys]
        except (OSError, sqlite3.Error, msgspec.DecodeError) as error:
            if not self._has_warned:
                _log.warning("cannot keep answers in %s, so each command will ask again: %s", self._path, error)
            self._has_warned = True
            return [None] * len(keys)


def _first_found(file: sqlite3.Connection, keys: list[bytes]) -> Verdict | None:
    for key in keys:
        if row := file.execute("SELECT verdict FROM verdicts WHERE key = ?", [key]).fetchone():
            return msgspec.json.decode(row[0], type=Verdict)
    return None


def _key(asker: object, dispute: Dispute) -> bytes:
    """The gap's place and the edits on its sides. What follows is left out, since it grows with the log."""
    sides = [
        (*side.run, side.transcript_event_index, side.atom_id, side.goal_description)
        for side in (dispute.previous, dispute.next)
    ]
    return hashlib.sha256(msgspec.json.encode((asker, sides), order="sorted")).digest()
