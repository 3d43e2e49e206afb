"""The `assistant` taxonomy, after aidaemon: a schedule needs a time, and a question about one is not one."""

import re

from sealstream.labels.belief import Beliefs
from sealstream.labels.policies.plain import Policy, Reader
from sealstream.labels.wording import Wording

_SCHEDULES = ("schedule_one_shot", "schedule_recurring")
_QUESTION = re.compile(
    r"""(?:what|what's|which|why|did|does|has|how\s(?:many|often)|when's|when\s(?:is|was|are|does|do|did|will)
    |(?:is|are)\s(?:my|the|there|that|any)|(?:do|have|am)\s(?:i|we)|have\syou)\b""",
    re.VERBOSE,
)
_NEW_ORDER = re.compile(r"[?.,;]\s.*\b(?:remind|tell|send|wake|ping|let|check)\s(?:me|us|it)\b")


class AssistantPolicy(Policy):
    """These rules bind the local answer only: the chat model can read times and questions that patterns cannot."""

    def weigh(self, wording: Wording, beliefs: Beliefs, read: Reader) -> Beliefs:
        text = wording.text.lower()
        if not (wording.has("<time>") or wording.has("<repeat>")):
            reason = "a schedule needs a time"
        elif _QUESTION.match(text) and not _NEW_ORDER.search(text):
            reason = "a question about a schedule is not one"
        else:
            return beliefs
        return {"label": beliefs["label"].without(dict.fromkeys(_SCHEDULES, reason), "action")}
