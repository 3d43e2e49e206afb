"""Tries a fine-tuned encoder against the local model: python -m bench.boundaries.encoder FOLDER...

It needs torch and transformers. Both models learn from the same folds by owner, and answer the same disputes.
"""

import argparse
import random
import time
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, LeaveOneGroupOut
from transformers import AutoModelForSequenceClassification, AutoTokenizer, get_linear_schedule_with_warmup

from bench.boundaries.corpus import Run, add_folders_argument, read_runs
from bench.boundaries.fit import best_threshold
from bench.boundaries.score import LEFT_OUT, SET_ASIDE
from bench.boundaries.train import train
from sealstream.boundaries.local import LocalClassifier
from sealstream.boundaries.scene import Scene, Stretch
from sealstream.fold.dispute import Dispute
from sealstream.text.paths import file_name

_FOLDS, _EPOCHS, _BATCH, _TOKENS, _LEARNING_RATE = 3, 2, 16, 128, 1e-4
_FROZEN_LAYERS = 3  # of six, which saves a third of the time
_RELEVANCE_TO_ODDS = -0.25  # a reranker starts far too sure, and a high score means the same goal
_RESAMPLES = 2000


class Answer(NamedTuple):
    """`local` and `encoder` are each model's log-odds of a split."""

    owner: str
    run: int
    is_boundary: bool
    local: float
    encoder: float


def texts_of(dispute: Dispute) -> tuple[str, str]:
    """The work after the gap, as the query, and the work before it."""
    scene = Scene(dispute)
    remarks = scene.opening.remarks
    after = [
        _told("user", scene.gap.prompts[-1:] or ["silent"], 170),
        _told("agent", remarks[:1] if scene.gap.prompts else remarks[-1:], 90),
        _told("files", _names(scene.after)[:2], 35),
        _told("result", scene.after.commits[:1] or scene.ahead.remarks[-1:], 80),
    ]
    before = [
        _told("commit", scene.gap.commits[:1], 60),
        _told("agent", (scene.before.remarks + (scene.closing.remarks if scene.gap.prompts else []))[-1:], 100),
        _told("files", _names(scene.before)[-2:], 35),
        _told("user", scene.earlier_prompts[-1:], 80),
    ]
    return "".join(after), "".join(before)


def _told(name: str, texts: list[str], characters: int) -> str:
    return f"{name}: {' '.join(texts)[:characters]} " if texts else ""


def _names(work: Stretch) -> list[str]:
    return list(dict.fromkeys(map(file_name, work.paths)))


class Encoder:
    def __init__(self, name: str) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(name)
        self._model = AutoModelForSequenceClassification.from_pretrained(
            name, num_labels=1, attention_probs_dropout_prob=0, hidden_dropout_prob=0, attn_implementation="eager"
        )
        self._model.base_model.embeddings.requires_grad_(False)
        self._model.base_model.encoder.layer[:_FROZEN_LAYERS].requires_grad_(False)

    def learn(self, examples: list[tuple[Dispute, bool]]) -> None:
        pairs = sorted([(texts_of(each), truth) for each, truth in examples], key=lambda pair: len("".join(pair[0])))
        batches = [pairs[at : at + _BATCH] for at in range(0, len(pairs), _BATCH)]
        optimiser, steps = (
            torch.optim.AdamW(self._model.parameters(), _LEARNING_RATE, fused=True),
            len(batches) * _EPOCHS,
        )
        schedule = get_linear_schedule_with_warmup(optimiser, steps // 10, steps)
        for epoch in range(_EPOCHS):
            for batch in random.Random(epoch).sample(batches, len(batches)):
                texts, truths = zip(*batch, strict=True)
                torch.binary_cross_entropy_with_logits(
                    self._odds(texts), torch.tensor(truths).float()
                ).mean().backward()
                torch.nn.utils.clip_grad_norm_(self._model.parameters(), 1)
                optimiser.step()
                schedule.step()
                optimiser.zero_grad()

    @torch.no_grad()
    def log_odds(self, dispute: Dispute) -> float:
        return self._odds([texts_of(dispute)]).item()

    def _odds(self, texts: list[tuple[str, str]]) -> torch.Tensor:
        # Few distinct lengths let the processor's kernels be used again.
        tokens = self._tokenizer(
            list(texts), truncation=True, max_length=_TOKENS, padding=True, pad_to_multiple_of=16, return_tensors="pt"
        )
        with torch.autocast("cpu", torch.bfloat16):
            return self._model(**tokens).logits[:, 0].float() * _RELEVANCE_TO_ODDS


def answers(runs: list[Run], name: str) -> list[Answer]:
    found = []
    for seen, held in GroupKFold(_FOLDS).split(runs, groups=[run.owner for run in runs]):
        local = LocalClassifier(train([runs[at] for at in seen], ("look-ahead", "conversation")))
        encoder = Encoder(name)
        encoder.learn([example for at in seen for example in runs[at].examples])
        found += [
            Answer(runs[at].owner, at, truth, logit(local.classify(each).probability), encoder.log_odds(each))
            for at in held
            for each, truth in runs[at].examples
        ]
        print(f"{len(found)} disputes answered, after {time.process_time():.0f} s of CPU", flush=True)
    return found


def splits_by(odds: np.ndarray, truths: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """The weights that mix the columns, and the threshold, come from the other owners' answers."""
    splits = np.zeros(len(truths), dtype=bool)
    for seen, held in LeaveOneGroupOut().split(odds, groups=owners):
        chances = LogisticRegression().fit(odds[seen], truths[seen]).predict_proba(odds)[:, 1]
        splits[held] = chances[held] >= best_threshold(chances[seen], truths[seen])
    return splits


def print_gains(found: list[Answer]) -> None:
    """F1 over the disputes. Every model is scored on the same resamples of runs."""
    owners, runs, truths, local, encoder = map(np.array, zip(*found, strict=True))
    run_of = np.unique(runs, return_inverse=True)[1]
    count = run_of.max() + 1
    draws = np.vstack([np.ones(count), np.random.default_rng(0).multinomial(count, [1 / count] * count, _RESAMPLES)])
    scores = {}
    for name, columns in {"local": [local], "encoder": [encoder], "both": [local, encoder]}.items():
        splits = splits_by(np.column_stack(columns), truths, owners)
        right, cuts, true = (draws @ np.bincount(run_of, each) for each in (splits & truths, splits, truths))
        scores[name] = 2 * right / (cuts + true)
        gains = scores[name] - scores["local"]
        low, high = np.percentile(gains[1:], [2.5, 97.5])
        print(f"{name}: F1 {scores[name][0]:.3f}, a gain of {gains[0]:+.3f} ({low:+.3f} to {high:+.3f})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_folders_argument(parser)
    parser.add_argument("--model", default="cross-encoder/ms-marco-MiniLM-L6-v2", help="default: %(default)s")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    chosen = [run for run in read_runs(arguments.folders) if run.owner not in SET_ASIDE | LEFT_OUT]
    print_gains(answers(chosen, arguments.model))
