"""Keeps users' text from acting on the terminal."""

import logging
import re

import click

CLEAR_LINE = "\x1b[K"  # wipes a progress line; click leaves it out where there is no terminal

# Control characters, line separators, the marks that reorder text, and surrogates, which cannot be written.
_UNSAFE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text on one line, with each unsafe character spelled as an escape."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def warn(message: str) -> None:
    note(f"warning: {message}")


def note(message: str) -> None:
    """Say something to the person, on standard error, so that it stays out of piped results."""
    click.echo(CLEAR_LINE + printable(message), err=True)


class PlainFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"{record.levelname.lower()}: {printable(record.getMessage())}"
