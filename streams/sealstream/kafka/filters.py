"""Chooses intents by run, principal and path."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from sealstream.model.intent import SealedIntent

OneOrMore = str | Iterable[str]


class IntentFilter:
    """Passes an intent that matches one value of each kind given."""

    def __init__(self, run: OneOrMore = (), principal: OneOrMore = (), path: OneOrMore = ()) -> None:
        self._runs, self._principals, self._paths = _set_of(run), _set_of(principal), _set_of(path)

    def passes(self, intent: SealedIntent) -> bool:
        return self._has_run(intent) and self._has_principal(intent) and self._has_path(intent)

    def _has_run(self, intent: SealedIntent) -> bool:
        return not self._runs or not self._runs.isdisjoint(intent.run)

    # A list that was cut short may have lost the match, and a watcher of a path must not miss the largest changes.

    def _has_principal(self, intent: SealedIntent) -> bool:
        if not self._principals or "principals" in intent.truncated:
            return True
        return not self._principals.isdisjoint(intent.principals)

    def _has_path(self, intent: SealedIntent) -> bool:
        if not self._paths or "paths" in intent.truncated:
            return True
        return any(_covers(pattern, path) for pattern in self._paths for path in intent.paths)


def _covers(pattern: str, path: str) -> bool:
    """Whether the pattern is the file, a folder above it or a glob for it. `app/[id].tsx` is a name as well."""
    pattern, path = (text.replace("\\", "/").removeprefix("./") for text in (pattern, path))
    return f"{path}/".startswith(pattern.rstrip("/") + "/") or fnmatchcase(path, pattern)


def _set_of(values: OneOrMore) -> frozenset[str]:
    return frozenset((values,) if isinstance(values, str) else values)
