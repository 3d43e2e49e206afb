"""Harn's one spelling of an RFC 3339 time. It stays text, because `datetime` would lose the nanoseconds."""

import calendar
import re

from sealstream.errors import InvalidRecord

_HOUR_AND_MINUTE = r"(?:[01]\d|2[0-3]):[0-5]\d"
_RFC_3339 = re.compile(
    rf"(\d{{4}}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01]))[Tt ]({_HOUR_AND_MINUTE}):([0-5]\d|60)"
    rf"(?:\.(\d+))?([Zz]|[+-]{_HOUR_AND_MINUTE})",
    re.ASCII,
)
_SURELY_CANONICAL = re.compile(
    rf"\d{{4}}-(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])T{_HOUR_AND_MINUTE}:[0-5]\d(?:\.\d{{0,8}}[1-9])?Z", re.ASCII
)
_MINUTES_A_DAY = 24 * 60


def canonical_timestamp(text: str) -> str:
    if _SURELY_CANONICAL.fullmatch(text):
        return text
    match = _RFC_3339.fullmatch(text)
    if not match:
        raise InvalidRecord(f"{text[:80]!r} is not an RFC 3339 time with an offset, such as 2026-03-01T09:30:00Z")
    date, clock, second, fraction, offset = match.groups("")
    if date[8:] > "28" and int(date[8:]) > _days_in_month(date):
        raise InvalidRecord(f"{date} is not a date")
    if offset in ("z", "+00:00", "-00:00"):
        offset = "Z"
    if second == "60":
        if not _ends_a_utc_month(date, clock, offset):
            raise InvalidRecord(f"{text[:80]!r} has a leap second that is not at the end of a month")
        second, fraction = "59", "999999999"
    fraction = fraction[:9].rstrip("0")
    return f"{date}T{clock}:{second}{'.' if fraction else ''}{fraction}{offset}"


def _days_in_month(date: str) -> int:
    return calendar.monthrange(int(date[:4]), int(date[5:7]))[1]


def _ends_a_utc_month(date: str, clock: str, offset: str) -> bool:
    ahead = 0 if offset == "Z" else int(offset[0] + "1") * _minutes(offset[1:])
    days, minute = divmod(_minutes(clock) - ahead, _MINUTES_A_DAY)
    return minute == _MINUTES_A_DAY - 1 and int(date[8:]) + days in (0, _days_in_month(date))


def _minutes(clock: str) -> int:
    return int(clock[:2]) * 60 + int(clock[3:])
