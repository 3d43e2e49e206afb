"""Asks the chat model on the side, and reports where it disagrees with the label that was returned."""

import logging
import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait

from sealstream.classifiers.chat import ChatClient
from sealstream.labels.asking import ask
from sealstream.labels.request import Request
from sealstream.labels.result import Disagreement, ModelCall, Report
from sealstream.labels.taxonomy import Taxonomy

MAX_WAITING = 1_000
QUOTED_CHARACTERS = 200

_log = logging.getLogger(__name__)


class Shadow:
    def __init__(self, client: ChatClient) -> None:
        self._client = client
        self._pool = ThreadPoolExecutor(client.settings.concurrency, "sealstream-shadow")
        self._waiting: set[Future[None]] = set()
        self._lock = threading.RLock()

    def follow(self, taxonomy: Taxonomy, request: Request, label: str, report: Report) -> None:
        """Returns at once. A model that falls behind is not asked, so that it costs neither memory nor time."""
        with self._lock:
            if len(self._waiting) < MAX_WAITING:
                call = self._pool.submit(self._compare, taxonomy, request, label, report)
                self._waiting.add(call)
                call.add_done_callback(self._finish)
                return
        report(ModelCall(f"{taxonomy.name}:shadow", 0, 0, 0.0, f"not asked: {MAX_WAITING:,} calls are waiting"))

    def close(self, seconds: float) -> None:
        with self._lock:
            waiting = list(self._waiting)
        wait(waiting, seconds)
        self._pool.shutdown(cancel_futures=True)
        if dropped := sum(call.cancelled() for call in waiting):
            _log.warning("the chat model was too slow to be asked about the last %d requests", dropped)

    def _compare(self, taxonomy: Taxonomy, request: Request, label: str, report: Report) -> None:
        answer, call = ask(self._client, taxonomy, request, f"{taxonomy.name}:shadow", taxonomy.chat.timeout)
        report(call)
        if answer and (theirs := answer.readings[taxonomy.label].value) != label:
            text = request.text[:QUOTED_CHARACTERS].encode(errors="replace").decode()
            _log.warning(
                "intent_disagreement taxonomy=%s local=%s model=%s text=%r", taxonomy.name, label, theirs, text
            )
            report(Disagreement(taxonomy.name, label, theirs, text))

    def _finish(self, call: Future[None]) -> None:
        with self._lock:
            self._waiting.discard(call)
        if not call.cancelled() and (error := call.exception()):
            _log.error("a shadow call could not be reported: %s", error)
