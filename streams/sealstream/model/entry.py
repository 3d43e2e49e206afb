"""The entries of a run's log: what the agent and the person said and did, and where each atom belongs."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from sealstream.model.ids import Id, RunId

Natural = Annotated[int, Meta(ge=0)]
Role = Literal["user", "assistant", "system"]


class _Entry(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False, tag_field="type"):
    agent_run_id: str
    transcript_ref: str
    seq: Natural | None = None
    timestamp: str | None = None

    @property
    def run(self) -> RunId:
        return RunId(self.transcript_ref, self.agent_run_id)


class ToolCall(_Entry, frozen=True, kw_only=True, tag="tool_call"):
    """A call of a tool. Without `atom_ids`, it takes the atoms that name its `tool_call_id`."""

    transcript_event_index: Natural
    tool_call_id: str
    tool: str | None = None
    paths: tuple[str, ...] | None = None
    atom_ids: tuple[Id, ...] | None = None
    goal_description: str | None = None
    text: str | None = None
    failed: bool | None = None


class Message(_Entry, frozen=True, kw_only=True, tag="message"):
    """Something said. The role `user` is for a person. An attachment is a file name or a media type."""

    transcript_event_index: Natural
    role: Role
    text: str
    attachments: tuple[str, ...] | None = None


class RunEnd(_Entry, frozen=True, kw_only=True, tag="run_end"):
    """The end of a run. Its `seq` counts the entries before it, and a resumed run goes on from that number."""


Entry = ToolCall | Message | RunEnd
