"""Finds files and reads their bytes, unzipped if they turn out to be gzip or zstd."""

import functools
import itertools
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

import zstandard
from isal import isal_zlib as zlib  # three times as fast as the standard library's

from sealstream.errors import TooLarge
from sealstream.transcripts.importers.claude_code import session_order
from sealstream.transcripts.located import Problem, Report

STANDARD_INPUT = Path("-")

# Logs shrink to a tenth or so, and a bomb to a thousandth.
MAX_ZIP_RATIO = 200
FREELY_UNZIPPED_BYTES = 16_000_000
FREELY_UNZIPPED_LINES = 100_000

_CHUNK_BYTES = 1 << 18
_PIECE_BYTES = 1 << 20
_EVENT_FILE = re.compile(r"event-[0-9]+-[\w-]+\.json")
_SESSION_FILE = re.compile(r"[0-9a-f-]{36}\.jsonl")
_SESSION_HEAD_BYTES = 1 << 16
_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_WINDOW = 16 + zlib.MAX_WBITS
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_ZSTD_STEP_BYTES = 256  # the library cannot limit its output, and this much input gives at most 8 MB
_ERROR_LEAD = re.compile(r"^Error -?[0-9]+ |^.*: ")
_DATABASE_SIDE_FILES = ("-wal", "-shm", "-journal")

# How many zipped bytes were used, and what they held. `EOFError` at the end means that the data is cut short.
_Unzipped = Iterator[tuple[int, bytes]]

SAMPLE = Path(__file__).with_name("sample.jsonl")


def files_under(folder: Path, report: Report) -> Iterator[Path]:
    """The files in a folder and below it, in reading order, but for `.git`, links to folders and SQLite's own."""

    def complain(error: OSError) -> None:
        report(Problem(str(error.filename), str(error.strerror)))

    for parent, folders, names in os.walk(folder, onerror=complain):
        folders[:] = sorted(set(folders) - {".git"})
        side_files = {name + ending for name in names for ending in _DATABASE_SIDE_FILES}
        yield from in_reading_order(filter(Path.is_file, (Path(parent, name) for name in set(names) - side_files)))


def in_reading_order(files: Iterable[Path]) -> list[Path]:
    """By folder and name, but a Claude Code session before its copies and sidechains: the first keeps the edits."""

    def place(file: Path) -> tuple[object, ...]:
        return file.parent.parts, file.name.startswith("agent-"), _session_start(file), file.name

    return sorted(files, key=place)


def with_sources_first(files: Iterable[Path]) -> Iterator[Path]:
    """The files as they were given, except that Claude Code sessions that are named side by side are put in order."""
    for _, group in itertools.groupby(files, lambda file: bool(_SESSION_FILE.fullmatch(file.name))):
        yield from sorted(group, key=_session_start)


def _session_start(file: Path) -> tuple[bytes, bool]:
    if _SESSION_FILE.fullmatch(file.name):
        with suppress(OSError):
            state = file.stat()
            return _order_of(file, state.st_ino, min(state.st_size, _SESSION_HEAD_BYTES))
    return b"", False


@functools.lru_cache(maxsize=50_000)  # a follower asks at every poll
def _order_of(file: Path, _inode: int, size: int) -> tuple[bytes, bool]:
    with file.open("rb") as stream:
        return session_order(stream.read(size))


def logs_among(files: Iterable[Path]) -> Iterator[list[Path]]:
    """The files of each log. A log is one file, except that OpenHands keeps each event in a file of its own."""
    for folder, group in itertools.groupby(files, lambda file: _EVENT_FILE.fullmatch(file.name) and file.parent):
        if folder:
            yield sorted(group, key=lambda file: int(file.name.split("-")[1]))
        else:
            yield from ([file] for file in group)


def chunks_of(log: list[Path], report: Report) -> Iterator[bytes]:
    """A log's content in pieces. Raises `OSError` where it cannot be read, and `TooLarge` for a zip bomb."""
    for number, path in enumerate(log):
        if number:
            yield b"\n"
        with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as file:
            yield from _content(file, name_of([path]), report)


def name_of(log: list[Path]) -> str:
    return "standard input" if log == [STANDARD_INPUT] else str(log[0].parent if log[1:] else log[0])


def stamp_of(log: list[Path]) -> list[tuple[int, int, int]]:
    """The inode, size and time of change of a log's files. A database grows in its write-ahead log."""
    states = [file.stat() for file in log]
    with suppress(OSError):
        if (ahead := os.stat(f"{log[0]}-wal")).st_size:  # noqa: PTH116 - a follower calls this for every log
            states.append(ahead)
    return [(state.st_ino, state.st_size, state.st_mtime_ns) for state in states]


def _content(file: BinaryIO, name: str, report: Report) -> Iterator[bytes]:
    first = file.read(_CHUNK_BYTES)
    chunks = itertools.chain([first], iter(lambda: file.read(_CHUNK_BYTES), b""))
    for magic, kind, unzip in ((_GZIP_MAGIC, "gzip", _from_gzip), (_ZSTD_MAGIC, "zstd", _from_zstd)):
        if first.startswith(magic):
            return _telling_of_damage(_gathered(_within_limits(unzip(chunks), kind)), kind, name, report)
    return _gathered(chunks)


def _gathered(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Larger pieces are quicker to read. They are made of small ones, since an error loses the one that it is in."""
    held: list[bytes] = []
    size = 0
    try:
        for chunk in chunks:
            held.append(chunk)
            if (size := size + len(chunk)) >= _PIECE_BYTES:
                yield b"".join(held)
                held, size = [], 0
    except Exception:
        if size:
            yield b"".join(held)
        raise
    if size:
        yield b"".join(held)


def _within_limits(pieces: _Unzipped, kind: str) -> Iterator[bytes]:
    taken = given = lines = 0
    for size, content in pieces:
        taken, given = taken + size, given + len(content)
        is_dense = given > MAX_ZIP_RATIO * taken
        lines += content.count(b"\n") if is_dense else 0
        if is_dense and (given > FREELY_UNZIPPED_BYTES or lines > FREELY_UNZIPPED_LINES):
            raise TooLarge(
                f"{kind} data expands past the limit of {MAX_ZIP_RATIO} times; if it is a log, unzip it first"
            )
        yield content


def _telling_of_damage(pieces: Iterator[bytes], kind: str, name: str, report: Report) -> Iterator[bytes]:
    try:
        yield from pieces
    except EOFError:
        report(Problem(name, f"the {kind} data is cut short", is_error=False))
    except (zlib.error, zstandard.ZstdError) as error:  # type: ignore[misc]  # isal's stubs mistype its error
        raise OSError(0, f"damaged {kind} data ({_ERROR_LEAD.sub('', str(error))})") from None


def _from_gzip(chunks: Iterator[bytes]) -> _Unzipped:
    inflater = zlib.decompressobj(_GZIP_WINDOW)
    for data in chunks:
        content = b""
        while data or len(content) == _CHUNK_BYTES:
            if inflater.eof:  # gzip files may be joined end to end, or padded with zeros
                if not (data := data.lstrip(b"\0")):
                    break
                inflater = zlib.decompressobj(_GZIP_WINDOW)
            content = inflater.decompress(data, _CHUNK_BYTES)
            rest = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            yield len(data) - len(rest), content
            data = rest
    if not inflater.eof:
        raise EOFError


def _from_zstd(chunks: Iterator[bytes]) -> _Unzipped:
    library = zstandard.ZstdDecompressor()
    frame = library.decompressobj()
    for chunk in chunks:
        for start in range(0, len(chunk), _ZSTD_STEP_BYTES):
            data = chunk[start : start + _ZSTD_STEP_BYTES]
            while data := data.lstrip(b"\0") if frame.eof else data:
                frame = library.decompressobj() if frame.eof else frame
                content = frame.decompress(data)
                yield len(data) - len(frame.unused_data), content
                data = frame.unused_data
    if not frame.eof:
        raise EOFError
