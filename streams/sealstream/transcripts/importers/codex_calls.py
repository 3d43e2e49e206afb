"""Joins the three things that Codex logs about a tool: the call, the report of a patch, and the output."""

import json
import re
from collections.abc import Iterator

from msgspec import Struct

from sealstream.model.ids import RunId
from sealstream.transcripts.events import Call, Edit, Result, Time
from sealstream.transcripts.patch import BEGIN_PATCH, hunks, patch_edits
from sealstream.transcripts.tools import Invocation

_PATCH_APPLIED = "Success. Updated the following files"
_PATCH_REFUSED = "apply_patch verification failed"
_STILL_RUNNING = "Process running with session ID"
_EXIT_CODE = re.compile(r'(?:Process exited with code |Exit code: |"exit_code": ?)(-?[0-9]{1,10})')
_SCRIPT_STRING = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?')
_COMMAND_KEYS = ('"cmd":', '"cmd": ', "cmd:", "cmd: ")
_SCRIPT_PATCH_ID = "exec-"


class Change(Struct):
    type: str
    content: str = ""
    unified_diff: str = ""
    move_path: str | None = None


class PatchEnd(Struct):
    """What a patch really changed. Many patches that applied have none."""

    call_id: str
    success: bool = True
    changes: dict[str, Change] = {}


class _Waiting(Struct):
    invocation: Invocation
    script_patches: list[Edit] = []
    reported: list[Edit] = []


class Calls:
    """One run's calls that have no output yet."""

    def __init__(self, run: RunId) -> None:
        self._run = run
        self._waiting: dict[str, _Waiting] = {}
        self._reported_by_scripts: list[Edit] = []

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def give_up(self) -> None:
        self._waiting.clear()

    def call(self, call_id: str, tool: str, arguments: object, time: Time, directory: str | None) -> Call:
        patches: list[Edit] = []
        if tool == "exec" and isinstance(arguments, str):
            arguments, patches = _read_script(arguments)
        invocation = Invocation.of(self._run, call_id, tool, arguments, time, directory)
        self._waiting[call_id] = _Waiting(invocation, patches)
        return invocation.call

    def note(self, end: PatchEnd) -> None:
        changes = sorted(end.changes.items()) if end.success else []
        edits = [edit for path, change in changes for edit in _edits(path, change)]
        if end.call_id in self._waiting:
            self._waiting[end.call_id].reported += edits
        elif end.call_id.startswith(_SCRIPT_PATCH_ID):  # this id matches no call
            self._reported_by_scripts += edits

    def result(self, call_id: str, output: str) -> Result | None:
        if not (waiting := self._waiting.pop(call_id, None)):
            return None
        invocation = waiting.invocation
        if waiting.reported:
            return Result(self._run, call_id, edits=tuple(waiting.reported))
        if invocation.call.tool in ("exec", "wait"):  # a slow script reports to a later `wait`
            return self._script_result(waiting, output)
        if invocation.call.tool == "apply_patch":  # its `status` is "completed" even when it failed
            return invocation.result(failed=_PATCH_APPLIED not in output)
        return _shell_result(invocation, output) if invocation.command else invocation.result()

    def _script_result(self, waiting: _Waiting, output: str) -> Result:
        call = waiting.invocation.call
        patched, self._reported_by_scripts = self._reported_by_scripts, []
        if not output.startswith(("Script completed", "Script running")):
            return Result(self._run, call.id, True, tuple(patched))
        if not patched and output.startswith("Script completed") and _PATCH_REFUSED not in output:
            patched = waiting.script_patches
        return Result(self._run, call.id, edits=(*call.edits, *patched))


def _read_script(script: str) -> tuple[dict[str, str], list[Edit]]:
    """The commands and the patches of a JavaScript program that calls other tools, from its string literals."""
    commands: list[str] = []
    patches: list[Edit] = []
    for literal in _SCRIPT_STRING.finditer(script):
        if script.endswith(_COMMAND_KEYS, 0, literal.start()):
            commands.append(_unquoted(literal[0]))
        elif literal[0].startswith(BEGIN_PATCH, 1):
            patches += patch_edits(_unquoted(literal[0]))
    return {"cmd": "\n".join(commands), "code": "" if patches else script}, patches


def _unquoted(literal: str) -> str:
    try:
        return str(json.loads(literal, strict=False))
    except ValueError:  # an escape that JavaScript has and JSON lacks
        return literal.strip('"')


def _shell_result(invocation: Invocation, output: str) -> Result:
    head = output.partition("\nOutput:\n")[0]
    if codes := _EXIT_CODE.findall(head):
        return invocation.result(exit_code=int(codes[-1]))
    return invocation.result(failed=_STILL_RUNNING not in head and _PATCH_APPLIED not in output)


def _edits(path: str, change: Change) -> Iterator[Edit]:
    if change.type == "add":
        yield Edit.whole(path, None, change.content)
    elif change.type == "delete":
        yield Edit.whole(path, change.content or None, "")
    elif change.move_path:
        yield Edit.whole(path, None, "")
        yield Edit(change.move_path, hunks(change.unified_diff.partition("\n\nMoved to: ")[0]))
    else:
        yield Edit(path, hunks(change.unified_diff))
