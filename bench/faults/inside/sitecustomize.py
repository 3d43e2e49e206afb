"""Python imports this at its start when the folder is on PYTHONPATH. A worker's processes come from its fork server."""

import os
import signal
import sys
import threading


def _end_with_campaign() -> None:
    """Standard input is a pipe that closes when the campaign dies, however it dies."""
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


if any("multiprocessing.forkserver" in argument for argument in sys.orig_argv):
    import traps

    traps.install()
elif os.getpid() == os.getsid(0):
    threading.Thread(target=_end_with_campaign, daemon=True).start()
