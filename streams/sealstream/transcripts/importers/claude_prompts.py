"""Tells what a person typed from what Claude Code, an editor or a hook wrote in the user's place."""

import re

from sealstream.transcripts.goal_hints import is_built_in_command

_MACHINE_STARTS = (
    "<task-notification>",
    "<agent-notification>",
    "<bash-notification>",
    "<teammate-message",
    "<agent-message",
    "Another Claude session sent a message:\n<",
    '{"task_id"',
    "<local-command-",
    "<command-name>",  # a local command such as /clear; a skill that a person invoked starts with <command-message>
    "<ci-monitor-event>",
    "<bash-input>",
    "<bash-stdout>",
    "<bash-stderr>",
    "<user-memory-input>",
    "<user-prompt-submit-hook>",
    "[Request interrupted by user",
    "Caveat: The messages below were generated",
    "This session is being continued from a previous conversation",
)
# It starts with a hook event's name. A person may well start with "React hook error".
_HOOK_MESSAGE = re.compile(
    r"(?:Stop|Setup|Notification|(?:Pre|Post|User|Session|Subagent|Permission|Task|Teammate|Config|Worktree)[A-Z]\w++)"
    r"(?::\S{1,100})? (?:hook (?:feedback|blocking error|error)|operation blocked by hook)"
)
_WRAPPER = re.compile(r"<(ide_[a-z_]{1,30}|system[_-]instruction|system-reminder)>")


def typed_text(text: str) -> str | None:
    """The person's own words, or None if the text has none."""
    text = _unwrapped(text)
    if not text or text.startswith(_MACHINE_STARTS) or _HOOK_MESSAGE.match(text) or is_built_in_command(text):
        return None
    if text.startswith("<command-message>"):
        skill = _inside(text, "command-name") or _inside(text, "command-message")
        text = f"{skill} {_inside(text, 'command-args')}".strip()
        return None if is_built_in_command(text) else text
    return text


def _unwrapped(text: str) -> str:
    kept, position = [], 0
    while opening := _WRAPPER.search(text, position):
        kept.append(text[position : opening.start()])
        closing = f"</{opening[1]}>"
        end = text.find(closing, opening.end())
        if end < 0:  # a wrapper cut short, or a person who mentions one
            position = opening.start() if "".join(kept).strip() else len(text)
            break
        position = end + len(closing)
    return "".join([*kept, text[position:]]).strip()


def _inside(text: str, tag: str) -> str:
    return text.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0].strip()


class PromptQueue:
    """Prompts typed while the agent works. One that reaches it in mid-turn gets no user line of its own."""

    def __init__(self) -> None:
        self._waiting: list[str] = []
        self._delivered: set[str] = set()

    def operate(self, operation: str, content: str) -> list[str]:
        """The prompts that this `queue-operation` line hands to the agent in mid-turn."""
        prompt = typed_text(content)
        if operation == "enqueue" and prompt:
            self._waiting.append(prompt)
        elif operation == "dequeue":  # it starts a turn, so a user line follows
            del self._waiting[:1]
        elif operation == "popAll":  # taken back to be edited
            self._waiting.clear()
        elif operation == "remove" and (prompt or not content):
            delivered, self._waiting = self._waiting, []
            self._delivered.update(delivered)
            return delivered
        return []

    def attach(self, content: str) -> list[str]:
        """The prompt of a `queued_command` attachment, unless the queue has given it already."""
        prompt = typed_text(content)
        if prompt is None or prompt in self._delivered:
            self._delivered.discard(prompt or "")
            return []
        self._waiting = [waiting for waiting in self._waiting if waiting != prompt]
        return [prompt]
