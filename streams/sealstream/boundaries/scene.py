"""A dispute's log, cut into the stretches that the cues compare."""

import functools
from collections.abc import Sequence
from itertools import takewhile

from sealstream.fold.dispute import Dispute, LogItem
from sealstream.model.journal import EntryExcerpt
from sealstream.text.commands import commit_subject, makes_commit

_LOOK_BACK = 64  # entries before the gap
_PATHS_A_CALL = 8


class Stretch:
    """Consecutive entries, sorted by what they are. `commits` holds the subjects, which may be empty."""

    def __init__(self, items: Sequence[LogItem]) -> None:
        self.items = items
        self.edits: list[LogItem] = []
        self.paths: list[str] = []
        self.calls: list[EntryExcerpt] = []
        self.prompts: list[str] = []
        self.remarks: list[str] = []
        self.commits: list[str] = []
        self.prompt_places: list[int] = []
        self.commit_places: list[int] = []
        for at, item in enumerate(items):
            entry = item.entry
            if item.atoms:
                self.edits.append(item)
                self.paths += entry.paths[:_PATHS_A_CALL]
            elif not entry.role:
                self.calls.append(entry)
                if (subject := _committed(entry)) is not None:
                    self.commits.append(subject)
                    self.commit_places.append(at)
            elif entry.role == "user":
                self.prompts.append(entry.text)
                self.prompt_places.append(at)
            elif entry.text:
                self.remarks.append(entry.text)

    def part(self, start: int, end: int | None = None) -> "Stretch":
        items = self.items[start:end]
        return self if len(items) == len(self.items) else Stretch(items)

    def todos(self, status: str) -> list[str]:
        return [
            todo.text for call in self.calls if call.details for todo in call.details.todos if todo.status == status
        ]


class Scene:
    """Any stretch may be empty, as the log may be."""

    def __init__(self, dispute: Dispute) -> None:
        start, end = _gap_within(dispute.log, dispute.previous.transcript_event_index)
        past = _without_system(dispute.log[max(start - _LOOK_BACK, 0) : start])
        gap = _without_system(dispute.log[start:end])
        ahead = _without_system(dispute.log[end:] + dispute.ahead)
        self.is_turn_over = bool(ahead) and ahead[-1].entry.role == "user"
        ahead = ahead[:-1] if self.is_turn_over else ahead
        self.past, self.gap, self.ahead = Stretch(past), Stretch(gap), Stretch(ahead)

        # The work on either side of the gap, as far as the nearest prompt or commit.
        turn_start = max(self.past.prompt_places, default=0)
        self.turn = self.past.part(turn_start)
        self.before = self.turn.part(max(self.turn.commit_places, default=0))
        self.after = self.ahead.part(0, min(self.ahead.commit_places, default=len(ahead)) + 1)
        self.next_edit = Stretch(ahead[:1])

        # The prompts that led to the turn before the gap, with no edit between them.
        lead = takewhile(lambda item: not item.atoms, reversed(past[: turn_start + 1]))
        self.earlier_prompts = [item.entry.text for item in lead if item.entry.role == "user"][::-1]

        # The gap first closes the old work, and last opens the new.
        prompts = self.gap.prompt_places
        self.closing = self.gap.part(0, min(prompts, default=None))
        self.opening = self.gap.part(max(prompts or self.gap.commit_places, default=0))


def _gap_within(log: tuple[LogItem, ...], last_index: int) -> tuple[int, int]:
    """Found by position, as a message typed during a call shares that call's index."""
    end = len(log)
    for at in reversed(range(len(log))):
        if log[at].atoms:
            if log[at].entry.index <= last_index:
                return at + 1, end
            end = at
    return 0, end


def _without_system(items: tuple[LogItem, ...]) -> list[LogItem]:
    """The number of system messages says more of the agent's program than of the work."""
    return [item for item in items if item.entry.role != "system"]


def _committed(call: EntryExcerpt) -> str | None:
    """The subject of the commit that the call made, if it made one. Without details, the command has to tell."""
    if call.details and (commit := call.details.commit):
        return (commit.subject or "") if commit.succeeded else None
    return _subject_in(call.text) if "commit" in call.text and not (call.failed or call.paths) else None


@functools.lru_cache(1024)
def _subject_in(command: str) -> str | None:
    return commit_subject(command) if makes_commit(command) else None
