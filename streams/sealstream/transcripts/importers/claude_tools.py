"""What each of Claude Code's tools edits, reads and says."""

from typing import Any

import msgspec
from msgspec import Struct

from sealstream.transcripts.events import Edit, Replacement
from sealstream.transcripts.gist import command_gist, todo_gist
from sealstream.transcripts.shell.edits import shell_edits

_PATH_KEYS = ("file_path", "notebook_path", "path")
_GIST_KEYS = ("subject", "status", "description", "plan", "pattern", "query", "url", "skill", "args", "prompt")


class _Change(Struct):
    old_string: str
    new_string: str
    replace_all: bool | None = False

    def replacement(self) -> Replacement:
        return Replacement(self.old_string, self.new_string, bool(self.replace_all))


class _Edit(_Change, kw_only=True):
    file_path: str


class _MultiEdit(Struct):
    file_path: str
    edits: list[_Change]


class _Write(Struct):
    file_path: str
    content: str


class _NotebookEdit(Struct):
    notebook_path: str
    new_source: str = ""


class _Outcome(Struct, rename="camel"):
    """A line's `toolUseResult`, for a tool that edits."""

    file_path: str
    type: str = ""
    content: str | None = None
    old_string: str | None = None
    new_string: str | None = None
    replace_all: bool = False
    edits: list[_Change] | None = None
    original_file: str | None = None
    original_file_contents: str | None = None


def edits_asked(tool: str, arguments: dict[str, Any]) -> tuple[Edit, ...]:
    """The edits that a call asks for. A model may get the arguments wrong, and then the tool refuses them."""
    try:
        match tool:
            case "Edit":
                edit = msgspec.convert(arguments, _Edit, strict=False)
                return (Edit(edit.file_path, (edit.replacement(),)),)
            case "MultiEdit":
                many = msgspec.convert(arguments, _MultiEdit, strict=False)
                return (Edit(many.file_path, tuple(change.replacement() for change in many.edits)),)
            case "Write":
                write = msgspec.convert(arguments, _Write)
                return (Edit.whole(write.file_path, None, write.content),)
            case "NotebookEdit":
                cell = msgspec.convert(arguments, _NotebookEdit)
                return (Edit.whole(cell.notebook_path, None, cell.new_source),)
            case "Bash":
                return shell_edits(_text(arguments, "command"))
    except msgspec.ValidationError:
        pass
    return ()


def edits_made(outcome: object) -> tuple[Edit, ...] | None:
    """The edit as its result tells it: with the file's earlier text, and with any change that the person made to it."""
    if not isinstance(outcome, dict) or "structuredPatch" not in outcome:
        return None
    try:
        made = msgspec.convert(outcome, _Outcome)
    except msgspec.ValidationError:
        return None
    before = made.original_file or made.original_file_contents or None  # empty stands for "not kept"
    if made.content is not None:
        return (Edit.whole(made.file_path, "" if made.type == "create" else before, made.content),)
    if made.old_string is not None and made.new_string is not None:
        changes = [_Change(made.old_string, made.new_string, made.replace_all)]
    else:
        changes = made.edits or []
    replacements = tuple(_as_applied(change.replacement(), before) for change in changes)
    return (Edit(made.file_path, replacements, before),) if replacements else None


def edits_before_failure(arguments: dict[str, Any]) -> tuple[Edit, ...]:
    """What a shell command that ran and failed had written by then."""
    return shell_edits(_text(arguments, "command"), failed=True)


def _as_applied(change: Replacement, before: str | None) -> Replacement:
    """When Claude Code deletes text that ends a line, it takes the newline too."""
    if before and not change.new and not change.old.endswith("\n") and f"{change.old}\n" in before:
        return Replacement(f"{change.old}\n", "", change.everywhere)
    return change


def paths_named(arguments: dict[str, Any]) -> tuple[str, ...]:
    return tuple(path for key in _PATH_KEYS if (path := _text(arguments, key)))


def call_gist(tool: str, arguments: dict[str, Any]) -> str:
    if tool == "Bash":
        command, description = command_gist(_text(arguments, "command")), _text(arguments, "description")
        return f"{command}\n# {description}" if description else command
    if tool == "TodoWrite":
        return todo_gist((_text(todo, "content"), _text(todo, "status")) for todo in _objects(arguments, "todos"))
    if tool.endswith("AskUserQuestion"):
        return " ".join(_text(question, "question") for question in _objects(arguments, "questions"))
    if "file_path" in arguments:
        return ""
    gist = "\n".join(text[:2_000] for key in _GIST_KEYS if (text := _text(arguments, key)))
    return "\n".join(filter(None, map(str.strip, gist.splitlines())))


def _text(fields: dict[str, Any], key: str) -> str:
    value = fields.get(key)
    return value if isinstance(value, str) else ""


def _objects(fields: dict[str, Any], key: str) -> list[dict[str, Any]]:
    items = fields.get(key)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
