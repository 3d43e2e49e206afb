import json

import pytest
from msgspec.structs import replace

from bench.boundaries.corpus import read_runs
from sealstream.boundaries.local import LocalClassifier
from tests.support.claude_log import edited, user
from tests.support.disputes import GOALS, LINES, commands

pytest.importorskip("lightgbm", reason="training needs the train extra")

from bench.boundaries.train import train


def run_of(folder, lines, goals):
    (folder / "run.jsonl").write_text("\n".join(map(json.dumps, lines)))
    (folder / "goals.jsonl").write_text(json.dumps({"file": "run.jsonl", "goals": goals}))
    (folder / "manifest.tsv").write_text("file\trepo\nrun.jsonl\tAda/shop\n")
    [run] = read_runs([folder])
    return run


def of_owners(run, count):
    return [replace(run, owner=str(number)) for number in range(count)]


def test_each_dispute_gets_the_answer_of_its_labels(tmp_path):
    run = run_of(tmp_path, LINES, GOALS)
    assert (run.owner, [is_boundary for _, is_boundary in run.examples]) == ("ada", [False, False, True])


@pytest.mark.parametrize(("prompts", "answers"), [([user("Add a theme")], [False, True]), ([], [])])
def test_beside_an_edit_with_no_label_only_a_prompt_places_the_boundary(tmp_path, prompts, answers):
    lines = [*edited("one"), *commands(*"abcde"), *edited("loose"), *prompts, *commands(*"fghij"), *edited("two")]
    run = run_of(tmp_path, lines, [{"tool_call_ids": ["one"]}, {"tool_call_ids": ["two"]}])
    assert [is_boundary for _, is_boundary in run.examples] == answers


def test_training_repeats_and_the_product_gives_back_what_was_learned(tmp_path):
    run = run_of(tmp_path, LINES, GOALS)
    weights, again = (train(of_owners(run, 30), ["conversation"]) for _ in range(2))
    assert weights.version() == again.version()
    verdicts = [LocalClassifier(weights).classify(replace(dispute, ahead=())) for dispute, _ in run.examples]
    assert [verdict.verdict for verdict in verdicts] == ["merge", "merge", "split"]
