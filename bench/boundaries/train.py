"""Trains the local boundary model and writes it into the package: python -m bench.boundaries.train FOLDER..."""

import argparse
import math
from collections.abc import Iterable
from itertools import cycle

from bench.boundaries.corpus import Run, add_folders_argument, read_runs
from bench.boundaries.fit import Example, fit
from sealstream.boundaries.cues import read_evidence
from sealstream.boundaries.local import SHIPPED, Weights, fingerprint
from tests.support import evidence

# A level's disputes take these views in turn, so that its model also serves producers that send less.
VIEWS_OF_LEVEL = {
    "look-ahead": [evidence.whole] * 7 + [evidence.without_details],
    "conversation": [evidence.without_look_ahead, evidence.as_in_release_1],
    "turns": [evidence.without_text, evidence.without_text, evidence.without_any],
    "calls": [
        evidence.only_calls,
        evidence.only_edits,
        lambda each: evidence.as_in_release_1(evidence.only_calls(each)),
    ],
    "observations": [evidence.only_hints, evidence.only_gaps],
}

_ORDINARY_DISPUTES = 10  # in a longer run each dispute counts for less, as they are much alike


def train(runs: list[Run], levels: Iterable[str] = VIEWS_OF_LEVEL) -> Weights:
    models = {level: fit(_examples(runs, level)) for level in levels}
    learned_from = sorted({fingerprint(each) for run in runs for each in run.labelled.goal_of_atom})
    return Weights(3, models, tuple(learned_from))


def _examples(runs: list[Run], level: str) -> list[Example]:
    views, examples = cycle(VIEWS_OF_LEVEL[level]), []
    for run in runs:
        weight = 1 / math.sqrt(1 + len(run.examples) / _ORDINARY_DISPUTES)
        for dispute, is_boundary in run.examples:
            if (found := read_evidence(next(views)(dispute))).level == level:
                examples.append(Example(found, is_boundary, run.owner, weight))
    return examples


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_folders_argument(parser)
    weights = train(read_runs(parser.parse_args().folders))
    SHIPPED.write_bytes(weights.as_json())
    print(f"wrote version {weights.version()}, from {len(weights.runs)} runs, to {SHIPPED}")
