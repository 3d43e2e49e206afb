"""Scores the labels on requests that no model was trained on: `python -m bench.requests.score [FOLDER...]`.

The folders hold the real logs. Only the prompts of the owners set aside are scored.
"""

import re
import statistics
import sys
import time
from collections import defaultdict
from pathlib import Path

from bench.requests.examples import PUBLIC, Example, public, questions, real, written
from bench.requests.real import real_prompts
from sealstream.labels.parsed_request import wording_of
from sealstream.labels.requests.engine import Labeller
from sealstream.labels.requests.settings import LabelSettings
from sealstream.labels.requests.taxonomy import BUILT_IN
from sealstream.labels.result import Label
from sealstream.text.words import split_words

EXECUTE = 0.85
BANDS = ((0.0, 0.5), (0.5, 0.7), (0.7, 0.85), (0.85, 0.95), (0.95, 1.01))
LONG_TEXT = "Please look at the failing test in src/app/main.py, since it has been broken for 3 days. " * 10_000

REAL_SETS = {
    "real": lambda prompt: True,
    "real, in Latin script": lambda prompt: not UNSPACED.search(prompt.text[:200]),
    "real, first of a run": lambda prompt: not prompt.earlier,
}
UNSPACED = re.compile("[\u3040-\ud7ff]")

Scored = list[tuple[Example, Label, Label]]  # with the local label, and the rules'


def main() -> None:
    local, rules = Labeller(), Labeller(LabelSettings(mode="rules"))
    if not PUBLIC.is_dir():
        print(f"The public sets are not scored: {PUBLIC} is absent.")
    prompts = real_prompts(map(Path, sys.argv[1:]), set_aside=True)
    confidences = []
    for taxonomy in BUILT_IN:
        trained, by_source = _examples(taxonomy, "train"), defaultdict(list)
        seen = set(map(_key, trained))
        for example in written(taxonomy, "blind") + _examples(taxonomy, "test"):
            if _key(example) not in seen:
                labels = _label(local, taxonomy, example), _label(rules, taxonomy, example)
                by_source[example.source].append((example, *labels))
        for source, is_wanted in REAL_SETS.items():
            for example in real(taxonomy, list(filter(is_wanted, prompts))):
                by_source[source].append((example, _label(local, taxonomy, example), _label(rules, taxonomy, example)))
        print(f"\n## {taxonomy}")
        for source, scored in by_source.items():
            for dimension in scored[0][0].classes:
                print_accuracy(source, dimension, scored)
        if taxonomy == "task":
            for source in "written", "blind":
                print_executable(source, by_source[source])
        else:
            confidences += by_source["written"]
        for labeller in rules, local:
            print_latency(labeller, taxonomy, [example for example, _, _ in by_source["written"]])
    print_calibration(confidences)


def print_accuracy(source: str, dimension: str, scored: Scored) -> None:
    by_class = defaultdict(list)
    for example, *labels in scored:
        truth = example.classes[dimension]
        by_class[truth].append([_value(label, dimension) == truth for label in labels])
    rows = [row for rows in by_class.values() for row in rows]
    majority = max(map(len, by_class.values())) / len(rows)
    print(f"{source}, {dimension}: {_shares(rows)}, majority {majority:.0%}")
    for name in sorted(by_class):
        print(f"    {name:<20}{_shares(by_class[name])}")


def print_executable(source: str, scored: Scored) -> None:
    sure = [(example, label) for example, label, _ in scored if label.confidence >= EXECUTE]
    print(f"{source}: {len(sure)} of {len(scored)} reach {EXECUTE}. Of those, right on:")
    for names in ("action_type",), ("action_type", "domain"), tuple(scored[0][0].classes):
        right = [all(_value(label, name) == example.classes[name] for name in names) for example, label in sure]
        print(f"    {', '.join(names)}: {statistics.mean(right):.0%}")


def print_calibration(scored: Scored) -> None:
    print("\n## Calibration of assistant, search and routing, on the written requests")
    for low, high in BANDS:
        if band := [(example, label) for example, label, _ in scored if low <= label.confidence < high]:
            said = statistics.mean(label.confidence for _, label in band)
            right = statistics.mean(label.label == example.classes["label"] for example, label in band)
            print(f"from {low:.2f}: {len(band):>4} requests, confidence {said:.0%}, right {right:.0%}")


def print_latency(labeller: Labeller, taxonomy: str, examples: list[Example]) -> None:
    def milliseconds(text: str) -> float:
        wording_of.cache_clear()
        started = time.thread_time()
        labeller.label(text, taxonomy)
        return 1000 * (time.thread_time() - started)

    times = [milliseconds(example.request.text) for example in examples]
    longest = statistics.median(milliseconds(LONG_TEXT) for _ in range(9))
    print(
        f"{labeller.settings.mode}: median {statistics.median(times):.2f} ms of CPU, "
        f"99th percentile {statistics.quantiles(times, n=100)[-1]:.2f}, {len(LONG_TEXT):,} characters {longest:.2f}"
    )


def _examples(taxonomy: str, split: str) -> list[Example]:
    first_messages = {example.family: example for example in questions(taxonomy, split)}  # each line counts once
    return [*written(taxonomy, split), *first_messages.values(), *(public(taxonomy, split) if PUBLIC.is_dir() else [])]


def _key(example: Example) -> tuple[str, ...]:
    return tuple(word for word in split_words(example.request.text) if word not in "?!.,")


def _label(labeller: Labeller, taxonomy: str, example: Example) -> Label:
    request = example.request
    return labeller.label(request.text, taxonomy, attachments=request.attachments, history=request.history)


def _value(label: Label, dimension: str) -> str:
    return label.dimensions[dimension].value if label.dimensions else label.label


def _shares(rows: list[list[bool]]) -> str:
    local, rules = map(statistics.mean, zip(*rows, strict=True))
    return f"{len(rows):>4} requests, local {local:.0%}, rules {rules:.0%}"


if __name__ == "__main__":
    main()
