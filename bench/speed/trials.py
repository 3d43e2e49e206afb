"""Sealstream's own figures: latency, scaling, recovery, replay, the labeller, idling and starting."""

import json
import signal
import statistics
import subprocess
import time
from collections import Counter

from bench.speed.processes import cpu_seconds, largest_mb, running, stop
from bench.speed.race import CONTENDERS, TIMEOUT, WARMING_ATOMS, lap, medians, warm_broker
from bench.speed.track import SEALSTREAM, new_track, worker
from bench.speed.workload import Failure, Workload, open_producer, preload
from sealstream.transcripts.sources import SAMPLE

LIVE_ATOMS_A_SECOND = 500
LIVE_SECONDS = 30
OPEN_RUNS = 100_000


def latency(bootstrap, options):
    """From sending a run's last record to reading its last intent, and its last summary, with the default worker."""
    warm_broker(bootstrap, Workload(options.seed, min(options.atoms, WARMING_ATOMS)))
    workload = Workload(options.seed, LIVE_ATOMS_A_SECOND * LIVE_SECONDS, open_runs=100)
    rounds = [_live_round(bootstrap, workload) for _ in range(options.rounds)]
    return {figure: round(statistics.median(each[figure] for each in rounds)) for figure in rounds[0]}


def _live_round(bootstrap, workload):
    producer, sent_at, delays = open_producer(bootstrap), {}, {"intent": [], "summary": []}
    atoms = Counter(key for _, key, _, atom_id in workload.records if atom_id)
    awaited = {kind: atoms.copy() for kind in delays}
    step = LIVE_SECONDS / len(workload.records)
    command = worker(classifier="local", stages="intake,sealer,labeller", processes=1)
    with new_track(bootstrap) as track, running(command, track.env):
        _wait_until_working(track)
        track.watch("intents", "summaries")
        started, sent = time.monotonic(), 0
        while any(len(each) < len(atoms) for each in delays.values()):
            _check_time(started)
            due = int((time.monotonic() - started) / step)
            for topic, key, value, _ in workload.records[sent:due]:
                producer.produce(f"{track.prefix}.{topic}", value, key)
                sent_at[key] = time.monotonic()
            sent = due
            producer.poll(0)
            for message in track.consumer.consume(100_000, 0.004):
                record, key = json.loads(message.value()), message.key()
                kind = "intent" if message.topic().endswith(".intents") else "summary"
                if key in atoms and (intent := record if kind == "intent" else record.get("intent")):
                    awaited[kind][key] -= len(intent["atoms"])
                    if not awaited[kind][key]:
                        delays[kind].append((time.monotonic() - sent_at[key]) * 1000)
    cuts = {kind: statistics.quantiles(each, n=100) for kind, each in delays.items()}
    return {"runs": len(atoms)} | {f"{kind}_p{at}_ms": cuts[kind][at - 1] for kind in cuts for at in (50, 99)}


def scaling(bootstrap, options):
    """The race's lap on other shapes of backlog."""
    seed, atoms = options.seed, options.atoms
    workloads = {
        "usual": Workload(seed, atoms),
        "ten times the atoms": Workload(seed, atoms * 10),
        "ten times the open runs": Workload(seed, atoms * 2, open_runs=3_000),
        "one run of 100,000 atoms": Workload(seed, 100_000, run_atoms=(100_000, 100_000)),
    }
    return medians(
        options.rounds, {name: (CONTENDERS["Sealstream"], each) for name, each in workloads.items()}, bootstrap
    )


def recovery(bootstrap, options):
    """A process with 100,000 open runs is killed. Time runs from the next start to an intent on each partition."""
    workload = Workload(options.seed, OPEN_RUNS * 2, open_runs=1_000, run_atoms=(2, 2))
    ends = [record for record in workload.records if b'"run_end"' in record[2] and b"forged" not in record[1]]
    command, seconds, peaks = worker(classifier="local", processes=1), [], []
    with new_track(bootstrap) as track:
        preload(bootstrap, track.prefix, [record for record in workload.records if b'"run_end"' not in record[2]])
        for number in range(options.rounds + 1):
            started = time.monotonic()
            with running(command, track.env) as process:
                _end_runs(track, ends[-30 * number - 30 :][:30])
                seconds.append(time.monotonic() - started)
                peaks.append(largest_mb(process))
                stop(process, [signal.SIGKILL])
    return {
        "open_runs": OPEN_RUNS,
        "process_mb": round(peaks[0]),
        "restored_process_mb": round(max(peaks[1:])),
        "recovery_s": round(statistics.median(seconds[1:]), 1),
    }


def replay(bootstrap, options):
    """A replay of the journal that a lap leaves, beside that lap."""
    workload, rounds = Workload(options.seed, options.atoms), []
    for _ in range(options.rounds):
        with new_track(bootstrap) as track:
            live = lap(track, CONTENDERS["Sealstream"], workload)["atoms_per_s"]
            started = time.monotonic()
            lines = track.run(f"{SEALSTREAM} replay --json").splitlines()
            rate = workload.atoms / (time.monotonic() - started)
            if sorted(json.loads(line)["id"] for line in lines) != sorted(workload.intents):
                raise Failure("the replay gave other intents")
            rounds.append({"live_atoms_per_s": live, "replay_atoms_per_s": rate})
    return {figure: round(statistics.median(each[figure] for each in rounds)) for figure in rounds[0]}


def labeller(bootstrap, options):
    """The labeller alone, over the journal of a tenth of the race's backlog."""
    workload = Workload(options.seed, options.atoms // 10)
    with new_track(bootstrap) as track:
        lap(track, CONTENDERS["Sealstream"], workload)
        track.watch("labels")
        with running(worker(stages="labeller", processes=1), track.env) as process:
            started, kinds = time.monotonic(), Counter()
            while kinds["intent_label"] < len(workload.intents):
                _check_time(started)
                kinds.update(json.loads(message.value())["type"] for message in track.consumer.consume(10_000, 0.1))
            return {"atoms": workload.atoms, **kinds, "cpu_s": round(cpu_seconds(process), 1)}


def idle(bootstrap, _):
    """The default worker, with every stage, for 30 seconds."""
    with new_track(bootstrap) as track, running(f"exec {SEALSTREAM} worker --log-level error", track.env) as process:
        _wait_until_working(track)
        time.sleep(5)
        before = cpu_seconds(process)
        time.sleep(30)
        return {"percent_of_a_core": round((cpu_seconds(process) - before) / 30 * 100, 2)}


def start(_, __):
    def seconds(arguments):
        started = time.monotonic()
        subprocess.run(f"{SEALSTREAM} {arguments}", shell=True, check=True, capture_output=True)
        return time.monotonic() - started

    commands = {"help_s": "--help", "cluster_s": f"cluster {SAMPLE}"}
    return {name: round(statistics.median(seconds(each) for _ in range(11)), 3) for name, each in commands.items()}


def _wait_until_working(track):
    track.run(f"{SEALSTREAM} publish {SAMPLE}")
    started = time.monotonic()
    while not list(track.intents(1)):
        _check_time(started)
    while list(track.intents(2)):
        pass


def _end_runs(track, ends):
    """Thirty runs all but surely cover the three partitions."""
    preload(track.bootstrap, track.prefix, ends)
    going, started = {json.loads(value)["agent_run_id"] for _, _, value, _ in ends}, time.monotonic()
    while going:
        _check_time(started)
        going -= {intent["agent_run_id"] for intent in track.intents(0.05) if intent["seal"]["reason"] == "run_end"}


def _check_time(started):
    if time.monotonic() - started > TIMEOUT:
        raise Failure("timed out")
