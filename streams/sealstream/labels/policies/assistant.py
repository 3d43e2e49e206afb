"""The `assistant` taxonomy, after aidaemon: a schedule needs a time, and is no question or fact to keep."""

import re

from sealstream.labels.belief import Beliefs
from sealstream.labels.policies.plain import Policy, Reader
from sealstream.labels.wording import Wording

_SCHEDULES = ("schedule_one_shot", "schedule_recurring")
_QUESTION = re.compile(
    r"""(?:what(?!\sabout)|which|why|did|does|has|how\s(?:many|often)|when's|when\s(?:is|was|are|does|do|did|will)
    |(?:is|are)\s(?:my|the|there|that|any)|(?:do|have|am)\s(?:i|we)|have\syou)\b""",
    re.VERBOSE,
)
_FACT = re.compile(r"(?:please\s)?(?:remember|note|keep in mind),?\s(?:that|i|we)\b(?!\s(?:i\s)?(?:need|have to|must))")
_REMINDER = re.compile(r"\b(?:remind|tell|send|wake|ping|let|check)\s(?:me|us|it)\b")
_NEW_ORDER = re.compile(rf"[?.,;]\s.*{_REMINDER.pattern}")


class AssistantPolicy(Policy):
    """These rules bind the local answer only: the chat model can read times and questions that patterns cannot."""

    def weigh(self, wording: Wording, beliefs: Beliefs, read: Reader) -> Beliefs:
        text, heir = wording.text.lower(), "action"
        if not (wording.has("<time>") or wording.has("<repeat>")):
            reason = "a schedule needs a time"
        elif _QUESTION.match(text) and not _NEW_ORDER.search(text):
            reason = "a question about a schedule is not one"
        elif _FACT.match(text) and not _REMINDER.search(text):
            reason, heir = "a date inside a fact to remember is no schedule", "memory_storage"
        else:
            return beliefs
        return {"label": beliefs["label"].without(dict.fromkeys(_SCHEDULES, reason), heir)}
