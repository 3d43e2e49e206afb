"""Runs the fault campaign on brokers of its own, and prints its table as Markdown."""

import argparse
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from bench.faults.campaign import FULL, SHORT, Campaign, Plan
from bench.faults.plan import KINDS
from bench.faults.report import complaints


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.faults", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="decides the load, and the faults' order and victims")
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--short", action="store_true", help="the version that the tests run")
    size.add_argument("--only", nargs="+", metavar="TEXT", help="only the kinds whose names contain one of these")
    parser.add_argument("--times", type=int, default=1, help="how often to deal each kind, with --only")
    parser.add_argument("--rigs", type=int, help="how many prefixes take faults side by side")
    parser.add_argument("--open-runs", type=int, help="the load on each rig, in runs of about 7 atoms a second")
    parser.add_argument("--keep-logs", action="store_true", help="keep the workers' logs even if the campaign passes")
    arguments = parser.parse_args()
    plan = SHORT if arguments.short else FULL
    if arguments.only:
        kinds = [kind for kind in KINDS if any(text in kind.name for text in arguments.only)]
        if not kinds:
            parser.error("no such kind; bench/faults/plan.py lists them")
        plan = Plan(kinds * arguments.times, min(len(kinds) * arguments.times, FULL.rigs), FULL.pace)
    pace = plan.pace._replace(open_runs=arguments.open_runs or plan.pace.open_runs)
    return _run(plan._replace(rigs=arguments.rigs or plan.rigs, pace=pace), arguments.seed, arguments.keep_logs)


def _run(plan: Plan, seed: int, keep_logs: bool) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the workers are ended too
    folder, started = Path(tempfile.mkdtemp(prefix="sealstream-faults-")), time.monotonic()
    _tell(f"the workers' logs are in {folder}")
    report = Campaign(plan, seed, folder, _tell).run()
    for cause, count in complaints(folder).most_common():
        _tell(f"{count:4} times a process {cause}")
    print(report.markdown())
    print(f"\nSeed {seed}, {(time.monotonic() - started) / 60:.1f} minutes.")
    if not report.problems and not keep_logs:
        shutil.rmtree(folder)
    return 1 if report.problems else 0


def _tell(line: str) -> None:
    sys.stderr.write(f"{time.strftime('%H:%M:%S', time.gmtime())} {line}\n")


if __name__ == "__main__":
    sys.exit(main())
