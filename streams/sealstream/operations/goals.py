"""Reads a goals file: for each transcript, which of its edits a reviewer would read as one change."""

from pathlib import Path

import msgspec
from msgspec import Struct

from sealstream.errors import FileError, InvalidRecord
from sealstream.files import read_text
from sealstream.model.codec import decode_json


class _Goal(Struct):
    tool_call_ids: list[str]


class _Line(Struct):
    file: str
    goals: list[_Goal]


class Goals(Struct, frozen=True):
    """One transcript's goals, as the number of the goal that each tool call serves."""

    transcript: Path
    of_call: dict[str, int]
    place: str


_lines = msgspec.json.Decoder(_Line)


def read_goals(path: Path) -> list[Goals]:
    """Each line is `{"file": ..., "goals": [{"tool_call_ids": [...]}]}`; `file` is relative to the goals file."""
    found: dict[Path, Goals] = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line := line.strip().removeprefix("\ufeff"):
            goals = _parsed(line, path.parent, f"{path}:{number}")
            if (first := found.setdefault(goals.transcript.resolve(), goals)) is not goals:
                raise FileError(f"{goals.place}: {goals.transcript} already has goals, at {first.place}")
    if not any(goals.of_call for goals in found.values()):
        raise FileError(f"{path}: no goal lists a tool call")
    return list(found.values())


def _parsed(text: str, folder: Path, place: str) -> Goals:
    try:
        line = decode_json(_lines, text.encode(), "one line of JSON with a transcript's goals")
    except InvalidRecord as error:
        raise FileError(f"{place}: {error}") from None
    of_call: dict[str, int] = {}
    for number, goal in enumerate(line.goals):
        for call in goal.tool_call_ids:
            if of_call.setdefault(call, number) != number:
                raise FileError(f"{place}: the tool call {call[:80]} is in two goals")
    transcript = folder / line.file
    try:
        transcript.stat()
    except (OSError, ValueError):
        raise FileError(f"{place}: cannot find the transcript {transcript}") from None
    return Goals(transcript, of_call, place)
