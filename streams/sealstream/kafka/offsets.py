"""Plans the reads that fetch scattered offsets, for either client library."""

from collections.abc import Iterable

_NEAR = 500  # reading past this many records costs about as much as a seek


def covering_ranges(offsets: Iterable[int]) -> list[range]:
    """A range for each group of near offsets, to be read in one pass."""
    ranges: list[range] = []
    for offset in sorted(offsets):
        start = ranges.pop().start if ranges and offset - ranges[-1].stop < _NEAR else offset
        ranges.append(range(start, offset + 1))
    return ranges
