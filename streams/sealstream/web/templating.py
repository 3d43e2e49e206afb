"""The templates and their filters. Every value is escaped, and characters that could disguise a text are shown."""

import re
from datetime import UTC, datetime
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from sealstream.labels.intent_classes import CLASSES
from sealstream.labels.records import seconds_of, time_of
from sealstream.model.ids import RunId

# Control characters other than tabs and line ends, the marks that reorder text, and surrogates.
_DISGUISES = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def run_query(run: RunId) -> str:
    return urlencode({"transcript": run.transcript_ref, "id": run.agent_run_id})


def _undisguised(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return _DISGUISES.sub(lambda match: f"<U+{ord(match[0]):04X}>", value)
    return value


def _moment(time: str | datetime | int | None) -> datetime | None:
    """From a record's text, or from Kafka's milliseconds."""
    moment = time_of(time / 1000 if isinstance(time, int) else seconds_of(time))
    return moment and moment.astimezone(UTC)


def _count(number: int, noun: str = "", plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 or not noun else plural or noun + 's'}".strip()


def _hue(action_type: str | None) -> str:
    """Any writer can put any class on the topic, so only the known ones name a style."""
    return f"hue-{CLASSES['action_type'].index(action_type)}" if action_type in CLASSES["action_type"] else "hue-none"


TEMPLATES = Environment(
    loader=PackageLoader("sealstream.web"),
    autoescape=True,
    finalize=_undisguised,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {
    "count": _count,
    "hue": _hue,
    "moment": _moment,
    "percent": lambda share: f"{share:.0%}",
    "share": lambda part, whole: f"{100 * part / (whole or 1):.2f}%",
    "run_query": run_query,
    "words": lambda name: name.replace("_", " "),
}
TEMPLATES.globals["CLASSES"] = CLASSES
