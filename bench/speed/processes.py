"""Starts, measures and stops a command with all of its processes. Linux only."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path


@contextlib.contextmanager
def running(command, env):
    process = subprocess.Popen(
        command, shell=True, env=env, stdin=subprocess.DEVNULL, stdout=sys.stderr, start_new_session=True
    )
    try:
        yield process
    finally:
        stop(process)


def cpu_seconds(process):
    return sum(cpu for cpu, _ in tree(process.pid).values())


def largest_mb(process):
    """The peak resident memory of the largest process."""
    lines = (line for pid in tree(process.pid) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return max(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) * 1024 / 1e6


def tree(root):
    """{pid: (CPU seconds, resident bytes)} of a session's leader, its live members and their descendants."""
    stats = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            stats[int(path.parent.name)] = path.read_text().rsplit(")", 1)[1].split()
    members = {pid for pid, stat in stats.items() if int(stat[3]) == root}
    while children := {pid for pid, stat in stats.items() if int(stat[1]) in members} - members:
        members |= children
    tick, page = os.sysconf("SC_CLK_TCK"), os.sysconf("SC_PAGE_SIZE")
    return {
        pid: (sum(map(int, stats[pid][11:15])) / tick, int(stats[pid][21]) * page)
        for pid in members
        if stats[pid][0] != "Z"
    }


def stop(process, signals=(signal.SIGTERM, signal.SIGKILL)):
    for sig in signals:
        for pid in tree(process.pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, sig)
        deadline = time.monotonic() + 10
        while tree(process.pid) and time.monotonic() < deadline:
            time.sleep(0.1)
    process.wait()
