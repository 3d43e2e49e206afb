"""The parts of Claude Code's lines that are read."""

from typing import Any

from msgspec import Struct, field


class Source(Struct, gc=False):
    media_type: str | None = None


class Block(Struct, gc=False):
    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    content: Any = None
    is_error: bool | None = None
    source: Source | str | None = None


class Message(Struct, gc=False):
    content: str | list[Block]
    id: str | None = None
    model: str | None = None

    @property
    def blocks(self) -> list[Block]:
        return [Block("text", self.content)] if isinstance(self.content, str) else self.content


class Origin(Struct, gc=False):
    kind: str = "human"


class Line(Struct, rename="camel", gc=False):
    """A `user` or `assistant` line."""

    type: str
    message: Message
    session_id: str
    uuid: str | None = None
    parent_uuid: str | None = None
    timestamp: str | None = None
    cwd: str | None = None
    agent_id: str | None = None
    is_sidechain: bool | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    prompt_source: str | None = None
    origin: Origin | None = None
    tool_use_result: Any = None

    @property
    def may_be_request(self) -> bool:
        """False where the line's own fields say that Claude Code wrote it."""
        if self.is_meta or self.is_compact_summary or self.prompt_source == "system":
            return False
        return not self.origin or self.origin.kind == "human" or self.prompt_source == "sdk" or bool(self.is_sidechain)


class AgentProgress(Struct, rename="camel"):
    message: dict[str, Any]
    agent_id: str | None = None
    prompt: str | None = None


class Progress(Struct, rename="camel"):
    data: AgentProgress
    session_id: str
    cwd: str | None = None
    parent_call: str = field(default="", name="parentToolUseID")


class Queued(Struct):
    """A `queue-operation` line, or a `queued_command` attachment."""

    operation: str = ""
    content: str | list[Block] | None = None
    prompt: str | list[Block] | None = None

    @property
    def text(self) -> str:
        return "\n".join(block.text for block in Message(self.content or self.prompt or "").blocks)
