"""Runs one of Kafka's classes so that it never outlives this process, however this process dies."""

import contextlib
import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from sealstream.errors import BrokerError

LOG = "kafka.log"
_LOCK = "sealstream.lock"

# Java takes the place of this shell, and a subshell reads the names of signals for it from standard input.
# That pipe ends when its writer dies. The subshell then kills Java, and deletes the folder if it was given one.
_TETHER = """
scratch=$1; shift; exec 3<&0
(
  trap '' TERM
  while read -r signal; do kill -s "$signal" 0; done
  kill -s KILL $$
  [ -z "$scratch" ] || { sleep 1; rm -rf "$scratch"; }
) <&3 >/dev/null 2>&1 &
exec "$@"
"""


class Process:
    """`shell` starts a shell in `folder`, and `java` is the command that takes its place."""

    def __init__(self, shell: Sequence[str], java: Sequence[str], folder: Path, *, temporary: bool) -> None:
        command = [*shell, "-c", _TETHER, "sh", str(folder) if temporary else "", *java]
        self._log = folder / LOG
        with self._log.open("wb") as log:
            self._child = subprocess.Popen(
                command, bufsize=0, stdin=subprocess.PIPE, stdout=log, stderr=log, cwd=folder, start_new_session=True
            )

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def wait(self) -> int:
        return self._child.wait()

    def end(self, patience: float = 0) -> None:
        """Kill it, after `patience` seconds for a clean shutdown."""
        try:
            if patience:
                self._signal("TERM")
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._child.wait(patience)
        finally:
            self._signal("KILL")
            self._child.communicate()

    def last_error(self) -> str:
        causes = re.findall(r"(?:Exception|Error|docker): (.+)", self._log.read_text(errors="replace"))
        return causes[-1] if causes else "it gave no reason"

    def _signal(self, name: str) -> None:
        with contextlib.suppress(OSError, ValueError):  # it has ended already
            if self._child.stdin:
                self._child.stdin.write(f"{name}\n".encode())


def claim(folder: Path) -> IO[bytes]:
    """Lock a data folder until the result is closed. Kafka takes its own lock only after it has begun to write."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    names = {path.name for path in folder.iterdir()}
    if _LOCK not in names and (taken := sorted(names & {"data", "server.properties", LOG})):
        raise BrokerError(f"{folder} already holds {taken[0]}, which is not this broker's; choose another folder")
    lock = (folder / _LOCK).open("ab")
    if os.name == "posix":
        import fcntl

        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
            raise BrokerError(f"another broker is using {folder}") from None
    return lock
