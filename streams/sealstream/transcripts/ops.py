"""Turns an edit into ops, and shares the ops of a large edit among atoms that each fit in a record."""

from collections.abc import Callable, Iterator

import msgspec

from sealstream.errors import TooLarge
from sealstream.model.atom import Op
from sealstream.transcripts.events import Edit, Replacement

MAX_EDIT_CHARACTERS = 64_000_000

# Text and its file's path in, text of the same length out.
Mask = Callable[[str, str], str]

_OPS_BYTES = 900_000  # the rest of a record is for provenance and signatures
_OP_OVERHEAD_BYTES = 64
_MOST_JSON_BYTES_A_CHARACTER = 6
_PIECE_CHARACTERS = 100_000
_MOST_PLACES = 1_000


def ops_of(edit: Edit, mask: Mask) -> list[Op]:
    """Ops that apply to `edit.before` or, where that is unknown or does not fit, to the old texts joined."""
    if edit.before is not None and (ops := _ops_in_file(edit, edit.before, mask)) is not None:
        return ops
    ops, offset = [], 0
    for change in edit.replacements:
        _check_size(len(change.old) + len(change.new))
        ops += _rewrite(offset, change.old, change.new, edit.path, mask)
        offset += _size(change.new)
    return ops


def split(ops: list[Op]) -> Iterator[list[Op]]:
    """The ops of each atom, in order. An edit that changes nothing still has one atom."""
    batch: list[Op] = []
    room = _OPS_BYTES
    if sum(len(op.content) * _MOST_JSON_BYTES_A_CHARACTER + _OP_OVERHEAD_BYTES for op in ops) <= room:
        yield ops
        return
    for piece in (piece for op in ops for piece in _pieces(op)):
        size = len(msgspec.json.encode(piece.content)) + _OP_OVERHEAD_BYTES
        if size > room:
            yield batch
            batch, room = [], _OPS_BYTES
        batch.append(piece)
        room -= size
    yield batch


def _pieces(op: Op) -> Iterator[Op]:
    offset = op.offset
    for start in range(0, len(op.content), _PIECE_CHARACTERS):
        content = op.content[start : start + _PIECE_CHARACTERS]
        yield Op(op.kind, offset, content)
        if op.kind == "insert":
            offset += _size(content)


def _ops_in_file(edit: Edit, text: str, mask: Mask) -> list[Op] | None:
    ops: list[Op] = []
    size = 0
    for change in edit.replacements:
        if change.old not in text:
            return None
        count = text.count(change.old) if change.old and change.everywhere else 1
        size += count * (len(change.old) + len(change.new)) + (len(text) if count > _MOST_PLACES else 0)
        _check_size(size)
        if change.old == text:
            ops += _rewrite(0, text, change.new, edit.path, mask)
            text = change.new
        else:
            text = _replace(text, change, count, edit.path, mask, ops)
    return ops


def _replace(text: str, change: Replacement, count: int, path: str, mask: Mask, ops: list[Op]) -> str:
    """Add the ops of a replacement in its first `count` places, and return the new text."""
    old, new = change.old, change.new
    after = text.replace(old, new, count) if old else text + new
    if count > _MOST_PLACES:
        ops += _rewrite(0, text, after, path, mask)
        return after
    places = [text.find(old) if old else len(text)]
    while len(places) < count:
        places.append(text.find(old, places[-1] + len(old)))
    start, tail = _context(text, after, places[0], places[-1] + len(old))
    was, now = mask(text[start : len(text) - tail], path), mask(after[start : len(after) - tail], path)
    offset = done = 0
    for number, place in enumerate(places):
        offset += _size(text[done:place])
        here, there = place - start, place - start + number * (len(new) - len(old))
        ops += _swap(offset, old, new, was[here : here + len(old)], now[there : there + len(new)])
        offset, done = offset + _size(new), place + len(old)
    return after


def _context(before: str, after: str, start: int, end: int) -> tuple[int, int]:
    """How much of the head and the tail masking need not see. A secret shows by its own line, or by a PEM mark."""
    if "PRIVATE KEY" in before or "PRIVATE KEY" in after:
        return 0, 0
    line_end = before.find("\n", end)
    return before.rfind("\n", 0, start) + 1, 0 if line_end < 0 else len(before) - line_end


def _rewrite(offset: int, old: str, new: str, path: str, mask: Mask) -> list[Op]:
    return _swap(offset, old, new, mask(old, path), mask(new, path))


def _swap(offset: int, old: str, new: str, masked_old: str, masked_new: str) -> list[Op]:
    """Delete `old` and insert `new`, but for the lines that both start and end with."""
    head, tail = _shared_ends(old, new) if old and new else (0, 0)
    offset += _size(old[:head])
    deleted, inserted = masked_old[head : len(old) - tail], masked_new[head : len(new) - tail]
    return [op for op in (Op("delete", offset, deleted), Op("insert", offset, inserted)) if op.content]


def _shared_ends(old: str, new: str) -> tuple[int, int]:
    was, now = old.splitlines(keepends=True), new.splitlines(keepends=True)
    first = _shared_lines(was, now)
    last = _shared_lines(was[first:][::-1], now[first:][::-1])
    return sum(map(len, was[:first])), sum(map(len, was[len(was) - last :]))


def _shared_lines(old: list[str], new: list[str]) -> int:
    differing = (number for number, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(differing, min(len(old), len(new)))


def _size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="surrogatepass"))


def _check_size(characters: int) -> None:
    if characters > MAX_EDIT_CHARACTERS:
        raise TooLarge(f"an edit of {characters:,} characters is past the limit of {MAX_EDIT_CHARACTERS:,}")
