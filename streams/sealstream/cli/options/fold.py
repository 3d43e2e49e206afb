"""The settings of the fold. Both bundles pass `fold: FoldSettings`."""

import click

from sealstream.classifiers.choice import DEFAULT_BUDGET
from sealstream.cli.settings import Duration, bundle, setting
from sealstream.model.journal import FoldSettings

_max_gap = setting(
    "--max-gap",
    type=click.IntRange(min=0),
    default=FoldSettings().max_gap,
    help="Edits at most this many events apart always merge.",
)
_budget = setting(
    "--budget",
    type=click.IntRange(min=0),
    default=DEFAULT_BUDGET,
    help="How many wider gaps of a run the classifier is asked about.",
)


def _rule(max_gap: int, budget: int) -> FoldSettings:
    return FoldSettings(max_gap, budget)


def _fold(max_gap: int, budget: int, grace: float, idle: float) -> FoldSettings:
    return FoldSettings(max_gap, budget, round(grace * 1000), round(idle * 1000))


rule_options = bundle("fold", _rule, _max_gap, _budget)
fold_options = bundle(
    "fold",
    _fold,
    _max_gap,
    _budget,
    setting("--grace", type=Duration(), default="60s", help="How long an entry waits for what is missing before it."),
    setting("--idle", type=Duration(), default="30m", help="How long a run may go without a record before it seals."),
)
