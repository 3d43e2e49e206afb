"""The `assistant` taxonomy, after aidaemon: a schedule needs a time."""

from sealstream.labels.belief import Beliefs
from sealstream.labels.policies.plain import Policy, Reader
from sealstream.labels.wording import Wording

_SCHEDULES = ("schedule_one_shot", "schedule_recurring")


class AssistantPolicy(Policy):
    def weigh(self, wording: Wording, beliefs: Beliefs, read: Reader) -> Beliefs:
        # This binds the local answer only: the chat model can read times that the patterns cannot.
        if wording.shapes & {"<time>", "<repeat>"}:
            return beliefs
        return {"label": beliefs["label"].without(dict.fromkeys(_SCHEDULES, "a schedule needs a time"), "action")}
