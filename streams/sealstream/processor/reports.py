"""What a worker's process tells its supervisor, over a pipe."""

from typing import Any

from msgspec import Struct

REPORT_SECONDS = 1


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
