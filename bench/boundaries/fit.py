"""Fits one level's model: the mean, in log-odds, of a logistic regression and of boosted trees with random splits."""

from typing import NamedTuple

import lightgbm
import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold

from sealstream.boundaries.cues import Evidence
from sealstream.boundaries.local import ABSENT, Fork, Model

_SPREAD_FLOOR = 0.15  # keeps a rare cue from being scaled up without bound
_PHRASE_SCALE = 2.5  # about what scaling would give a phrase in one text of ten
_INNER_FOLDS = 3
_THRESHOLDS = np.arange(10, 71) / 100
_SMOOTHING = 21  # neighbouring thresholds whose F1 is averaged, as the best single one is mostly luck
_BOOSTING = {
    "objective": "binary",
    "extra_trees": True,
    "num_iterations": 60,
    "learning_rate": 0.12,
    "num_leaves": 16,
    "feature_fraction": 0.35,
    "bagging_fraction": 0.7,
    "bagging_freq": 1,
    "min_data_in_leaf": 10,
    "lambda_l2": 5,
    "max_bin": 31,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "verbose": -1,
}


class Example(NamedTuple):
    evidence: Evidence
    is_boundary: bool
    owner: str
    weight: float


def fit(examples: list[Example]) -> Model:
    rows, truths, owners, weights = zip(*examples, strict=True)
    truths, weights = np.array(truths), np.array(weights) / np.mean(weights)
    cues, phrases = (
        sorted(set().union(*(row.cues for row in rows))),
        sorted(set().union(*(row.phrases for row in rows))),
    )
    table = np.array([[row.cues.get(cue, np.nan) for cue in cues] for row in rows], dtype=float)
    present = np.array([[phrase in row.phrases for phrase in phrases] for row in rows], dtype=bool)

    usual = np.nanmean(table, axis=0)
    scale = np.concatenate([1 / (np.nanstd(table, axis=0) + _SPREAD_FLOOR), np.full(len(phrases), _PHRASE_SCALE)])
    for_regression = np.hstack([np.nan_to_num(table - usual), present]) * scale
    for_trees = np.hstack([np.nan_to_num(table, nan=ABSENT), np.where(present, 1, ABSENT)])

    def learn(chosen: np.ndarray) -> tuple[LogisticRegression, lightgbm.Booster]:
        regression = LogisticRegression(C=0.012, max_iter=300)
        data = lightgbm.Dataset(for_trees[chosen], truths[chosen], weight=weights[chosen])
        return regression.fit(for_regression[chosen], truths[chosen], weights[chosen]), lightgbm.train(_BOOSTING, data)

    held_out = np.zeros(len(rows))
    for seen, held in GroupKFold(_INNER_FOLDS).split(table, groups=owners):
        regression, trees = learn(seen)
        odds = regression.decision_function(for_regression[held]) + trees.predict(for_trees[held], raw_score=True)
        held_out[held] = expit(odds / 2)

    regression, trees = learn(np.arange(len(rows)))
    slopes = (regression.coef_[0] * scale / 2).round(4).tolist()
    return Model(
        bias=round(float(regression.intercept_[0]) / 2, 4),
        threshold=best_threshold(held_out, truths),
        cues=dict(zip(cues, zip(slopes[: len(cues)], usual.round(4).tolist(), strict=True), strict=True)),
        phrases=dict(zip(phrases, slopes[len(cues) :], strict=True)),
        inputs=(*cues, *phrases),
        trees=tuple(_halved(tree["tree_structure"]) for tree in trees.dump_model()["tree_info"]),
    )


def best_threshold(chances: np.ndarray, truths: np.ndarray) -> float:
    splits = chances >= _THRESHOLDS[:, None]
    scores = 2 * (splits & truths).sum(axis=1) / (splits.sum(axis=1) + truths.sum())
    return float(_THRESHOLDS[np.convolve(scores, np.ones(_SMOOTHING), "same").argmax()])


def _halved(node: dict) -> Fork | float:
    if "leaf_value" in node:
        return round(node["leaf_value"] / 2, 4)
    low, high = _halved(node["left_child"]), _halved(node["right_child"])
    return Fork(node["split_feature"], round(node["threshold"], 5), low, high)
