"""The `sealstream` command. A command parses its arguments, calls one library function and prints."""

from sealstream.cli.root import root


def main() -> None:
    root(prog_name="sealstream")
