"""Shows that long work is going on, on one line of standard error, and only where that is a terminal."""

import contextlib
import shutil
import sys
import time
from collections.abc import Callable, Iterator

from sealstream.cli.terminal import CLEAR_LINE, printable

_SECONDS_A_FRAME = 0.2


@contextlib.contextmanager
def progress_line() -> Iterator[Callable[[str], None]]:
    """Gives a function that replaces the line's text. Quick work ends before the first frame, and shows nothing."""
    shown_at, is_terminal = time.monotonic(), sys.stderr.isatty()

    def show(text: str) -> None:
        nonlocal shown_at
        if is_terminal and time.monotonic() - shown_at > _SECONDS_A_FRAME:
            shown_at = time.monotonic()
            _write(printable(text)[: shutil.get_terminal_size().columns - 1])

    try:
        yield show
    finally:
        if is_terminal:
            _write("")


def _write(text: str) -> None:
    sys.stderr.write(f"{CLEAR_LINE}{text}\r")
    sys.stderr.flush()
