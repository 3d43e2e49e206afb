"""What importers need to read a message: its text, its attachments, and the request inside a template."""

import re

from msgspec import Struct


class Part(Struct, frozen=True, gc=False):
    type: str = "text"
    text: str | None = None


Content = str | list[Part] | None

# Each pair of marks surrounds the task in the stock prompt of a harness.
_TEMPLATES = (
    ("<issue_description>", "</issue_description>"),
    ("<pr_description>", "</pr_description>"),
    ("\nISSUE:\n", "\nINSTRUCTIONS:\n"),
    ("Please solve this issue:", "\nYou can execute bash commands"),
    ("\nTask Description:\n", "\nCurrent terminal state:"),
)
_PREAMBLE = re.compile(r"\s*Consider the following PR description:")


def text_of(content: Content) -> str:
    if isinstance(content, list):
        return "\n".join([part.text for part in content if part.text])
    return content or ""


def attachments_of(content: Content) -> tuple[str, ...]:
    parts = content if isinstance(content, list) else []
    return tuple(f"{kind}/*" for part in parts for kind in ("image", "audio") if kind in part.type)


def task_in(prompt: str) -> str:
    """The task without the instructions that a harness wraps around it."""
    for opening, closing in _TEMPLATES:
        task, closed, _ = prompt.partition(opening)[2].partition(closing)
        if closed:
            return (task[preamble.end() :] if (preamble := _PREAMBLE.match(task)) else task).strip()
    return prompt
