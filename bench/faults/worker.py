"""One real `sealstream worker` command, and the handles by which faults reach it. `inside/` is the other end."""

import contextlib
import http.client
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from bench.faults.waiting import Hang, confirm, wait_for

_INSIDE = Path(__file__).with_name("inside")


class Worker:
    def __init__(self, folder: Path, flags: list[str], trap: tuple[str, str, str] | None = None) -> None:
        self.folder = folder
        folder.mkdir(parents=True)
        if trap:
            self.set_trap(*trap)
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("SEALSTREAM_")}
        path = os.pathsep.join(filter(None, [str(_INSIDE), os.environ.get("PYTHONPATH")]))
        with (folder / "log").open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "sealstream", "worker", "--metrics-port", "0", *flags],
                cwd=folder,
                env=inherited | {"PYTHONPATH": path},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def log(self) -> str:
        return (self.folder / "log").read_text()

    @property
    def assignments(self) -> int:
        """How often it has been given partitions."""
        return self.log.count("info: assigned ")

    def is_ready(self) -> bool:
        if self._process.poll() is not None:
            raise Hang(f"worker {self.folder.name} gave up: {self.log.strip().rpartition(chr(10))[2]}")
        if not (port := re.search(r"health checks are on \S+ port (\d+)", self.log)):
            return False
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", int(port[1]), timeout=5)) as client:
            try:
                client.request("GET", "/readyz")
                return client.getresponse().status == http.HTTPStatus.OK
            except OSError:
                return False

    def runs(self, stage: str) -> bool:
        """Partitions are shared by cost, so one of two workers may have all of the journal's."""
        latest = self.log.rpartition(" partitions, of ")[2].partition("\n")[0]
        return ("journal" if stage == "sealer" else "atoms") in latest

    def tell(self, name: str, text: str) -> None:
        """Write a file that `inside/` reads, in one step."""
        draft = self.folder / "draft"
        draft.write_text(text)
        draft.replace(self.folder / name)

    def set_trap(self, stage: str, step: str, action: str) -> None:
        self.clear_trap()
        self.tell("trap", json.dumps({"stage": stage, "step": step, "action": action}))

    def confirm_trap(self) -> None:
        confirm((self.folder / "sprung").exists, "the trap's step", every=0.02)

    def clear_trap(self) -> None:
        """It also ends a hold."""
        for name in "trap", "sprung":
            (self.folder / name).unlink(missing_ok=True)

    def kill_process(self) -> None:
        """The one that does the work. Its supervisor lives on."""
        confirm(self._kill_newest, "a process to kill")

    def signal_all(self, number: signal.Signals) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, number)

    def kill(self) -> None:
        if self._process.returncode is None:
            self.signal_all(signal.SIGKILL)
            self._process.communicate()

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def wait_until_stopped(self) -> None:
        wait_for(lambda: self._process.poll() is not None, f"worker {self.folder.name} to obey SIGTERM")
        self._process.stdin.close()
        if self._process.returncode:
            raise Hang(f"worker {self.folder.name} answered SIGTERM with status {self._process.returncode}")

    def _kill_newest(self) -> bool:
        with contextlib.suppress(OSError, ValueError):
            pid = int((self.folder / "pid").read_text())
            if os.getpgid(pid) == self._process.pid:
                os.kill(pid, signal.SIGKILL)
                return True
        return False
