"""Follows a trust file, so that a running worker takes up a new or revoked key without a restart."""

import logging
from pathlib import Path

from sealstream.errors import FileError
from sealstream.trust.trust_file import Trust

_log = logging.getLogger(__name__)


class ReloadingTrust:
    """A bad file is an error at the start. Later it is logged once, and the last good one stays in force."""

    def __init__(self, path: Path) -> None:
        self._path = path
        # Stamped before it is read, so that a change during the read shows next time.
        self._stamp = self._stamp_now()
        self._trust = Trust.load(path)

    def current(self) -> Trust:
        """The trust in force. This costs one `stat`, so call it once a batch."""
        if (stamp := self._stamp_now()) != self._stamp:
            self._stamp = stamp
            try:
                self._trust = Trust.load(self._path)
            except FileError as error:
                _log.error("%s; the last good trust file stays in force", error)
            else:
                _log.info("%s: read again", self._path)
        return self._trust

    def _stamp_now(self) -> tuple[int, ...] | None:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
