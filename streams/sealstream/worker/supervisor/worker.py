"""The worker: checks its settings and topics, then supervises its processes. One that exits is started again.

Most imports wait until the fork server has been started, so that its own, which take longer, run beside them.
"""

import contextlib
import logging
import threading
import time
from multiprocessing.connection import wait
from typing import TYPE_CHECKING

from msgspec.structs import replace

from sealstream.errors import SealstreamError
from sealstream.worker.runtime.settings import WorkerSettings
from sealstream.worker.supervisor.child import Child, warm_up
from sealstream.worker.supervisor.messages import Orders

if TYPE_CHECKING:
    from sealstream.kafka.identity import Shapes
    from sealstream.worker.supervisor.topic_watch import TopicWatch

_STOP_SECONDS = 15

_log = logging.getLogger(__name__)


def run_worker(settings: WorkerSettings, stop: threading.Event | None = None) -> None:
    """Work until `stop` is set. Raises if the start fails, or for a fault that a restart cannot mend."""
    warm_up()
    topics, children, done = _check(settings), _children(settings), threading.Event()
    with contextlib.ExitStack() as stack:
        if settings.metrics_port is not None:
            from sealstream.worker.supervisor.monitor import Parts, serve_monitor

            parts = Parts(settings, topics, children)
            stack.enter_context(serve_monitor(settings.metrics_host, settings.metrics_port, parts))
        threading.Thread(target=topics.run, args=[done], daemon=True).start()
        stack.callback(done.set)
        stack.callback(_stop, children)
        _supervise(children, topics, stop or threading.Event())


def _check(settings: WorkerSettings) -> "TopicWatch":
    """Try all that a process will need, for one clear error at once."""
    from sealstream.trust.key_tables import LIBRARY
    from sealstream.trust.keys import Key
    from sealstream.trust.trust_file import Trust
    from sealstream.worker.supervisor.topic_watch import TopicWatch

    if "sealer" in settings.stages:
        settings.classifier.load()
    if "labeller" in settings.stages:
        from sealstream.labels.requests.engine import Labeller

        Labeller(settings.labelling).close()
    if settings.sealing_key:
        Key.load(settings.sealing_key)
    if settings.trust_file:
        Trust.load(settings.trust_file)
    topics = TopicWatch(settings.connection)
    if "intake" in settings.stages and not settings.trust_file:
        _log.warning("there is no trust file, so any key is accepted for any principal; see --trust-file")
    if "intake" in settings.stages and LIBRARY is None:
        _log.info("there are no key tables, so signatures take longer; an install with cargo on the PATH has them")
    return topics


def _children(settings: WorkerSettings) -> list[Child]:
    log_level = logging.getLogger("sealstream").getEffectiveLevel()

    def each_process(stages: tuple[str, ...], names: list[str]) -> list[Child]:
        return [Child(name, Orders(replace(settings, stages=stages), log_level)) for name in names if stages]

    numbers = range(settings.processes)
    main = tuple(stage for stage in settings.stages if stage != "labeller")
    labeller = tuple(stage for stage in settings.stages if stage == "labeller")
    return each_process(main, list(map(str, numbers))) + each_process(labeller, [f"labeller{n or ''}" for n in numbers])


def _supervise(children: list[Child], topics: "TopicWatch", stop: threading.Event) -> None:
    was_ready, in_use = False, None
    while not stop.is_set():
        if topics.is_hopeless:
            raise SealstreamError(topics.danger)
        if (shapes := topics.shapes) != in_use:
            if in_use:
                _log.warning("the topics have changed, so the processes start again")
            _stop(children)
            in_use = shapes
            if shapes:
                _tell(children, shapes)
        if shapes:
            for child in children:
                child.tend()
        for child in _with_news(children):
            if not child.listen():
                child.plan_restart()
        is_ready = all(child.health.is_ready for child in children)
        if is_ready and not was_ready:
            _log.info("the worker is ready")
        was_ready = is_ready


def _tell(children: list[Child], shapes: "Shapes") -> None:
    for child in children:
        child.orders = replace(
            child.orders,
            topic_ids=shapes.ids,
            journal_partitions=shapes.partitions["journal"],
            summary_partitions=shapes.partitions["summaries"] if shapes.may_write_summaries else 0,
        )
    settings = children[-1].orders.settings
    if "labeller" in settings.stages and not shapes.may_write_summaries:
        _log.warning(
            "no summaries are published, as %s is missing or this login may not write to it; "
            "run `sealstream topics create`, and allow Write on it",
            settings.connection.topic("summaries"),
        )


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
