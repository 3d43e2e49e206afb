"""Scores the local model on owners that it did not learn from: python -m bench.boundaries.score FOLDER...

Each fold's weights and thresholds come from the other folds, and its runs are then grouped by the real fold.
"""

import argparse
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import datetime
from itertools import pairwise

from sklearn.model_selection import GroupKFold

from bench.boundaries.corpus import NO_LIMIT, Run, add_folders_argument, read_runs
from bench.boundaries.train import VIEWS_OF_LEVEL, train
from sealstream.boundaries.choice import DEFAULT_BUDGET
from sealstream.boundaries.llm import is_sure
from sealstream.boundaries.local import LocalClassifier
from sealstream.boundaries.scene import Scene
from sealstream.evaluation.scores import Agreement, Scores
from sealstream.fold.dispute import Classifier, Dispute, LogItem
from sealstream.model.intent import Choice, Verdict
from sealstream.model.journal import FOLD_RULES, FoldSettings
from tests.support.evidence import VIEWS

FOLDS = 5
# No choice was made on these owners: the first 8 of ../shared/runs by the SHA-256 of their names.
SET_ASIDE = {
    *("diogenesoftoronto", "zchee", "nakamura-shuta", "nylanalyn"),
    *("jandedobbeleer", "1natsu-vacation", "lightfastai", "raman325"),
}
LEFT_OUT = {"jeevanpillay"}  # the same person as one of them

Judged = list[tuple[Run, Classifier]]  # each run, with a classifier that has not seen its owner


class Answering:
    def __init__(self, classify: Callable[[Dispute], Verdict | Choice]) -> None:
        self.classify = classify


def held_out(runs: list[Run], levels: Iterable[str] = VIEWS_OF_LEVEL, every: int = 1) -> Judged:
    """With `every`, each model learns from only one in so many of the runs that it may see."""
    judged = []
    for seen, held in GroupKFold(FOLDS).split(runs, groups=[run.owner for run in runs]):
        model = LocalClassifier(train([runs[at] for at in seen[::every]], levels))
        judged += [(runs[at], model) for at in held]
    return judged


def spoke_and_moved(dispute: Dispute) -> Choice:
    """The simple rule to beat: a person spoke, and the next edit is to another file."""
    scene = Scene(dispute)
    has_moved = set(scene.next_edit.paths).isdisjoint(scene.past.part(-1).paths)
    return "split" if scene.gap.prompts and has_moved else "merge"


def agreements(judged: Judged, budget: int = DEFAULT_BUDGET, rules: int = FOLD_RULES) -> list[list[Agreement]]:
    settings = FoldSettings(budget=budget, rules=rules)
    return [run.labelled.agreements(run.labelled.intents(settings, model)) for run, model in judged]


def print_row(name: str, found: Iterable[list[Agreement]]) -> None:
    if pooled := [each for own in found for each in own]:
        each = Scores.of(pooled)
        print(f"| {name} | {each.runs} | {each.goals} | {each.intents} | {each.boundary_f1} | {each.b_cubed} |")


def print_quality(judged: Judged) -> None:
    print("| Who answers, on which runs | Runs | Goals | Intents | Boundary F1 | B-cubed F |")
    runs = [run for run, _ in judged]
    parts = {str(folder): [run.folder == folder for run in runs] for folder in sorted({run.folder for run in runs})}
    parts |= {"all": [True] * len(runs), "Chinese, Japanese or Korean": [run.is_cjk for run in runs]}
    for name, found in {
        "local": agreements(judged),
        "local, the first rules": agreements(judged, rules=1),
        "the simple rule": agreements([(run, Answering(spoke_and_moved)) for run in runs], rules=1),
    }.items():
        for part, chosen in parts.items():
            print_row(f"{name}, {part}", (own for own, is_chosen in zip(found, chosen, strict=True) if is_chosen))


def print_limits(judged: Judged) -> None:
    """What a smaller budget, the first rules or a producer that sends less would cost."""
    for rules in (1, FOLD_RULES):
        for budget in (1, 8, DEFAULT_BUDGET, NO_LIMIT):
            print_row(f"rules {rules}, budget {budget}", agreements(judged, budget, rules))
    print_row("always split", agreements([(run, Answering(lambda _: "split")) for run, _ in judged], rules=1))
    for name, view in VIEWS.items():
        blinkered = [(run, Answering(lambda each, m=model, v=view: m.classify(v(each)))) for run, model in judged]
        print_row(name, agreements(blinkered))


def print_verdicts(judged: Judged) -> None:
    answers = [(each, model.classify(each), truth) for run, model in judged for each, truth in run.examples]
    by_prompt = defaultdict(list)
    for each, verdict, truth in answers:
        by_prompt["a prompt" if Scene(each).gap.prompts else "no prompt"].append((verdict.verdict == "split", truth))
    for name, pairs in sorted(by_prompt.items()):
        right, (found, true) = sum(map(all, pairs)), map(sum, zip(*pairs, strict=True))
        print(f"{name}: {true} boundaries, {found} splits, {right} right, F1 {2 * right / (found + true):.3f}")
    for least in (0.8, 0.9, 0.95):
        right = [(verdict.verdict == "split") == truth for _, verdict, truth in answers if is_sure(verdict, least)]
        print(
            f"--local-when-sure {least}: {len(right) / len(answers):.0%} answered, {statistics.mean(right):.0%} right"
        )
    waits = [wait for each, verdict, _ in answers if verdict.verdict == "split" and (wait := seconds_to_seal(each))]
    for name, seconds in zip(("without look-ahead", "with it", "added"), zip(*waits, strict=True), strict=True):
        deciles = statistics.quantiles(seconds, n=10)
        print(f"last edit to seal, {name}: median {deciles[4]:.0f} s, 90th percentile {deciles[8]:.0f} s")


def seconds_to_seal(dispute: Dispute) -> tuple[float, float, float] | None:
    """How long a split intent waits after its last edit: without look-ahead, with it, and the difference."""
    since = [item for item in dispute.log if item.entry.index >= dispute.previous.transcript_event_index]
    if not all(item.entry.timestamp for item in (*since, *dispute.ahead)):
        return None
    without, with_it = _waited(since), _waited([*since, *dispute.ahead])
    return without, with_it, with_it - without


def _waited(items: list[LogItem]) -> float:
    """A run that stays quiet for the idle time ends, which seals its intents."""
    idle, waited = FoldSettings().idle_ms / 1000, 0.0
    for earlier, later in pairwise(sorted(datetime.fromisoformat(item.entry.timestamp) for item in items)):
        if (quiet := (later - earlier).total_seconds()) >= idle:
            return waited + idle
        waited += quiet
    return waited


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_folders_argument(parser)
    parser.add_argument("--limits", action="store_true", help="also score budgets and views, on the first folder")
    parser.add_argument("--curve", action="store_true", help="also learn from a half and a quarter of the runs")
    parser.add_argument("--set-aside", action="store_true", help="also score the owners set aside")
    arguments = parser.parse_args()
    every_run = read_runs(arguments.folders)
    runs = [run for run in every_run if run.owner not in SET_ASIDE | LEFT_OUT]
    with_messages = ("look-ahead", "conversation", "calls")
    judged = held_out(runs, VIEWS_OF_LEVEL if arguments.limits else with_messages)
    print_verdicts(judged)
    print_quality(judged)
    if arguments.set_aside:
        print("\nThe owners set aside:")
        model = LocalClassifier(train(runs, with_messages))
        print_quality([(run, model) for run in every_run if run.owner in SET_ASIDE])
    if arguments.limits:
        print(f"\nOn {arguments.folders[0]}:")
        print_limits([(run, model) for run, model in judged if run.folder == arguments.folders[0]])
    for every in (2, 4) if arguments.curve else ():
        print_row(f"learning from 1 run in {every}", agreements(held_out(runs, with_messages, every)))


if __name__ == "__main__":
    main()
