"""A logistic regression for little data.

Each cue is scaled, and turned so that more of it points to a split. The penalty then pulls the weights towards one
another, not towards zero: two hundred boundaries show how much the cues matter together, but hardly which matters most.
"""

import numpy as np

from sealstream.classifiers.cues import CUES
from sealstream.classifiers.weights import Regression

PULLS = (3, 10, 30, 100)
_SPREAD_FLOOR = 0.1  # keeps a rare cue from being scaled up without bound
_NEWTON_STEPS = 12


def fit(rows: list[dict[str, float]], truths: list[bool], folds: list[str]) -> Regression:
    """The strength of the pull is the one that best predicts each of these folds from the others."""
    cues = [cue for cue in CUES if len({row[cue] for row in rows if cue in row}) > 1]
    table, targets = np.array([[row.get(cue, np.nan) for cue in cues] for row in rows]), np.array(truths, dtype=float)
    usual = np.nanmean(table, axis=0)
    scale = np.array([CUES[cue].sign for cue in cues]) / (np.nanstd(table, axis=0) + _SPREAD_FLOOR)
    inputs = np.column_stack([np.ones(len(table)), np.nan_to_num(table - usual) * scale])
    pull = min(PULLS, key=lambda pull: round(_held_out_loss(inputs, targets, np.array(folds), pull), 6))
    solution = _solve(inputs, targets, pull)
    return Regression(
        round(float(solution[0]), 3),
        best_threshold(_logistic(inputs @ solution)),
        dict(zip(cues, (solution[1:] * scale).round(3).tolist(), strict=True)),
        dict(zip(cues, usual.round(3).tolist(), strict=True)),
    )


def _held_out_loss(inputs: np.ndarray, targets: np.ndarray, folds: np.ndarray, pull: float) -> float:
    odds = np.zeros(len(targets))
    for held in (folds == fold for fold in np.unique(folds)):
        odds[held] = inputs[held] @ _solve(inputs[~held], targets[~held], pull)
    return float(np.sum(np.logaddexp(0, odds) - targets * odds))


def _solve(inputs: np.ndarray, targets: np.ndarray, pull: float) -> np.ndarray:
    """Newton's method, as no library's regression takes this penalty. The first column is the bias, which is free."""
    count = inputs.shape[1] - 1
    penalty = np.pad(pull * (np.eye(count) - 1 / count), (1, 0))
    solution = np.zeros(count + 1)
    for _ in range(_NEWTON_STEPS):
        chances = _logistic(inputs @ solution)
        curvature = inputs.T @ (inputs * (chances * (1 - chances))[:, None]) + penalty
        solution -= np.linalg.solve(curvature, inputs.T @ (chances - targets) + penalty @ solution)
    return solution


def best_threshold(chances: np.ndarray) -> float:
    """For calibrated probabilities, F1 is highest at a threshold of half the best F1 that they promise."""
    found = np.sort(chances)[::-1].cumsum()
    return round(float(np.max(found / (np.arange(1, len(found) + 1) + found[-1]))), 2)


def _logistic(odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-odds))
