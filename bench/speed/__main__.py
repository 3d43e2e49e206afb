"""Measures speed on a broker of its own, and prints a line of JSON for each trial. Linux only."""

import argparse
import compileall
import contextlib
import json
import signal

import sealstream
from bench.speed import trials
from bench.speed.memory import memory
from bench.speed.race import CONTENDERS, long_race, race
from bench.speed.real_logs import real_logs, spreading
from bench.speed.signatures import signatures
from sealstream.kafka.broker.node import Broker

TRIALS = {
    trial.__name__: trial
    for trial in (
        real_logs,
        spreading,
        race,
        long_race,
        trials.latency,
        trials.scaling,
        memory,
        signatures,
        trials.recovery,
        trials.replay,
        trials.labeller,
        trials.idle,
        trials.start,
    )
}


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.speed", description=__doc__)
    parser.add_argument("trials", nargs="*", metavar="TRIAL", help=f"{', '.join(TRIALS)}; by default, all")
    parser.add_argument("--bootstrap", metavar="HOST:PORT", help="use this broker")
    parser.add_argument("--atoms", type=int, default=60_000)
    parser.add_argument("--logs", metavar="FOLDER", default="../shared/runs", help="the logs of `real_logs`")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", action="append", choices=CONTENDERS, help="race only these")
    parser.add_argument("--plot", metavar="FILE", help="draw the race as an SVG")
    options = parser.parse_args()
    if unknown := set(options.trials) - TRIALS.keys():
        parser.error(f"no such trial: {', '.join(unknown)}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwind, so that no contender is left running
    compileall.compile_dir(sealstream.__path__[0], quiet=1)  # as an install does, and as the JVM gets its archive
    with contextlib.ExitStack() as stack:
        bootstrap = options.bootstrap or stack.enter_context(Broker()).bootstrap_servers
        for name in options.trials or TRIALS:
            print(json.dumps({name: TRIALS[name](bootstrap, options)}), flush=True)


if __name__ == "__main__":
    main()
