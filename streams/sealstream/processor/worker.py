"""The worker: checks its settings and topics, then supervises its processes. One that exits is started again."""

import contextlib
import logging
import threading
import time
from multiprocessing.connection import wait

from msgspec.structs import replace

from sealstream.processor.child import Child, warm_up
from sealstream.processor.reports import Orders
from sealstream.processor.settings import WorkerSettings

_STOP_SECONDS = 15

_log = logging.getLogger(__name__)


def run_worker(settings: WorkerSettings, stop: threading.Event | None = None) -> None:
    """Work until `stop` is set. Raises if the start fails, or for a fault that a restart cannot mend."""
    warm_up()
    children = _children(settings, _check(settings))
    with contextlib.ExitStack() as stack:
        if settings.metrics_port is not None:
            from sealstream.processor.monitor import serve_monitor

            stack.enter_context(serve_monitor(settings.metrics_host, settings.metrics_port, children))
        stack.callback(_stop, children)
        _supervise(children, stop or threading.Event())


def _check(settings: WorkerSettings) -> int:
    """Try all that a process will need, for one clear error at once. Return the journal's partition count."""
    from sealstream.kafka.topics import check_topics
    from sealstream.trust.key_tables import LIBRARY
    from sealstream.trust.keys import Key
    from sealstream.trust.trust_file import Trust

    if "sealer" in settings.stages:
        settings.classifier.load()
    if "labeller" in settings.stages:
        from sealstream.labels.engine import Labeller

        Labeller(settings.labelling).close()
    if settings.sealing_key:
        Key.load(settings.sealing_key)
    if settings.trust_file:
        Trust.load(settings.trust_file)
    partitions = check_topics(settings.connection)
    if "intake" in settings.stages and not settings.trust_file:
        _log.warning("there is no trust file, so any key is accepted for any principal; see --trust-file")
    if "intake" in settings.stages and LIBRARY is None:
        _log.info("there are no key tables, so signatures take longer; an install with cargo on the PATH has them")
    return partitions["journal"]


def _children(settings: WorkerSettings, journal_partitions: int) -> list[Child]:
    def child(name: str, stages: tuple[str, ...], processes: int) -> Child:
        log_level = logging.getLogger("sealstream").getEffectiveLevel()
        return Child(name, Orders(replace(settings, stages=stages, processes=processes), journal_partitions, log_level))

    main = tuple(stage for stage in settings.stages if stage != "labeller")
    children = [child(str(number), main, settings.processes) for number in range(settings.processes)] if main else []
    if "labeller" in settings.stages:
        children.append(child("labeller", ("labeller",), 1))
    return children


def _supervise(children: list[Child], stop: threading.Event) -> None:
    was_ready = False
    while not stop.is_set():
        for child in children:
            child.tend()
        for child in _with_news(children):
            if not child.listen():
                child.plan_restart()
        is_ready = all(child.health.is_ready for child in children)
        if is_ready and not was_ready:
            _log.info("the worker is ready")
        was_ready = is_ready


def _stop(children: list[Child]) -> None:
    for child in children:
        if child.process:
            child.process.terminate()
    deadline = time.monotonic() + _STOP_SECONDS
    while any(child.process for child in children) and time.monotonic() < deadline:
        for child in _with_news(children):
            if not child.listen():
                child.bury()
    for child in children:
        child.bury()


def _with_news(children: list[Child]) -> list[Child]:
    running = {child.fileno(): child for child in children if child.process}
    ready = wait(list(running), timeout=0.25)
    return [child for descriptor, child in running.items() if descriptor in ready]
