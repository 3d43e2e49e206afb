"""The importers, and the choice between them by a file's content."""

from typing import Any

from sealstream.transcripts.events import Importer

IMPORTERS: tuple[type[Importer], ...] = ()


def importer_for(value: dict[str, Any]) -> Importer | None:
    """A new importer for the format that this object proves, if it proves one."""
    return next((importer() for importer in IMPORTERS if importer.recognises(value)), None)
