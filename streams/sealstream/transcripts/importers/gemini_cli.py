"""Gemini CLI's chats: one JSON document, or JSON Lines in which a message is written again whenever it changes.

Each text is read when it first appears, and each call when it first has an outcome. `$rewindTo` takes nothing back,
because the edits were made all the same.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct, convert, field

from sealstream.errors import InvalidRecord
from sealstream.model.ids import RunId
from sealstream.transcripts.events import Event, Importer, Result, Text
from sealstream.transcripts.tools import Invocation

_OUTCOMES = ("success", "error", "cancelled")
_INJECTED = ("<session_context>", "<hook_context>", "<state_snapshot>", "System: Please continue.")
_REFERENCED_FILES = "--- Content from referenced files ---"
_EXIT_CODE = re.compile(r"\nExit Code: (-?[0-9]{1,10}|\(none\))")


class _Media(Struct, rename="camel"):
    mime_type: str = ""


class _Response(Struct):
    response: dict[str, Any] = {}


class _Part(Struct, rename="camel"):
    text: str = ""
    thought: Any = False
    inline_data: _Media | None = None
    function_response: _Response | None = None


_Parts = str | _Part | list[str | _Part] | None


class _ToolCall(Struct, rename="camel"):
    id: str
    name: str
    status: str = ""
    args: Any = None
    result: _Parts = None
    result_display: Any = None
    timestamp: str | None = None


class _Message(Struct, rename="camel"):
    id: str
    type: str
    timestamp: str | None = None
    content: _Parts = None
    display_content: _Parts = None  # what was typed, before any file or command was expanded
    tool_calls: list[_ToolCall] | None = None


class _Chat(Struct, rename="camel"):
    session_id: str = ""
    start_time: str = ""
    kind: str | None = None
    messages: list[_Message] = []
    update: "_Chat | None" = field(name="$set", default=None)


class GeminiCli(Importer):
    name = "gemini-cli"

    def __init__(self) -> None:
        self._run: RunId | None = None
        self._is_subagent = False
        self._texts_read: set[tuple[RunId, str]] = set()
        self._calls_read: set[tuple[RunId, str]] = set()

    @staticmethod
    def recognises(value: dict[str, Any]) -> bool:
        return "sessionId" in value and ("projectHash" in value or ("startTime" in value and "messages" in value))

    def read(self, value: dict[str, Any]) -> Iterable[Event]:
        chat = _Chat(messages=[convert(value, _Message)]) if "type" in value else convert(value, _Chat)
        if chat.session_id:
            self._is_subagent = chat.kind == "subagent"
            # A sub-agent may carry its parent's id.
            run_id = f"{chat.session_id}/{chat.start_time}" if self._is_subagent else chat.session_id
            self._run = RunId(f"{self.name}:{chat.session_id}", run_id)
        if not self._run:
            raise InvalidRecord("this record comes before the chat's sessionId, so it belongs to no run")
        for message in chat.messages:
            yield from self._text(self._run, message)
            yield from self._calls(self._run, message)
        # A checkpoint's new texts are summaries and context, which nobody said.
        for message in chat.update.messages if chat.update else ():
            self._texts_read.add((self._run, message.id))
            yield from self._calls(self._run, message)

    def _text(self, run: RunId, message: _Message) -> Iterator[Text]:
        text = "".join([part.text for part in _parts(message.display_content or message.content) if not part.thought])
        text = text.partition(_REFERENCED_FILES)[0].strip()
        media = tuple(part.inline_data.mime_type for part in _parts(message.content) if part.inline_data)
        if not (text or media) or message.type not in ("user", "gemini") or (run, message.id) in self._texts_read:
            return
        self._texts_read.add((run, message.id))
        if message.type == "gemini":
            yield Text(run, "assistant", text, message.timestamp)
        elif self._is_subagent or text.startswith(_INJECTED):
            yield Text(run, "system", text, message.timestamp, is_task=not text.startswith(_INJECTED))
        else:
            yield Text(run, "user", text, message.timestamp, media)

    def _calls(self, run: RunId, message: _Message) -> Iterator[Event]:
        for call in message.tool_calls or ():
            if call.status in _OUTCOMES and (run, call.id) not in self._calls_read:
                self._calls_read.add((run, call.id))
                invocation = Invocation.of(run, call.id, call.name, call.args, call.timestamp or message.timestamp)
                yield invocation.call
                yield _result(invocation, call)


def _result(invocation: Invocation, call: _ToolCall) -> Result:
    if call.status != "success":
        return invocation.result(failed=True)
    if invocation.command:
        return invocation.result(exit_code=_exit_code(call))
    match call.result_display:
        case {"originalContent": str() | None as before, "newContent": str(after)}:
            return invocation.changed(before or "", after)
    return invocation.result()


def _exit_code(call: _ToolCall) -> int:
    """A command that failed still has the status "success". Its code follows its output."""
    outputs = [part.function_response.response.get("output") for part in _parts(call.result) if part.function_response]
    codes = [code for output in outputs if isinstance(output, str) for code in _EXIT_CODE.findall(output)]
    return int(codes[-1]) if codes and codes[-1] != "(none)" else 0


def _parts(content: _Parts) -> list[_Part]:
    parts = content if isinstance(content, list) else [content]
    return [_Part(part) if isinstance(part, str) else part for part in parts if part is not None]
