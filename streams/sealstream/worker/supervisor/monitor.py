"""A worker's HTTP routes: its processes' metrics, and the checks of health and readiness."""

import contextlib
import logging
import socket
import threading
from collections.abc import Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from sealstream.errors import SealstreamError
from sealstream.worker.runtime.settings import WorkerSettings
from sealstream.worker.supervisor.child import Child
from sealstream.worker.supervisor.topic_watch import TopicWatch

_PROBLEMS = ("input_expired", "input_replaced", "output_replaced", "stalled", "unsafe_topics")

_log = logging.getLogger(__name__)


class Parts(NamedTuple):
    settings: WorkerSettings
    topics: TopicWatch
    children: list[Child]

    @property
    def problems(self) -> set[str]:
        """By the names that `status` gives them."""
        own = {"stalled": any(child.is_stalled for child in self.children), "unsafe_topics": self.topics.danger}
        return set(filter(own.get, own)).union(*(child.health.problems for child in self.children))


@contextlib.contextmanager
def serve_monitor(host: str, port: int, parts: Parts) -> Iterator[None]:
    try:
        server = _Server(host, port, parts)
    except OSError as error:
        raise SealstreamError(
            f"cannot serve metrics on {host}:{port}: {error.strerror}; choose another --metrics-port, or 0 for any"
        ) from error
    _log.info("metrics and health checks are on %s port %d", host, server.server_address[1])
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with server:
        try:
            yield
        finally:
            server.shutdown()


class _Server(ThreadingHTTPServer, Collector):
    def __init__(self, host: str, port: int, parts: Parts) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.parts = parts
        super().__init__((host, port), _Handler)

    def collect(self) -> list[Metric]:
        ready = GaugeMetricFamily("sealstream_ready", "Whether the process has recovered.", labels=["process"])
        restarts = CounterMetricFamily(
            "sealstream_restarts", "Times the process was started again.", labels=["process"]
        )
        families: dict[str, Metric] = {}
        problems = GaugeMetricFamily("sealstream_problem", "Whether the worker has this problem.", labels=["name"])
        found = self.parts.problems
        for name in _PROBLEMS:
            problems.add_metric([name], name in found)
        fold = GaugeMetricFamily(
            "sealstream_fold_settings", "The settings of the worker's sealer.", labels=["settings"]
        )
        if "sealer" in self.parts.settings.stages:
            fold.add_metric([str(self.parts.settings.fold_in_force)], 1)
        for child in self.parts.children:
            ready.add_metric([child.name], child.health.is_ready)
            restarts.add_metric([child.name], child.restarts)
            for family in child.health.metrics:
                merged = families.setdefault(family.name, Metric(family.name, family.documentation, family.type))
                for sample in family.samples:
                    merged.add_sample(sample.name, sample.labels | {"process": child.name}, sample.value)
        return [ready, restarts, problems, fold, *families.values()]


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        _, topics, children = self.server.parts
        match self.path.partition("?")[0]:
            case "/metrics":
                self._reply(HTTPStatus.OK, generate_latest(self.server))
            case "/healthz" if topics.danger:
                self._reply(HTTPStatus.SERVICE_UNAVAILABLE, b"the topics are unsafe; the log says why\n")
            case "/healthz":
                self._check("stalled", [child.name for child in children if child.is_stalled])
            case "/readyz":
                self._check("not ready", [child.name for child in children if not child.health.is_ready])
            case _:
                self._reply(HTTPStatus.NOT_FOUND, b"the routes are /metrics, /healthz and /readyz\n")

    def log_message(self, *_: object, **__: object) -> None:
        """Probes come every few seconds, and would fill the log."""

    def _check(self, problem: str, names: list[str]) -> None:
        if names:
            self._reply(HTTPStatus.SERVICE_UNAVAILABLE, f"{problem}: process {', '.join(names)}\n".encode())
        else:
            self._reply(HTTPStatus.OK, b"ok\n")

    def _reply(self, status: HTTPStatus, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", CONTENT_TYPE_PLAIN_0_0_4)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
