"""Times `sealstream cluster` on a folder of gzipped transcripts, beside unzipping and parsing their JSON alone.

python bench/files.py ../shared/transcripts
"""

import contextlib
import gzip
import json
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from sealstream.transcripts.records import read_records

ROUNDS = 5


def parse(files: list[Path], decode: Callable[[bytes], object]) -> None:
    for file in files:
        data = gzip.decompress(file.read_bytes())
        for document in data.split(b"\n") if ".jsonl" in file.suffixes else [data]:
            with contextlib.suppress(ValueError, msgspec.DecodeError):
                decode(document)


def read(files: list[Path]) -> None:
    for _ in read_records(files, report=lambda problem: None):
        pass


def cluster(files: list[Path]) -> None:
    subprocess.run([sys.executable, "-m", "sealstream", "cluster", "--json", *files], capture_output=True, check=True)


def cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def main(folder: Path) -> None:
    files = sorted(folder.glob("*/*.gz"))
    megabytes = sum(len(gzip.decompress(file.read_bytes())) for file in files) / 1e6
    jobs: dict[str, Callable[[], None]] = {
        "unzip, json.loads": lambda: parse(files, json.loads),
        "unzip, msgspec": lambda: parse(files, msgspec.json.decode),
        "read_records": lambda: read(files),
        "sealstream cluster": lambda: cluster(files),
    }
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(ROUNDS):
        for name, job in jobs.items():
            start = cpu_seconds()
            job()
            times[name].append(cpu_seconds() - start)
    medians = {name: statistics.median(seconds) for name, seconds in times.items()}
    print(f"{len(files)} files, {megabytes:.0f} MB; CPU time, median of {ROUNDS} alternating rounds")
    for name, seconds in medians.items():
        print(f"{name:20}{seconds:6.2f} s{megabytes / seconds:6.0f} MB/s{seconds / medians['unzip, json.loads']:6.1f}x")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
