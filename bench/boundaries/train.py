"""Trains the local boundary model and writes it into the package: python -m bench.boundaries.train [FOLDER]"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np

from bench.boundaries import evidence
from bench.boundaries.corpus import DEFAULT_FOLDER, Run, read_runs
from sealstream.classifiers.cues import CUES, read_cues
from sealstream.classifiers.weights import SHIPPED, Regression, Weights, fingerprint
from sealstream.classifiers.wording import words

VIEW_OF_LEVEL = {
    "conversation": evidence.VIEWS["the whole log"],
    "turns": evidence.without_text,
    "edits": evidence.only_calls,
    "hints": evidence.only_hints,
    "gaps": evidence.only_gaps,
}
PULL = 30.0
COMMON_IN_OWNERS = 3
COMMON_IN_RUNS = 1 / 3


def train(runs: list[Run]) -> Weights:
    common = common_words(runs)
    known = [pair for run in runs for pair in zip(run.disputes, run.truths(), strict=True) if pair[1] is not None]
    levels = {}
    for level, view in VIEW_OF_LEVEL.items():
        read = [(*read_cues(view(dispute), common), truth) for dispute, truth in known]
        levels[level] = fit(*zip(*[(values, truth) for found, values, truth in read if found == level], strict=True))
    return Weights(
        1, levels, tuple(sorted(map(bytes.decode, common))), tuple(sorted(fingerprint(run.id) for run in runs))
    )


def common_words(runs: list[Run]) -> frozenset[bytes]:
    """Words of many runs and several owners, so that no project's or person's own word is shipped."""
    users = defaultdict(list)
    for run in runs:
        items = {item for dispute in run.disputes for item in dispute.log}
        texts = [item.entry.text for item in items if item.entry.role]
        for word in set(words(" ".join(texts + [atom.inserted for item in items for atom in item.atoms]))):
            users[word].append(run.repository.partition("/")[0])
    return frozenset(
        word
        for word, owners in users.items()
        if len(owners) >= COMMON_IN_RUNS * len(runs) and len(set(owners)) >= COMMON_IN_OWNERS and word.isascii()
    )


def fit(rows, truths) -> Regression:
    table = np.array([[row.get(cue, np.nan) for cue in CUES] for row in rows], dtype=float)
    varies = [len(set(column[~np.isnan(column)])) > 1 for column in table.T]
    cues, table = [cue for cue, kept in zip(CUES, varies, strict=True) if kept], table[:, varies]
    usual = np.nanmean(table, axis=0)
    scale = np.array([CUES[cue].sign for cue in cues]) / (np.nanstd(table, axis=0) + 0.1)
    inputs = np.column_stack([np.ones(len(table)), np.nan_to_num(table - usual) * scale])
    solution = _solve(inputs, np.array(truths, dtype=float))
    return Regression(
        round(float(solution[0]), 3),
        _threshold(_logistic(inputs @ solution)),
        dict(zip(cues, (solution[1:] * scale).round(3).tolist(), strict=True)),
        dict(zip(cues, usual.round(3).tolist(), strict=True)),
    )


def _solve(inputs, truths):
    count = inputs.shape[1] - 1
    penalty = np.zeros((count + 1, count + 1))
    penalty[1:, 1:] = PULL * (np.eye(count) - 1 / count)
    solution = np.zeros(count + 1)
    for _ in range(25):
        chances = _logistic(inputs @ solution)
        curvature = inputs.T @ (inputs * (chances * (1 - chances))[:, None]) + penalty
        solution -= np.linalg.solve(curvature, inputs.T @ (chances - truths) + penalty @ solution)
    return solution


def _threshold(chances) -> float:
    """For calibrated probabilities, F1 is highest at a threshold of half the best F1 that they promise."""
    found = np.sort(chances)[::-1].cumsum()
    return round(float(np.max(found / (np.arange(1, len(found) + 1) + found[-1]))), 2)


def _logistic(odds):
    return 1 / (1 + np.exp(-odds))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=DEFAULT_FOLDER)
    weights = train(read_runs(parser.parse_args().folder))
    SHIPPED.write_bytes(weights.as_json())
    print(f"wrote version {weights.version()}, from {len(weights.runs)} runs, to {SHIPPED}")
