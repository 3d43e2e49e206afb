"""Which classifier answers disputes. The settings can be pickled, so each process loads its own."""

import functools
import importlib
import math
import re

from msgspec import Struct

from sealstream.chat.client import ChatClient
from sealstream.chat.settings import ChatSettings
from sealstream.errors import SettingsError
from sealstream.fold.dispute import Classifier

DEFAULT_BUDGET = 64

_BUILT_IN = ("none", "local", "llm")
_is_import_path = re.compile(r"\w+(\.\w+)*:\w+(\.\w+)*").fullmatch


class ClassifierSettings(Struct, frozen=True):
    """`name` is none, local, llm or module:attribute, and `timeout` the seconds that one verdict may take.

    With llm, the local model answers wherever it gives its own verdict a probability of at least `local_when_sure`,
    and the worker gathers a live run's disputes for `window` seconds, to ask about them in one call.
    """

    name: str = "local"
    timeout: float = 30.0
    chat: ChatSettings | None = None
    local_when_sure: float | None = None
    window: float = 300.0

    def __post_init__(self) -> None:
        if self.name not in _BUILT_IN and not _is_import_path(self.name):
            raise SettingsError(f"unknown classifier {self.name!r}; choose none, local, llm or module:attribute")
        if self.name == "llm" and self.chat is None:
            raise SettingsError(
                "the llm classifier has no default host; give --llm-base-url and --llm-model, or --llm-command"
            )
        if not 0 < self.timeout < math.inf:
            raise SettingsError(f"the classifier's timeout must be more than 0 seconds, not {self.timeout:g}")
        if self.local_when_sure is not None and not 0.5 <= self.local_when_sure <= 1:
            raise SettingsError(f"local_when_sure is a probability from 0.5 to 1, not {self.local_when_sure:g}")
        if not 0 <= self.window < math.inf:
            raise SettingsError(f"the window must be at least 0 seconds, not {self.window:g}")

    def load(self, *, keep_answers: bool = True) -> Classifier | None:
        """With `keep_answers`, a chat model's verdicts are kept on disk and used again."""
        # Each is imported here, so that a command pays only for the one it uses.
        if self.name == "none":
            return None
        if self.name == "local":
            from sealstream.boundaries.local import LocalClassifier

            return LocalClassifier()
        if self.name == "llm" and self.chat:
            from sealstream.boundaries.kept import KeptVerdicts
            from sealstream.boundaries.llm import PROMPT_VERSION, LlmClassifier

            chat, sure = self.chat, self.local_when_sure
            asker = (chat.base_url, chat.command, chat.model, chat.read_fields(), sure)
            kept = KeptVerdicts(asker, PROMPT_VERSION) if keep_answers else None
            return LlmClassifier(ChatClient(chat), chat.name, self.timeout, sure, kept)
        return _import_classifier(self.name)


def _import_classifier(path: str) -> Classifier:
    """The attribute is a classifier, or a class or function that makes one from no arguments."""
    module, _, attribute = path.partition(":")
    try:
        found = functools.reduce(getattr, attribute.split("."), importlib.import_module(module))
        is_factory = isinstance(found, type) or (callable(found) and not hasattr(found, "classify"))
        classifier: Classifier = found() if is_factory else found  # type: ignore[operator]
    except Exception as error:
        advice = "; install it, or put its folder on PYTHONPATH" if isinstance(error, ModuleNotFoundError) else ""
        raise SettingsError(f"cannot load the classifier {path}: {type(error).__name__}: {error}{advice}") from error
    if not callable(getattr(classifier, "classify", None)):
        raise SettingsError(f"{path} is not a classifier: it has no method classify(dispute)")
    return classifier
