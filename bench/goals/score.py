"""Scores intents' titles and classes on the owners set aside: `python -m bench.goals.score FOLDER...`.

Each goal's edits are sealed as one intent, so boundaries play no part. `--sample` prints titles and diffs to be read.
"""

import argparse
import itertools
import random
import statistics
import time
from collections import Counter
from pathlib import Path

from bench.goals.cases import Case, cases, word_f1
from sealstream.labels.intents.classes import CLASSES
from sealstream.labels.intents.context import Edit, gather, said
from sealstream.labels.intents.label import label_intent
from sealstream.labels.intents.subjects import plain
from sealstream.labels.records import IntentLabel
from sealstream.text.paths import file_name

FILES_SHOWN = 8
EDITS_SHOWN = 7
PROMPTS_SHOWN = 4
LINES_SHOWN = 42
WIDTH = 140


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="each holds goals.jsonl, manifest.tsv and the logs")
    parser.add_argument("--sample", type=int, metavar="COUNT", help="print this many intents, and no scores")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--after", type=int, metavar="SEED", help="draw last what that seed's sample held")
    arguments = parser.parse_args()
    found = list(cases(arguments.folders, set_aside=True))
    if arguments.sample:
        places, count = range(len(found)), arguments.sample
        read = [] if arguments.after is None else random.Random(arguments.after).sample(places, count)
        order = sorted(random.Random(arguments.seed).sample(places, len(found)), key=read.__contains__)
        for number, place in enumerate(order[:count], 1):
            print_intent(f"{number}{' (a repeat)' * (place in read)}", found[place])
    else:
        print_scores(found)


def label_of(case: Case) -> IntentLabel:
    return label_intent(case.sealed.intent, case.sealed.log)


def print_scores(found: list[Case]) -> None:
    scored = [(case.goal, label_of(case)) for case in found]
    print(f"{len(found)} goals of {len({case.owner for case in found})} owners")
    for field in CLASSES:
        right = statistics.mean(getattr(label, field) == goal[field] for goal, label in scored)
        commonest, count = Counter(goal[field] for goal, _ in scored).most_common(1)[0]
        print(f"{field}: {right:.0%} right; always {commonest}: {count / len(scored):.0%}")
    ours = statistics.mean(word_f1(label.title, goal["summary"]) for goal, label in scored)
    baseline = statistics.mean(
        word_f1(label.request.strip().partition("\n")[0], goal["summary"]) for goal, label in scored
    )
    print(f"Title's word F1: {ours:.2f}; the first line of the prompt: {baseline:.2f}")
    print("Titles from:", dict(Counter(label.title_source for _, label in scored).most_common()))
    print(f"Mean confidence: {statistics.mean(label.confidence for _, label in scored):.2f}")
    started = time.process_time()
    for case in found:
        label_of(case)
    print(f"CPU an intent, with the models loaded: {1000 * (time.process_time() - started) / len(found):.2f} ms")


def print_intent(number: str, case: Case) -> None:
    """The edits shown are spread evenly over the intent, whichever of them the title was made from."""
    intent, context = case.sealed.intent, gather(case.sealed.intent, case.sealed.log)
    edits = [
        Edit.of(path, atom)
        for item in context.during
        for path, atom in zip(itertools.cycle(item.entry.paths or ("",)), item.atoms)
    ]
    print(f"\n## {number}. TITLE: {label_of(case).title}")
    prompts = dict.fromkeys([context.request, *context.requests[:1], *said("user", context.during)])
    for prompt in itertools.islice(filter(None, prompts), PROMPTS_SHOWN):
        print(f"PROMPT: {plain(prompt)[: 2 * WIDTH]}")
    files = Counter(file_name(edit.path) for edit in edits)
    named = ", ".join(f"{name} ({count})" for name, count in files.most_common(FILES_SHOWN))
    print(f"{len(intent.atoms)} edits to {len(intent.paths)} files: {named}")
    count = min(len(edits), EDITS_SHOWN)
    for edit in (edits[at * len(edits) // count] for at in range(count)):
        room = LINES_SHOWN // count - 1
        removed = _lines("-", edit.removed)[: room // 3 if edit.added else room]
        print(f"@@ {edit.path[-WIDTH:]}", *removed, *_lines("+", edit.added)[: room - len(removed)], sep="\n")


def _lines(mark: str, text: str) -> list[str]:
    return [f"{mark} {line[:WIDTH]}" for line in map(plain, text.splitlines()) if line]


if __name__ == "__main__":
    main()
