"""The entries of a run's log: what the agent and the person said and did, and where each atom belongs."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from sealstream.model import limits
from sealstream.model.ids import Id, RunId

Natural = Annotated[int, Meta(ge=0)]
Count = Annotated[int, Meta(ge=0, le=limits.COUNT)]
Size = tuple[Count, Count]  # characters and line endings
Role = Literal["user", "assistant", "system"]
ChangeKind = Literal["modified", "created", "deleted", "moved"]
TestOutcome = Literal["passed", "failed", "unknown"]
TodoStatus = Literal["pending", "in_progress", "completed"]
Short = Annotated[str, Meta(max_length=limits.EXCERPT_CHARACTERS)]
Metadata = Annotated[dict[Annotated[str, Meta(max_length=64)], Short], Meta(max_length=limits.METADATA_KEYS)]


class _Detail(Struct, frozen=True, omit_defaults=True, gc=False):
    pass


class Tokens(_Detail, frozen=True):
    """What a model read and wrote. `input` does not include what came from its cache."""

    input: Count = 0
    output: Count = 0
    cached: Count = 0

    def __add__(self, other: "Tokens") -> "Tokens":
        """A total stops at the limit, so that it can always be stored and read back."""
        totals = self.input + other.input, self.output + other.output, self.cached + other.cached
        return Tokens(*[min(total, limits.COUNT) for total in totals])


class Commit(_Detail, frozen=True):
    """An attempt to commit. `hash` may be the short one that git printed."""

    subject: Short | None = None
    hash: Short | None = None
    succeeded: bool = True


class Place(_Detail, frozen=True):
    """Where an edit `removed` and `added` so many characters of its atoms' text, with the text `above` and `below`.

    With a `line`, these are whole lines, and `above` starts that line of the file as the places before left it.
    """

    removed: Count = 0
    added: Count = 0
    above: str = ""
    below: str = ""
    line: Count = 0
    ends_file: bool = False
    everywhere: bool = False  # the same change was made wherever its text stood


class Change(_Detail, frozen=True):
    """What an atom did to its file. A move deletes one path, and the next atom has it as `moved_from`.

    `sizes` are the whole file's before and after the edit, where the log had it. They show that something else
    changed it between two edits. A checksum would too, but would let a reader test guesses at a secret in the file.
    """

    kind: ChangeKind = "modified"
    moved_from: str | None = None
    is_agents_own: bool = False  # the agent's plan or memory, and no part of the project
    places: tuple[Place, ...] = ()
    sizes: tuple[Size, Size] | None = None
    is_masked: bool = False  # text in or beside the edit is hidden, so it has no places
    continues: bool = False  # the edit is too large for one atom, and the first has its places


class Todo(_Detail, frozen=True):
    """An item of the agent's to-do list."""

    text: Short
    status: TodoStatus


class Details(_Detail, frozen=True, kw_only=True):
    """Optional facts about an entry. They are outside its digest, so a copy with other details is still a repeat.

    `reader` and `masking` are the versions of the rules that made the entry. `tokens` are those spent since the entry
    before. `changes` has an item for each atom, and `todos` the items that this call added or changed.
    `restored` has the files and folders whose uncommitted changes the call threw away with git.
    """

    reader: Short | None = None
    masking: Count | None = None
    repository: Short | None = None
    branch: Short | None = None
    directory: Short | None = None
    agent: Short | None = None
    agent_version: Short | None = None
    model: Short | None = None
    tokens: Tokens | None = None
    commit: Commit | None = None
    test: TestOutcome | None = None
    changes: tuple[Change, ...] = ()
    todos: tuple[Todo, ...] = ()
    restored: tuple[str, ...] = ()
    metadata: Metadata | None = None  # the user's own, for summaries; a key holds until it is given again


NO_DETAILS = Details()


class _Entry(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False, tag_field="type"):
    agent_run_id: str
    transcript_ref: str
    seq: Natural | None = None
    timestamp: str | None = None
    details: Details | None = None

    @property
    def run(self) -> RunId:
        return tuple.__new__(RunId, (self.transcript_ref, self.agent_run_id))  # twice as fast as `RunId(...)`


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

    failed: bool | None = None


Entry = ToolCall | Message | RunEnd
