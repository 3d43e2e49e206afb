"""Fails unless `sealstream` knows every command and flag in these rendered Kubernetes or Compose files."""

import sys
from collections.abc import Iterator
from pathlib import Path

import click
import yaml

from sealstream.cli.root import root


def command_lines(document: dict) -> Iterator[list[str]]:
    yield from (service["command"] for service in document.get("services", {}).values() if "build" in service)
    if document.get("kind") in ("Deployment", "Job"):
        yield from (container["args"] for container in document["spec"]["template"]["spec"]["containers"])


def parse(words: list[str]) -> None:
    """Only the parser runs: the files that the flags name exist in the container, not here."""
    command = root
    while isinstance(command, click.Group):
        command, words = command.get_command(click.Context(command), words[0]), words[1:]
    _, extra, _ = command.make_parser(click.Context(command)).parse_args(words)
    if extra:
        sys.exit(f"unexpected arguments: {extra}")


for name in sys.argv[1:]:
    lines = [line for document in yaml.safe_load_all(Path(name).read_text()) for line in command_lines(document)]
    if not lines:
        sys.exit(f"{name} runs no command")
    for line in lines:
        parse(line)
