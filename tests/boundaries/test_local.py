import os
import pickle
import random
import subprocess
import sys

import pytest
from hypothesis import given, settings, strategies as st
from msgspec.structs import replace

from sealstream.boundaries.cues import REASONS, read_evidence
from sealstream.boundaries.likeness import terms
from sealstream.boundaries.local import LocalClassifier, shipped_weights
from sealstream.boundaries.scene import Scene
from sealstream.fold.dispute import Dispute, LogItem
from sealstream.fold.offline import fold_records
from sealstream.fold.rule import Options, cluster
from sealstream.model.atom import UnsignedAtom
from sealstream.model.codec import decode_intent
from sealstream.model.intent import Observation
from sealstream.model.journal import AtomExcerpt, EntryExcerpt, FoldSettings
from sealstream.transcripts.sources import SAMPLE
from sealstream.trust.keys import Key
from tests.support import claude_log
from tests.support.claude_log import assistant, edited, user
from tests.support.disputes import commands, disputes_of
from tests.support.evidence import VIEWS, as_in_release_1, without_details
from tests.support.worker import Worker, read, send

LOCAL = LocalClassifier()
DISPUTES = disputes_of()


def observed(index, hint=None):
    return Observation(f"{index:064x}", "run", "log", index, goal_description=hint)


def dispute_between(earlier_path, next_path, *between):
    waiting = commands("a", "b", "c", "d")
    [dispute] = disputes_of([*edited("one", path=earlier_path), *between, *waiting, *edited("two", path=next_path)])
    return dispute


def cues_between(*arguments):
    return read_evidence(dispute_between(*arguments)).cues


def test_a_failed_test_and_a_correction_merge_and_a_new_request_splits():
    verdicts = [LOCAL.classify(dispute) for dispute in DISPUTES]
    assert [verdict.verdict for verdict in verdicts] == ["merge", "merge", "split"]
    assert verdicts[0].probability < 0.1 and verdicts[2].probability > 0.6
    assert {(verdict.source, verdict.version) for verdict in verdicts} == {("local", shipped_weights().version())}


def test_the_reasons_are_true_of_their_disputes():
    retest, correction, new_request = (set(LOCAL.classify(dispute).reasons) for dispute in DISPUTES)
    same_work = {
        "a short gap",
        "under a minute passed",
        "no commit was seen between the edits",
        "a file of the same name, or its test, was just edited",
        "the edits share many words",
        "several long words or names return",
    }
    assert retest and retest <= same_work | {"nobody spoke", "the goal hint is the same"}
    assert correction and correction <= same_work | {"the reply concedes a point"}
    assert len(new_request) == 3
    assert new_request <= {
        "a person spoke",
        "a commit lies between the edits",
        "the next edit is to another file",
        "the edits share few words",
        "most words after the gap are new",
        "the goal hint changed",
    }


@pytest.mark.parametrize("view", VIEWS)
def test_with_less_evidence_the_new_goal_is_still_the_likeliest_split(view):
    *same_goal, new_goal = (LOCAL.classify(VIEWS[view](dispute)) for dispute in DISPUTES)
    assert new_goal.probability > max(verdict.probability for verdict in same_goal)
    assert same_goal[0].verdict == "merge"


def test_each_level_of_evidence_is_recognised_and_has_weights():
    levels = {read_evidence(view(DISPUTES[1])).level for view in VIEWS.values()}
    assert levels == shipped_weights().levels.keys()


def test_every_reason_rests_on_a_cue_that_the_model_weighs():
    model = shipped_weights().levels["look-ahead"]
    assert {reason.cue for reasons in REASONS.values() for reason in reasons} <= {*model.cues, *model.phrases}


def test_the_rest_of_the_turn_can_change_the_probability():
    def probability(*ahead):
        work = edited("one", "", "invoice_total = sum_invoice_rows(ledger)", "/repo/invoices.py")
        lines = [*work, assistant("Invoice totals now sum the ledger rows."), user("Go on"), *edited("two"), *ahead]
        return LOCAL.classify(disputes_of(lines)[0]).probability

    same = probability(assistant("The invoice_total of the ledger rows is now rounded."))
    assert same < probability(assistant("The navbar has a dark theme with a toggle."))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("parse_date", "parseDate"),
        ("ページ送りを直す", "ページ送り"),
        ("修复分页错误", "分页"),
        ("결제를 고쳐", "결제 오류"),
        ("Исправь страницы", "страница пустая"),
    ],
)
def test_one_topic_shares_terms_however_it_is_spelled_or_spaced(one, other):
    assert terms(one) & terms(other)
    assert not terms(one) & terms("darkTheme 暗色主题")


def test_bare_observations_merge_over_a_small_gap_and_split_over_a_wide_one():
    intents = cluster([observed(0), observed(9), observed(200)], Options(8, 64), LOCAL)
    assert [len(intent.atoms) for intent in intents] == [2, 1]


def test_hints_decide_a_middling_gap_between_bare_observations():
    def verdict(hint):
        return LOCAL.classify(Dispute(observed(0, "Fix invoice paging"), observed(30, hint), 30)).verdict

    assert (verdict("Fix invoice paging"), verdict("Add a dark theme")) == ("merge", "split")


@pytest.mark.parametrize(
    ("earlier", "later", "true_cues"),
    [
        ("/repo/pay.py", "/repo/tests/test_pay.py", {"same_subject.next", "support"}),
        ("/repo/Pay.java", "/repo/PayTest.java", {"same_subject.next", "support"}),
        ("C:\\repo\\pay.ts", "C:\\repo\\pay.spec.ts", {"same_subject.next", "support"}),
        ("/repo/pay.py", "/repo/README.md", {"support"}),
        ("/repo/pay.py", "/repo/latest.py", set()),
        ("/home/a/.claude/plans/green-tea.md", "/repo/pay.py", {"plan_followed"}),
        ("/repo/explanation.md", "/repo/planner.py", set()),
        ("/repo/pay.py", "/tmp/body.md", {"aside"}),
        ("/repo/pay.py", "/tmp/checkout/ship.py", set()),
    ],
)
def test_files_are_told_apart_by_their_paths(earlier, later, true_cues):
    values, asked = (
        cues_between(earlier, later),
        ("same_subject.next", "support", "plan_followed", "aside"),
    )
    assert {cue for cue in asked if values[cue]} == true_cues


@pytest.mark.parametrize(
    ("path", "true_cues"),
    [
        ("/home/a/.claude/projects/shop/memory/MEMORY.md", {"memory.next"}),
        ("C:\\Users\\a\\.claude\\plans\\green-tea.md", {"own_plan.next"}),
        ("/repo/memory/pool.py", set()),
        ("/repo/docs/plans/paging.md", set()),
    ],
)
def test_an_agents_own_notes_are_told_from_the_projects_files(path, true_cues):
    values = cues_between("/repo/pay.py", path)
    assert {cue for cue in ("memory.next", "own_plan.next") if values[cue]} == true_cues


@pytest.mark.parametrize(("request_", "is_alike"), [("4711 → 0815?", True), ("9000 ← 2222!", False), ("it", None)])
def test_a_number_is_a_term_and_a_stop_word_is_not(request_, is_alike):
    values = cues_between("a.py", "b.py", assistant("Moved #4711."), user(request_))
    assert (values["like.summary.prompt"] > 0 if "like.summary.prompt" in values else None) is is_alike


@pytest.mark.parametrize(("command", "subjects"), [("git -C app commit -m Done", ["Done"]), ("echo 'git commit'", [])])
def test_a_commit_is_seen_with_or_without_details(command, subjects):
    dispute = dispute_between("a.py", "b.py", *commands(command))
    assert Scene(dispute).gap.commits == Scene(without_details(dispute)).gap.commits == subjects


@pytest.mark.parametrize(("remark", "is_new"), [("Now Task 3: themes", True), ("Task 2 needs more", False)])
def test_only_a_number_that_was_not_under_way_is_new(remark, is_new):
    waiting = commands("a", "b", "c", "d")
    [dispute] = disputes_of([assistant("Task 2: paging"), *edited("one"), *waiting, assistant(remark), *edited("two")])
    assert read_evidence(dispute).cues["new_number"] == is_new


@pytest.mark.parametrize(("second", "are_several"), [("Add a theme", False), ("Make it dark", True)])
def test_a_request_that_is_sent_again_counts_once(second, are_several):
    values = cues_between("a.py", "b.py", user("Add a theme"), user(second))
    assert (values["prompt"], values["prompts"]) == (True, are_several)


def test_a_gap_longer_than_the_log_is_not_said_to_be_silent():
    dispute = as_in_release_1(replace(DISPUTES[2], log=DISPUTES[2].log[-4:]))
    assert not Scene(dispute).past.items
    assert "prompt" not in read_evidence(dispute).cues


_texts = st.text(max_size=30) | st.sampled_from(["", "git commit", "same words", "\ud800"])
_times = st.sampled_from([None, "", "soon", "2026-03-01T09:30:00", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59Z"])
_entries = st.builds(
    EntryExcerpt,
    kind=st.just("tool_call"),
    index=st.integers(0, 30),
    timestamp=_times,
    text=_texts,
    role=st.sampled_from([None, "user", "assistant", "system"]),
    paths=st.lists(_texts, max_size=2).map(tuple),
)
_atoms = st.lists(st.builds(AtomExcerpt, inserted=_texts, deleted=_texts), max_size=2).map(tuple)
_logs = st.lists(st.builds(LogItem, _entries, _atoms), max_size=8)


@settings(derandomize=True, deadline=None)
@given(_logs, _logs, st.integers(1, 2**63), st.none() | _texts)
def test_any_log_gets_a_probability(log, ahead, gap, hint):
    log.sort(key=lambda item: item.entry.index)
    verdict = LOCAL.classify(Dispute(observed(10, hint), observed(10 + gap, "other"), gap, tuple(log), tuple(ahead)))
    assert 0 < verdict.probability < 1


@pytest.mark.parametrize("hash_seed", ["1", "2"])
def test_another_process_gives_the_same_verdicts_and_imports_nothing_heavy(hash_seed):
    program = """
import pickle, sys
from sealstream.boundaries.choice import ClassifierSettings
print(list(map(ClassifierSettings().load().classify, pickle.load(sys.stdin.buffer))), end="")
assert not {"numpy", "aiohttp", "asyncio"} & sys.modules.keys()
"""
    environment = os.environ | {"PYTHONHASHSEED": hash_seed}
    printed = subprocess.check_output([sys.executable, "-c", program], input=pickle.dumps(DISPUTES), env=environment)
    assert printed.decode() == str([LOCAL.classify(dispute) for dispute in DISPUTES])


def test_the_worker_gives_the_verdicts_of_the_offline_fold_in_any_order(connection):
    key, (records, _) = Key.generate(), claude_log.read(SAMPLE)
    expected = [sealed.intent for sealed in fold_records(records, FoldSettings(budget=64), LOCAL)]
    signed = [record.sign(key, key) if isinstance(record, UnsignedAtom) else record for record in records]
    random.Random(0).shuffle(signed)
    send(connection, signed)
    with Worker(connection, "--classifier", "local"):
        assert [decode_intent(message.value()) for message in read(connection, "intents", len(expected))] == expected
    assert {boundary.verdict for intent in expected for boundary in intent.boundaries} == {"merge", "split"}
