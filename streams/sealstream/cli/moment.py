"""A point in time on the command line."""

from datetime import UTC, datetime, timedelta
from typing import Any

import click

from sealstream.cli.settings import Duration


class Moment(click.ParamType):
    """An ISO 8601 date or time, in UTC unless it says otherwise, or a duration with a unit, which means so long ago."""

    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> datetime:
        text = str(value).strip()
        try:
            if text.lower().endswith(tuple("smhd")):
                return datetime.now(UTC) - timedelta(seconds=Duration().convert(text, param, ctx))
            time = datetime.fromisoformat(text)
        except (ValueError, OverflowError, click.BadParameter):
            self.fail(f"{value!r} is not a time; write 2026-03-01T09:30:00Z, or 2h for two hours ago", param, ctx)
        return time if time.tzinfo else time.replace(tzinfo=UTC)


def moment_text(timestamp_ms: int) -> str:
    """In a form that `Moment` reads. A producer can stamp a record with any number at all."""
    try:
        return f"{datetime.fromtimestamp(timestamp_ms / 1000, UTC):%Y-%m-%dT%H:%M:%SZ}"
    except (ValueError, OverflowError, OSError):
        return f"{timestamp_ms} ms"
