"""Any structs as a table for people."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import astuple

from sealstream.cli.terminal import printable


def table_of(rows: Sequence[Struct]) -> str:
    """Rows of one type under their fields' names, with numbers to the right."""
    cells = [[field.replace("_", " ").upper() for field in rows[0].__struct_fields__]]
    cells += [[_cell(value) for value in astuple(row)] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    sides = ["<" if isinstance(value, str) else ">" for value in astuple(rows[0])]
    lines = (
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True))
        for row in cells
    )
    return "\n".join(map(str.rstrip, lines))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.2f}"
    return f"{value:,}" if isinstance(value, int) else printable(str(value))
