"""What a supervisor and its processes tell each other. It stands apart so that the supervisor never imports Faust."""

from typing import Any

from msgspec import Struct

from sealstream.worker.runtime.settings import WorkerSettings


class Orders(Struct, frozen=True):
    """`settings` name this process's stages, and how many run them. The supervisor has checked the topics."""

    settings: WorkerSettings
    log_level: int
    topic_ids: dict[str, str] = {}
    journal_partitions: int = 0
    summary_partitions: int = 0  # or 0, if no summaries can be published


class Health(Struct, frozen=True):
    """Sent every second. `metrics` are Prometheus metric families, if the worker serves them.

    `stall` says what has not moved for too long, if anything.
    """

    is_ready: bool = False
    stall: str = ""
    problems: set[str] = set()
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
