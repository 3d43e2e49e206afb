"""The importers, and the choice between them by a file's content."""

from typing import Any

from sealstream.transcripts.events import Importer
from sealstream.transcripts.importers.atif import Atif
from sealstream.transcripts.importers.claude_code import ClaudeCode
from sealstream.transcripts.importers.codex import Codex
from sealstream.transcripts.importers.gemini_cli import GeminiCli
from sealstream.transcripts.importers.mini_swe_agent import MiniSweAgent
from sealstream.transcripts.importers.open_telemetry import OpenTelemetry
from sealstream.transcripts.importers.openhands import OpenHands
from sealstream.transcripts.importers.swe_agent import SweAgent

IMPORTERS: tuple[type[Importer], ...] = (
    ClaudeCode,
    Codex,
    GeminiCli,
    SweAgent,
    MiniSweAgent,
    OpenHands,
    Atif,
    OpenTelemetry,
)


def importer_for(value: dict[str, Any]) -> Importer | None:
    """A new importer for the format that this object proves, if it proves one."""
    return next((importer() for importer in IMPORTERS if importer.recognises(value)), None)
