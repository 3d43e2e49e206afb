"""Ids for logs that lack them. They come from the start of a log alone, so a longer copy gives the same ones."""

import hashlib
import json
from collections import Counter

from sealstream.model.ids import RunId

_DIGEST_CHARACTERS = 16


def derived_run(agent: str, label: str | None, *start: str | float | None) -> RunId:
    """A run named after its `start`. The `label`, such as a task's id, need not be unique."""
    digest = hashlib.sha256(json.dumps(start).encode()).hexdigest()[:_DIGEST_CHARACTERS]
    name = f"{label}-{digest}" if label else digest
    return RunId(f"{agent}:{name}", name)


class CallIds:
    """Tells apart the calls of one run that share an id: `call`, `call#2`, `call#3`."""

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()

    def unique(self, call_id: str) -> str:
        self._uses[call_id] += 1
        return call_id if self._uses[call_id] == 1 else f"{call_id}#{self._uses[call_id]}"
