"""The path that users run: agents' logs through `publish` and the default worker, beside parsing them with `json`."""

import json
import shlex
import statistics
import sys
import time
from pathlib import Path

from bench import files
from bench.speed.processes import running, tree
from bench.speed.race import TIMEOUT
from bench.speed.track import PARTITIONS, SEALSTREAM, new_track
from bench.speed.workload import Failure
from bench.storage import topic_bytes
from sealstream import read_records, summarise_files
from sealstream.boundaries.choice import DEFAULT_BUDGET, ClassifierSettings
from sealstream.kafka.connection import Connection
from sealstream.model.journal import FoldSettings
from sealstream.summaries.records import IntentSummary

AGENTS = ("claude-code", "codex")


def real_logs(bootstrap, options, processes=1):
    """CPU time, with each start in it and the broker left out. A ratio is the median of the rounds' own ratios."""
    logs = [log for agent in AGENTS for log in sorted(Path(options.logs, agent).glob("*.gz"))]
    if not logs:
        return f"not run: --logs must name a folder that has gzipped logs in {' or '.join(AGENTS)}"
    records = read_records(logs, report=lambda _: None)
    expected = list(summarise_files(records, FoldSettings(budget=DEFAULT_BUDGET), ClassifierSettings().load()))
    atoms = sum(len(each.intent.atoms) for each in expected if isinstance(each, IntentSummary))
    rounds = [_round(bootstrap, logs, expected, atoms, processes) for _ in range(options.rounds)]
    medians = {figure: round(statistics.median(each[figure] for each in rounds), 2) for figure in rounds[0]}
    return {"logs": len(logs), "atoms": atoms} | medians


def spreading(bootstrap, options):
    """The same with a process for each partition, to show how much less the busiest then does."""
    return real_logs(bootstrap, options, PARTITIONS)


def _round(bootstrap, logs, expected, atoms, processes):
    with new_track(bootstrap) as track:
        track.env["XDG_CACHE_HOME"] = track.env["XDG_STATE_HOME"] = track.env["STATE_DIR"]
        before = _cpu_of(files.parse, logs, json.loads)
        publish = _cpu_of(track.run, f"{SEALSTREAM} publish {shlex.join(map(str, logs))}")
        with running(f"exec {SEALSTREAM} worker --log-level error --processes {processes}", track.env) as process:
            _wait_for_summaries(track, process, expected)
            usage = tree(process.pid).values()
        worker = sum(cpu for cpu, _ in usage)
        baseline = (before + _cpu_of(files.parse, logs, json.loads)) / 2
        figures = {
            "json_cpu_s": baseline,
            "publish_cpu_s": publish,
            "worker_cpu_s": worker,
            "busiest_process_cpu_s": max(cpu for cpu, _ in usage),
            "publish_ratio": publish / baseline,
            "worker_ratio": worker / baseline,
            "worker_atoms_per_cpu_s": atoms / worker,
            "worker_mb": sum(resident for _, resident in usage) / 1e6,
        }
        print(figures, file=sys.stderr)
        sizes = topic_bytes(Connection(bootstrap, track.prefix))
        return figures | {f"{topic}_bytes_per_atom": round(size / atoms) for topic, size in sorted(sizes.items())}


def _cpu_of(work, *arguments):
    started = files.cpu_seconds()
    work(*arguments)
    return files.cpu_seconds() - started


def _wait_for_summaries(track, process, expected):
    """Each summary and each run's end must come once, with the title that it has with no broker."""
    track.watch("summaries")
    awaited, started = {each.id: getattr(each, "title", None) for each in expected}, time.monotonic()
    while awaited:
        if process.poll() is not None or time.monotonic() - started > TIMEOUT:
            raise Failure(f"{len(awaited)} summaries never came")
        for message in track.consumer.consume(10_000, 0.05):
            summary = json.loads(message.value())
            if awaited.pop(summary["id"], False) != summary.get("title"):
                raise Failure(f"wrong or repeated summary: {message.value().decode()[:600]}")
