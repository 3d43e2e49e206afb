"""The bundled sample: a model-written Claude Code log of one run with four goals, in a made-up webhook service."""

from pathlib import Path

SAMPLE = Path(__file__).with_name("sample.jsonl")
