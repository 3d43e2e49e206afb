"""Reads Kafka properties as kcat takes them: `key=value`, alone or one a line in a file."""

import logging
import re
from pathlib import Path

from sealstream.errors import FileError, SettingsError
from sealstream.files import read_text
from sealstream.kafka.security import PROPERTIES

_log = logging.getLogger(__name__)

_PAIR = re.compile(r"\s*([a-z][a-z0-9._]*)\s*=(.*)", re.DOTALL)
_ALIASES = {"metadata.broker.list": "bootstrap.servers", "sasl.mechanisms": "sasl.mechanism"}
_ABOUT_SECURITY = re.compile(r"^(enable\.)?(ssl|sasl|security|https)\.")


def parse_property(text: str, place: str) -> tuple[str, str]:
    match = _PAIR.fullmatch(text)
    if not match:
        raise SettingsError(f"{place}: expected key=value")  # the text may be a password
    return _ALIASES.get(match[1], match[1]), match[2].strip()


def read_properties(path: Path) -> dict[str, str]:
    """The file's properties, less those that only tune another client, so that one file can serve both."""
    try:
        lines = read_text(path).split("\n")
    except FileError as error:
        raise SettingsError(str(error)) from error
    properties = dict(
        parse_property(line, f"{path}:{number}")
        for number, line in enumerate(lines, 1)
        if line.strip() and not line.lstrip().startswith("#")
    )
    if not properties:
        _log.warning("%s holds no properties", path)
    known = {"bootstrap.servers", *PROPERTIES}
    if ignored := [name for name in properties if name not in known and not _ABOUT_SECURITY.match(name)]:
        _log.warning("%s: ignoring %s", path, ", ".join(ignored))
    return {name: value for name, value in properties.items() if name not in ignored}
