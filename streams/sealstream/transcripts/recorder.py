"""Makes one run's numbered entries and chained atoms. Every importer and the producer's library come through here."""

import msgspec
from msgspec.structs import replace

from sealstream.errors import TooLarge
from sealstream.model import limits
from sealstream.model.atom import Provenance, UnsignedAtom
from sealstream.model.entry import Change, Commit, Details, Message, RunEnd, TestOutcome, Todo, Tokens, ToolCall
from sealstream.model.excerpt import check_size
from sealstream.model.ids import RunId
from sealstream.transcripts.events import Call, Context, Task, Text
from sealstream.transcripts.goal_hints import REQUEST_CHARACTERS, goal_hint
from sealstream.transcripts.masking.mask import VERSION as MASKING_VERSION, mask as hide_secrets
from sealstream.transcripts.ops import PLACES_CHARACTERS, Operations, split
from sealstream.transcripts.shell.restores import restored_paths
from sealstream.transcripts.spelling import is_agents_own, relative_path, repository_name, timestamp_of, well_formed

# Raise this when a change to any importer, or to what they share, changes the records that a log gives.
READER_VERSION = 3

NO_TIME = "1970-01-01T00:00:00Z"
MAX_TEXT_CHARACTERS = 100_000

_MASK_MARGIN = 300  # masking sees this far past a cut, so that the cut cannot disguise a secret
_PATH_CHARACTERS = 1_000
_MOST_LISTED = 100  # attachments, or paths that were only read
_GOAL_CHARACTERS = limits.GOAL_HINT_BYTES // 4
_ALWAYS_FIT = 50  # paths in one entry


class Recorder:
    """Records one run, from `seq` and `event_index` on. Each atom's parent is the run's atom before it.

    A call that raises changes nothing. A recorder is not thread-safe.
    """

    def __init__(
        self,
        run: RunId,
        *,
        principal: str,
        persona: str,
        mask: bool = True,
        seq: int = 0,
        event_index: int = 0,
        parent: str | None = None,
        text_characters: int = MAX_TEXT_CHARACTERS,
        reader: str = "sdk",
    ) -> None:
        self.run = RunId(_name("transcript_ref", run.transcript_ref), _name("agent_run_id", run.agent_run_id))
        self.seq = seq
        self.event_index = event_index
        self.parent = parent
        self.goal: str | None = None
        self._principal = _name("principal", principal)
        self._persona = _name("persona", persona)
        self._masks = mask
        self._text_characters = text_characters
        self._root: str | None = None
        self._details_seen: dict[str, str] = {}
        self._versions = Details(reader=f"{reader}/{READER_VERSION}", masking=MASKING_VERSION if mask else None)
        self._context = replace(self._versions, agent=self._short(persona))
        self._noted: Context | None = None
        self._tokens: Tokens | None = None
        self._todos: dict[str, Todo] = {}

    def note(self, context: Context) -> None:
        """Take in the context that the prompts, edits and commits from here on will carry."""
        if context == self._noted:
            return
        self._noted, known = context, self._context
        names = ("branch", "directory", "agent", "agent_version", "model")
        given = {name: self._short(value) for name in names if (value := getattr(context, name))}
        if context.repository or not known.repository:
            given["repository"] = self._short(repository_name(context.repository, context.directory))
        self._context = replace(known, **given)

    def spend(self, tokens: Tokens) -> None:
        """Count tokens towards the next entry."""
        self._tokens = self._tokens + tokens if self._tokens else tokens

    def take_goal(self, text: Text) -> None:
        """A request of substance becomes the goal hint of the edits that follow."""
        if text.role == "user" or text.is_task:
            self.goal = goal_hint(self._excerpt(text.text, REQUEST_CHARACTERS)) or self.goal

    def message(self, text: Text) -> Message:
        """The entry for something said."""
        self.take_goal(text)
        message = Message(
            agent_run_id=self.run.agent_run_id,
            transcript_ref=self.run.transcript_ref,
            seq=self.seq,
            timestamp=timestamp_of(text.time),
            transcript_event_index=max(self.event_index - text.is_aside, 0),
            role=text.role,
            text=self._excerpt(text.text, self._text_characters),
            attachments=tuple(well_formed(name[:255]) for name in text.attachments[:_MOST_LISTED]) or None,
            details=self._details(has_context=text.role == "user" or text.is_task),
        )
        self.seq += 1
        self._tokens = None
        self.event_index += not text.is_aside
        return message

    def tool_call(
        self,
        call: Call,
        *,
        failed: bool = False,
        goal: str | None = None,
        commit: Commit | None = None,
        test: TestOutcome | None = None,
    ) -> list[UnsignedAtom | ToolCall]:
        """The atoms of the call's edits, then its entry, whose `paths` then name the file of each atom in turn."""
        call_id, timestamp = _name("tool_call_id", call.id), timestamp_of(call.time)
        root = self._root or call.directory
        atoms, edited, changes = self._atoms(call, call_id, timestamp, root) if call.edits else ([], [], [])
        if call.directory and not self._context.directory:
            self.note(Context(self.run, directory=call.directory))
        details = self._details(has_context=bool(atoms or commit))
        todos = self._changed_todos(call.tasks) if call.tasks and not failed else {}
        if commit:
            commit = replace(commit, subject=self._short(commit.subject), hash=self._short(commit.hash))
        if atoms or commit or test or todos:
            listed = tuple(todos.values())[:_MOST_LISTED]
            details = replace(details, commit=commit, test=test, changes=tuple(changes), todos=listed)
        if "git " in call.command and not failed and (restored := restored_paths(call.command)[:_MOST_LISTED]):
            details = replace(details, restored=tuple(self._path(path, call, root) for path in restored))
        paths = tuple(edited or {self._path(path, call, root): 0 for path in call.paths[:_MOST_LISTED] if path})
        goal = self.goal if goal is None else self._excerpt(goal, _GOAL_CHARACTERS)
        entry = ToolCall(
            agent_run_id=self.run.agent_run_id,
            transcript_ref=self.run.transcript_ref,
            seq=self.seq,
            timestamp=timestamp,
            transcript_event_index=self.event_index,
            tool_call_id=call_id,
            tool=well_formed(call.tool[:200]),
            paths=paths,
            atom_ids=tuple(atom.id for atom in atoms),
            goal_description=goal if atoms else None,
            text=self._call_text(call, edited, changes),
            failed=failed,
            details=details,
        )
        if len(paths) > _ALWAYS_FIT and len(msgspec.json.encode(entry)) > limits.RECORD_BYTES:
            raise TooLarge(f"one tool call has {len(atoms):,} atoms, more than its entry can list")
        self._root, self._tokens = root, None
        self._todos.update(todos)
        self.parent = atoms[-1].id if atoms else self.parent
        self.seq += 1
        self.event_index += call.indexes
        return [*atoms, entry]

    def skip(self, indexes: int = 1) -> None:
        """Count an event that has no entry, such as a tool's result."""
        self.event_index += indexes

    def masked_value(self, name: str, value: str) -> str:
        """A value, masked by itself and as it would be under its name."""
        start = f'"{name}": "'
        return self._mask(f'{start}{self._mask(value, "")}"', "")[len(start) : -1]

    def end(self) -> RunEnd:
        details = self._details(has_context=False) if self._tokens else None
        self._tokens = None  # a resumed run must not count them again
        return RunEnd(
            agent_run_id=self.run.agent_run_id, transcript_ref=self.run.transcript_ref, seq=self.seq, details=details
        )

    def _call_text(self, call: Call, paths: list[str], changes: list[Change]) -> str:
        """A command may spell out the file that it writes, and some secrets show only by that file's name."""
        text = self._excerpt(call.text, self._text_characters)
        masked = {path: 0 for path, change in zip(paths, changes, strict=True) if change.is_masked}
        for path in list(masked)[:_ALWAYS_FIT] if self._masks and (">" in text or "<<" in text) else ():
            text = hide_secrets(text, path)
        return text

    def _details(self, *, has_context: bool) -> Details:
        details = self._context if has_context else self._versions
        return replace(details, tokens=self._tokens) if self._tokens else details

    def _changed_todos(self, tasks: tuple[Task, ...]) -> dict[str, Todo]:
        changed = {}
        for task in tasks:
            key = task.id or task.text
            known = self._todos.get(key)
            text = self._short(task.text) or (known.text if known else None)
            if text and (todo := Todo(text, task.status or (known.status if known else "pending"))) != known:
                changed[key] = todo
        return changed

    def _atoms(
        self, call: Call, call_id: str, timestamp: str | None, root: str | None
    ) -> tuple[list[UnsignedAtom], list[str], list[Change]]:
        provenance = Provenance(
            principal=self._principal,
            persona=self._persona,
            agent_run_id=self.run.agent_run_id,
            tool_call_id=call_id,
            trace_id=self.run.agent_run_id,
            transcript_ref=self.run.transcript_ref,
            timestamp=timestamp or NO_TIME,
        )
        atoms, paths, changes, parent = [], [], [], self.parent
        room = 0 if "sed " in call.command else PLACES_CHARACTERS  # sed's patterns are not the file's text
        for edit in call.edits:
            path = self._path(edit.path, call, root)
            what = edit.kind, edit.moved_from and self._path(edit.moved_from, call, root), is_agents_own(path)
            made = Operations(edit, self._mask, room)
            change, room = Change(*what, tuple(made.places), made.sizes, made.is_masked), made.room
            for number, ops in enumerate(split(made.ops)):
                atoms.append(UnsignedAtom.of(ops, [parent] if parent else [], provenance))
                paths.append(path)
                changes.append(Change(*what, continues=True) if number else change)
                parent = atoms[-1].id
        return atoms, paths, changes

    def _path(self, path: str, call: Call, root: str | None) -> str:
        return well_formed(relative_path(path, call.directory, root)[-_PATH_CHARACTERS:])

    def _short(self, text: str | None) -> str | None:
        """A detail's text, masked. The same few come again and again."""
        if text and text not in self._details_seen:
            self._details_seen[text] = self._excerpt(text, limits.EXCERPT_CHARACTERS)
        return self._details_seen[text] if text else None

    def _excerpt(self, text: str, characters: int) -> str:
        return text and self._mask(text[: characters + _MASK_MARGIN], "")[:characters]

    def _mask(self, text: str, path: str) -> str:
        return well_formed(hide_secrets(text, path) if self._masks else text)


def _name(field: str, name: str) -> str:
    name = well_formed(name)
    check_size(field, name, limits.NAME_BYTES)
    return name
