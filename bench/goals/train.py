"""Rebuilds the models that title and classify intents: `python -m bench.goals.train FOLDER...`."""

import argparse
import hashlib
import statistics
from collections import Counter
from pathlib import Path

import numpy as np
from sklearn.linear_model import Ridge

from bench.goals.cases import Case, cases, word_f1
from bench.requests.fitting import FOLDS, Row, design_matrix, fit, folds_of, table_of
from sealstream.labels import linear
from sealstream.labels.intents.classes import VOTERS, blended, features
from sealstream.labels.intents.context import IntentContext, gather
from sealstream.labels.intents.title import choose_title, described

HEADING = "# Weights in hundredths, written by bench/goals/train.py from model-labelled goals in public logs.\n"
MIN_OWNERS = 3
TITLE_SMOOTHING = 50
JUDGED = Path(__file__).with_name("judged.txt")
MERITS = {"good": 1.0, "weak": 0.4, "bad": 0.0}
GUESS_WEIGHT = 0.3
TITLE_SCALE = 25  # so that whole hundredths are fine enough
STRENGTH = 0.15


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="each holds goals.jsonl, manifest.tsv and the logs")
    train(list(cases(parser.parse_args().folders, set_aside=False)))


def train(found: list[Case]) -> None:
    contexts = [gather(case.sealed.intent, case.sealed.log) for case in found]
    goals = Counter(case.owner for case in found)
    weights = [min(1.0, (40 / goals[case.owner]) ** 0.5) for case in found]  # so that no owner's habits rule
    _write("title", train_titles(found, contexts, weights))
    titles = [choose_title(context).title for context in contexts]
    for field, voter in VOTERS.items():
        votes = [list(voter(*each)) for each in zip(titles, contexts, strict=True)]
        rows = [
            Row(features(*seen), (), case.goal[field], case.owner, weight)
            for case, weight, *seen in zip(found, weights, titles, contexts, votes, strict=True)
        ]
        fitted = fit(rows, strength=STRENGTH, evening=0.3, min_families=MIN_OWNERS)
        guesses = map(blended, fitted.in_folds, votes)
        right = statistics.mean(max(each, key=each.get) == row.truth for each, row in zip(guesses, rows, strict=True))
        print(f"{field}: {right:.1%} of {len(rows):,} goals right in folds by owner")
        _write(field, fitted.table)


def train_titles(found: list[Case], contexts: list[IntentContext], weights: list[float]) -> str:
    """Learn each candidate's merit: its grade in `judged.txt`, or else a guess from its words and the summary's."""
    lines = (line.split() for line in JUDGED.read_text(encoding="utf-8").splitlines() if not line.startswith("#"))
    grade_of = {digest: grade for grade, *digests in lines for digest in digests}
    rows, merits, scores, grades, numbers = [], [], [], [], []
    for number, (case, context, weight) in enumerate(zip(found, contexts, weights, strict=True)):
        for candidate, groups in () if context.is_aside else described(context):
            title, summary = candidate.title, case.goal["summary"]
            grade = grade_of.get(hashlib.sha256(f"{summary}\n{title}".encode()).hexdigest()[:10])
            is_english = sum(letter.isalpha() and not letter.isascii() for letter in title) < 2  # as summaries are
            if grade or is_english:
                scores.append(word_f1(title, summary))
                guess = min(1.0, 1.8 * scores[-1]) if is_english else MERITS[grade]
                merits.append(0.75 * MERITS[grade] + 0.25 * guess if grade else guess)
                rows.append(Row(groups, (), "", case.owner, 1.0 if grade else GUESS_WEIGHT * weight))
                grades.append(grade)
                numbers.append(number)
    names, matrix = design_matrix(rows, MIN_OWNERS)
    merit, weight, folds = np.array(merits), np.array([row.weight for row in rows]), folds_of(rows)
    model, guesses = Ridge(TITLE_SMOOTHING), np.zeros(len(rows))
    for fold in range(FOLDS):
        seen = folds != fold
        guesses[~seen] = model.fit(matrix[seen], merit[seen], weight[seen]).predict(matrix[~seen])
    rising = np.argsort(guesses)  # so the last of each goal's is its best
    chosen = {numbers[at]: scores[at] for at in rising}
    graded = Counter({numbers[at]: grades[at] for at in rising if grades[at]}.values())
    print(f"title: word F1 {statistics.mean(chosen.values()):.3f} on {len(chosen):,} goals in folds by owner")
    print(f"title: the best of each goal's judged candidates, in the same folds: {dict(graded.most_common())}")
    model.fit(matrix, merit, weight)
    return table_of(names, ["merit"], TITLE_SCALE * np.append(model.coef_, model.intercept_)[:, None])


def _write(name: str, table: str) -> None:
    linear.path_of("intent", name).write_text(HEADING + table, encoding="utf-8")


if __name__ == "__main__":
    main()
