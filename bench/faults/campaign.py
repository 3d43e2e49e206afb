"""Deals the planned faults to rigs on brokers of its own, then has the checker judge each rig."""

import contextlib
import random
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple

from bench.faults.checker import Anomaly
from bench.faults.plan import KINDS, OPENING, Kind
from bench.faults.report import Report
from bench.faults.rig import Pace, Rig
from bench.faults.waiting import Hang, Misfire, abandoned
from sealstream.kafka.broker.node import Broker

# The cleaner wipes its whole buffer for each partition that it compacts.
_BROKER = {"log.cleaner.backoff.ms": "2000", "log.cleaner.dedupe.buffer.size": str(2 << 20)}
_FILLER = KINDS[0]


class Plan(NamedTuple):
    """`kinds` has one item for each fault. More are dealt if those fall short of `least_faults` or `least_atoms`."""

    kinds: list[Kind]
    rigs: int
    pace: Pace
    least_faults: int = 0
    least_atoms: int = 0


FULL = Plan([kind for kind in KINDS for _ in range(kind.full)], 4, Pace(30), 200, 500_000)
SHORT = Plan([kind for kind in KINDS for _ in range(kind.short)], 3, Pace(8, grace=8, idle=9))


class Campaign:
    def __init__(self, plan: Plan, seed: int, folder: Path, tell: Callable[[str], None] = lambda _: None) -> None:
        self.report = Report(plan.kinds)
        self._plan, self._seed, self._folder, self._tell = plan, seed, folder, tell
        self._hung: set[Rig] = set()

    def run(self) -> Report:
        abandoned.clear()
        if self._deck("cluster"):
            with self._rigs(Broker.cluster(3, _BROKER), ["cluster"]) as (nodes, rigs):
                self._strike_brokers(self._deck("cluster"), nodes, rigs)
        if self._deck("broker") or self._deck("rig") or not self._deck("cluster"):
            prefixes = [f"rig{number}" for number in range(self._plan.rigs)]
            with self._rigs([Broker(properties=_BROKER)], prefixes) as (nodes, rigs):
                self._strike_brokers(self._deck("broker"), nodes, rigs)
                deck = self._deck("rig")
                _on_each(rigs, lambda rig: self._work_through(deck, rig, rigs))
        return self.report

    def _deck(self, scope: str) -> deque[Kind]:
        kinds = [kind for kind in self._plan.kinds if kind.scope == scope]
        return deque(random.Random(self._seed).sample(kinds, len(kinds)))

    @contextlib.contextmanager
    def _rigs(self, nodes: list[Broker], prefixes: list[str]) -> Iterator[tuple[list[Broker], list[Rig]]]:
        with contextlib.ExitStack() as stack:
            for node in nodes:
                stack.callback(node.close)
            Broker.start_all(nodes)
            servers = ",".join(node.bootstrap_servers for node in nodes)
            rigs = [
                stack.enter_context(Rig(servers, each, self._folder, self._seed, self._plan.pace)) for each in prefixes
            ]
            _on_each(rigs, lambda rig: self._strike(OPENING, [rig], rig))
            yield nodes, rigs
            _on_each(rigs, lambda rig: self.report.anomalies.extend(rig.finish()))
            for rig in rigs:
                self.report.atoms += rig.atoms
                self.report.intents += len(rig.history.intents)
                self.report.rejected += len(rig.history.rejected)

    def _strike_brokers(self, deck: deque[Kind], nodes: list[Broker], rigs: list[Rig]) -> None:
        for kind in deck:
            if not self._hung.intersection(rigs):
                self._strike(kind, rigs, nodes, rigs)

    def _work_through(self, deck: deque[Kind], rig: Rig, rigs: list[Rig]) -> None:
        plan, report = self._plan, self.report
        while rig not in self._hung:
            try:
                kind = deck.popleft()
            except IndexError:
                atoms = report.atoms + sum(each.atoms for each in rigs)
                if report.faults >= plan.least_faults and atoms >= plan.least_atoms:
                    return
                kind = _FILLER
            self._strike(kind, [rig], rig)

    def _strike(self, kind: Kind, rigs: list[Rig], *arguments: object) -> None:
        started, place = time.monotonic(), ", ".join(rig.connection.prefix for rig in rigs)
        try:
            try:
                seconds = kind.strike(*arguments)
                self.report.seconds[kind.name].append(seconds)
                outcome = f"resumed in {seconds:.1f} s"
            except Misfire as misfire:
                self.report.misfires.append(f"{kind.name}: {misfire}")
                outcome = str(misfire)
            for rig in rigs:
                rig.settle()
        except Hang as hang:
            self._hung.update(rigs)
            self.report.anomalies.append(Anomaly("hang", f"{kind.name} in {place}: {hang}"))
            outcome = f"HANG: {hang}"
        self._tell(
            f"{self.report.faults:3} {place}: {kind.name}: {outcome} ({time.monotonic() - started:.0f} s in all)"
        )


def _on_each(rigs: list[Rig], job: Callable[[Rig], None]) -> None:
    with ThreadPoolExecutor(len(rigs)) as pool:
        try:
            for done in as_completed([pool.submit(job, rig) for rig in rigs]):
                done.result()
        except BaseException:
            abandoned.set()
            raise
