"""Reads the labelled requests: the model-written ones beside this file, and the public sets."""

import gzip
import json
import random
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import msgspec

from bench.requests.real import Prompt
from sealstream.labels.result import Request
from sealstream.text.files import read_toml

HERE = Path(__file__).parent
PUBLIC = HERE.parents[2] / "shared" / "requests"

_PLACE = re.compile(r" ?<(code|error|output|prose)> ?")
_CODES = {
    "scope": {"f": "specific_file", "c": "component", "m": "module", "s": "system", "x": "cross_cutting"},
    "complexity": {"t": "trivial", "s": "simple", "m": "moderate", "c": "complex", "a": "architectural"},
    "urgency": {"b": "blocking", "h": "high", "n": "normal", "l": "low", "k": "backlog"},
}


class Example(msgspec.Struct, frozen=True):
    request: Request
    classes: dict[str, str]  # by dimension
    source: str
    family: str = ""  # examples of one family, such as an owner's prompts, stay in one fold


def written(taxonomy: str, split: str) -> list[Example]:
    """The model-written examples of `train`, `test` or `blind`."""
    examples, source = [], "blind" if split == "blind" else "written"
    for heading, line in _lines(HERE / split / f"{taxonomy}.txt"):
        if taxonomy == "task":
            codes, text = line.split(" ", 1)
            sizes = {name: values[code] for (name, values), code in zip(_CODES.items(), codes, strict=True)}
            examples.append(Example(Request(text), {"action_type": heading[0], "domain": heading[1]} | sizes, source))
        else:
            request = Request(line.replace("\\n", "\n"), tuple(heading[1:]))
            examples.append(Example(request, {"label": heading[0]}, source))
    return examples


def questions(taxonomy: str, split: str) -> list[Example]:
    """The model-written first messages. One that has a place for pasted text is given twice, with different texts."""
    pasted, chance = list(_lines(HERE / "train" / "pasted.txt")), random.Random(0)

    def paste(place: re.Match[str]) -> str:
        texts = [line for heading, line in pasted if heading == [place[1]]]
        text = "\n\n".join(chance.sample(texts, chance.choice([1, 3, 12]) if place[1] == "code" else 1))
        return chance.choice(["\n```\n{}\n```\n", "\n\n{}\n\n", "\n{}\n"]).format(text)

    examples = []
    for (search, action), line in _lines(HERE / split / "questions.txt"):
        classes = _classes(taxonomy, search, action)
        if taxonomy == "routing" and ("<code>" in line or "<error>" in line or action in ("implement", "fix", "test")):
            classes = {"label": "CODING"}
        texts = dict.fromkeys(_PLACE.sub(paste, line).replace("\\n", "\n").strip() for _ in range(2))
        examples += [Example(Request(text), classes, "questions", line) for text in texts if classes]
    return examples


def real(taxonomy: str, prompts: list[Prompt]) -> list[Example]:
    labelled = ((each, _classes(taxonomy, each.search, each.action)) for each in prompts)
    return [
        Example(Request(each.text, history=each.earlier), classes, "real", each.owner)
        for each, classes in labelled
        if classes
    ]


def public(taxonomy: str, split: str, folder: Path = PUBLIC) -> list[Example]:
    """The rows that `mapping.toml` maps. A set with no splits of its own is only ever scored on."""
    examples = []
    for rule in read_toml(HERE / "mapping.toml").get(taxonomy, []):
        rows = [
            row
            for row in _rows(folder / f"{rule['set']}.jsonl.gz")
            if row["label"] in rule["labels"].split()
            and row.get("split", "test") == split
            and re.search(rule.get("only", ""), row["text"], re.IGNORECASE)
            and not re.search(rule.get("except", "$^"), row["text"], re.IGNORECASE)
        ]
        for _, group in groupby(sorted(rows, key=lambda row: row["label"]), key=lambda row: row["label"]):
            alike = list(group)
            step = max(1, len(alike) // rule.get("train", len(alike))) if split == "train" else 1
            examples += [Example(Request(row["text"]), {"label": rule["class"]}, rule["set"]) for row in alike[::step]]
    return examples


def _classes(taxonomy: str, search: str, action: str) -> dict[str, str]:
    return {"search": {"label": search}, "task": {} if action == "-" else {"action_type": action}}.get(taxonomy, {})


def _lines(path: Path) -> Iterator[tuple[list[str], str]]:
    """Each line with the words of the heading above it. A line that starts with "# " and has no "\\n" is a comment."""
    heading: list[str] = []
    for line in path.read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            heading = line.strip("[]").split()
        elif not line.startswith("# ") or (heading and "\\n" in line):
            yield heading, line


def _rows(path: Path) -> Iterator[dict[str, str]]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        yield from map(json.loads, lines)
