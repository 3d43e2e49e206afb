"""What passes between the supervisor and one of its processes: orders at the start, then reports over a pipe."""

from typing import Any

from msgspec import Struct

from sealstream.processor.settings import WorkerSettings

REPORT_SECONDS = 1


class Orders(Struct, frozen=True):
    """`settings` name this process's stages, and how many run them. The supervisor checked `journal_partitions`."""

    settings: WorkerSettings
    journal_partitions: int
    log_level: int


class Health(Struct, frozen=True):
    """Sent every second. `metrics` are Prometheus metric families, if the worker serves them."""

    is_ready: bool = False
    is_stalled: bool = False
    metrics: list[Any] = []


class Failure(Struct, frozen=True):
    """Sent before an exit. A failure is `lasting` if starting again cannot help."""

    message: str
    lasting: bool


class LogLine(Struct, frozen=True):
    logger: str
    level: int
    message: str


Report = Health | Failure | LogLine
