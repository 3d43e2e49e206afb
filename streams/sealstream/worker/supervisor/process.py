"""One of a worker's processes: builds its stages, runs the Faust app, and exits at the first error."""

import asyncio
import functools
import gc
import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection as Pipe
from typing import NoReturn

import uvloop
from aiokafka.errors import ProducerFenced

from sealstream.errors import FileError, SealstreamError, SettingsError, StorageError
from sealstream.fold.runs import collect_seldom
from sealstream.kafka.connection import group_of
from sealstream.trust.keys import Key
from sealstream.trust.trust_file import ReloadingTrust
from sealstream.worker.runtime import metrics
from sealstream.worker.runtime.clients import fetch_bare_records, reuse_fetch_buffers
from sealstream.worker.runtime.edge import App
from sealstream.worker.runtime.lane import Lane, Stage
from sealstream.worker.runtime.logs import Logs
from sealstream.worker.runtime.runner import Runner
from sealstream.worker.runtime.sharing import ByCost
from sealstream.worker.stages.intake import Admission, Intake
from sealstream.worker.stages.sealer import Sealer
from sealstream.worker.stages.ticks import Ticker
from sealstream.worker.stages.verdicts import Verdicts
from sealstream.worker.supervisor.messages import Failure, Health, LogLine, Orders, Report

REPORT_SECONDS = 1

_START_SECONDS = 20
_LABELLER_NICENESS = 10
_GATHER_SECONDS = 0.01
_LABELLER_GATHER_SECONDS = 0.2  # its batches cost many more round trips, and no seal waits for them

_log = logging.getLogger(__name__)


def run_process(orders: Orders, pipe: Pipe) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the supervisor too, which stops its processes
    threading.Thread(target=_exit_with_supervisor, daemon=True).start()
    process, log_level = _Process(orders, pipe), orders.log_level
    # Faust and aiokafka log hundreds of lines a second in an outage, and what matters ends the process anyway.
    logging.basicConfig(handlers=[process], level=logging.WARNING if log_level <= logging.DEBUG else 100, force=True)
    logging.getLogger("sealstream").setLevel(log_level)
    fetch_bare_records()
    reuse_fetch_buffers()
    gc.freeze()
    collect_seldom()
    uvloop.run(process.run())


class _Process(logging.Handler):
    """As a log handler, it passes each line to the supervisor, so that the worker has one log in one format."""

    def __init__(self, orders: Orders, pipe: Pipe) -> None:
        super().__init__()
        self._settings = orders.settings
        self._stages = orders.settings.stages
        self._orders = orders
        self._pipe = pipe
        self._sending = threading.Lock()
        self._background: list[asyncio.Task[None]] = []
        self._app: App | None = None

    def emit(self, record: logging.LogRecord) -> None:
        self._send(LogLine(record.name, record.levelno, logging.Formatter().format(record)))

    async def run(self) -> None:
        try:
            async with asyncio.timeout(_START_SECONDS):
                app = await self._start()
        except Exception as error:
            self._fail("start", error)
        stop = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
        self._background.append(asyncio.create_task(self._watch(app)))
        await stop.wait()
        await app.runner.revoke()
        self._exit(0)

    async def _start(self) -> App:
        connection = self._settings.connection
        group = group_of(connection, self._stages[0])
        logs = Logs(connection, group, self._orders.journal_partitions, self._orders.topic_ids)
        await logs.start()
        runner = Runner(connection, group, logs, self._stage_makers(logs), self._fail)
        self._background.append(asyncio.create_task(runner.watch_input(self._settings.stall_timeout)))
        fold = self._settings.fold_in_force
        told = str(fold) if "sealer" in self._stages else ""
        assignor = ByCost(self._settings.processes, has_classifier=fold.budget > 0, settings=told)
        gather_seconds = _LABELLER_GATHER_SECONDS if "labeller" in self._stages else _GATHER_SECONDS
        app = self._app = App(runner, assignor, gather_seconds)
        await app.start()
        return app

    def _stage_makers(self, logs: Logs) -> dict[str, Callable[[Lane], Stage]]:
        """By the topic that each stage reads."""
        settings = self._settings
        makers: dict[str, Callable[[Lane], Stage]] = {}
        if "intake" in self._stages:
            trust = ReloadingTrust(settings.trust_file) if settings.trust_file else None
            makers["atoms"] = functools.partial(Intake, Admission.add_atoms, trust)
            add_entries = functools.partial(
                Admission.add_entries, must_be_signed=settings.require_signed_entries, may_own=settings.fold.rules > 1
            )
            makers["tool-calls"] = functools.partial(Intake, add_entries, trust)
        if "sealer" in self._stages:
            fold = settings.fold_in_force
            ticker = Ticker(settings.connection, logs, fold)
            self._background.append(asyncio.create_task(ticker.run()))
            key = Key.load(settings.sealing_key) if settings.sealing_key else None
            makers["journal"] = functools.partial(Sealer, fold, Verdicts(settings.classifier), ticker, key)
        if "labeller" in self._stages:
            from sealstream.worker.stages.labeller import labeller_maker

            os.nice(_LABELLER_NICENESS)
            makers["journal"] = labeller_maker(settings, logs, self._orders.summary_partitions)
        return makers

    async def _watch(self, app: App) -> None:
        runner = app.runner
        with runner.or_exit("go on"):
            while True:
                if app.crashed or app.should_stop:
                    raise app.crash_reason or RuntimeError("Faust stopped")
                for task in filter(asyncio.Task.done, self._background):
                    task.result()
                families = self._metrics(runner) if self._settings.metrics_port is not None else []
                problems = {name for lane in runner.lanes for name in lane.problems}
                self._send(Health(runner.is_ready, runner.stall(self._settings.stall_timeout), problems, families))
                await asyncio.sleep(REPORT_SECONDS if runner.is_ready else 0.1)

    def _metrics(self, runner: Runner) -> list[object]:
        journal_reader = "labeller" if "labeller" in self._stages else "sealer"
        for lane in runner.lanes:
            topic, partition = lane.source
            stage = journal_reader if topic == runner.connection.topic("journal") else "intake"
            metrics.LAG.labels(stage, topic, str(partition)).set(lane.lag)
        return list(metrics.REGISTRY.collect())

    def _fail(self, doing: str, error: BaseException) -> NoReturn:
        _log.debug("could not %s", doing, exc_info=error)
        lasting = isinstance(error, StorageError | SettingsError | FileError)
        self._send(Failure(str(error) if lasting else f"could not {doing}: {_cause(error)}", lasting))
        self._exit(1)

    def _exit(self, status: int) -> NoReturn:
        if self._app:
            self._app.leave_group()
        os._exit(status)

    def _send(self, report: Report) -> None:
        with self._sending:
            try:
                self._pipe.send(report)
            except OSError:  # the supervisor is gone
                os._exit(1)


def _cause(error: BaseException) -> str:
    if isinstance(error, TimeoutError):
        return "the broker did not answer in time"
    if isinstance(error, ProducerFenced):
        return "another process has taken the partition"
    name = type(error).__name__
    text = str(error) if isinstance(error, SealstreamError) or name in str(error) else f"{name} {error}".strip()
    return f"{text} ({_cause(error.__cause__)})" if error.__cause__ else text


def _exit_with_supervisor() -> None:
    if supervisor := multiprocessing.parent_process():
        supervisor.join()
        os._exit(1)
