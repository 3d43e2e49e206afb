"""The text of a tool call, with what matters at the front, because the fold keeps only the start."""

import re
from collections.abc import Iterable

_COMMIT = re.compile(r"\bgit (?:-[cC] \S{1,200} ){0,4}commit\b")
_HEREDOC_MESSAGE = re.compile(r"<<-? ?['\"]?\w{1,40}['\"]?[^\n]{0,200}\n\s*+([^\n]++)")
_FLAG_MESSAGE = re.compile(r"""(?: -[a-z]{0,4}m|--message)[ =]?(?:"(?!\$\()([^"\n]++)|'([^'\n]++))""")
_LEADING_CD = re.compile(r"cd \S++ *+(?:&&|;|\n)\s*+")
_MARKS = {"completed": "[x]", "in_progress": "[>]"}
_MESSAGE_WITHIN_CHARACTERS = 1_000


def command_gist(command: str) -> str:
    """A shell command, led by its commit's subject if it makes one, and without a `cd` in front."""
    command = command.strip()
    if lead := _LEADING_CD.match(command):
        command = command[lead.end() :]
    commit = _COMMIT.search(command) if "commit" in command else None
    if not commit:
        return command
    rest = command[commit.end() : commit.end() + _MESSAGE_WITHIN_CHARACTERS]
    message = _FLAG_MESSAGE.search(rest) or _HEREDOC_MESSAGE.search(rest)
    if not message or command.startswith(commit[0]):
        return command
    push = " && git push" if "git push" in command else ""
    return f'git commit -m "{message[message.lastindex or 0]}"{push}\n{command}'


def todo_gist(items: Iterable[tuple[str, str]]) -> str:
    """A to-do list of (text, status) on one line: the item under way, then those to come, then those done."""
    ordered = sorted(items, key=lambda item: (item[1] != "in_progress", item[1] == "completed"))
    return "; ".join(f"{_MARKS.get(status, '[ ]')} {text}" for text, status in ordered)
