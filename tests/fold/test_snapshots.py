import pytest

from sealstream.errors import StorageError
from sealstream.fold import runs, snapshots
from sealstream.fold.snapshots import Snapshots
from sealstream.model.journal import FoldSettings
from tests.support.folding import Bench
from tests.support.runs import Script, edits_at


def reading(state, stage="sealer"):
    store = Snapshots(stage)
    for key, value in state.items():
        store.read(key, value)
    return store


def test_only_changed_runs_are_written():
    bench, store = Bench().feed(edits_at("a", [0]).records, edits_at("b", [0]).records), Snapshots("sealer")
    assert len(list(store.save(bench.fold, 1))) == 3
    assert len(list(store.save(bench.feed(Script("c").edit(0)).fold, 2))) == 2


def test_a_large_run_is_chunked_and_its_spare_chunks_are_deleted(monkeypatch):
    monkeypatch.setattr(snapshots, "CHUNK_BYTES", 500)
    script = Script()
    bench = Bench().feed(script.edit(0, 50)).restart()
    assert max(map(len, bench.state.values())) == 501
    bench.feed(script.end()).restart()
    assert None in bench.state.values()
    assert len(bench.intents[0].atoms) == 50


@pytest.mark.parametrize("lost", [0, -1])
def test_a_topic_that_lost_a_record_is_not_trusted_and_heals_at_the_next_save(lost):
    state = Bench().feed(Script("a").edit(0), Script("b").edit(0)).restart().state
    del state[list(state)[lost]]
    store = reading(state)
    assert (store.restore(), store.damaged) == (None, True)

    state.update(store.save(Bench().feed(Script("c").edit(0)).fold, 7))
    fold, offset = reading(state).restore()
    assert ([run.agent_run_id for run in fold.open_runs], offset) == (["c"], 7)


def test_stages_do_not_see_each_others_snapshots():
    store = reading(Bench().feed(Script().edit(0)).restart().state, "labeller")
    assert (store.restore(), store.damaged) == (None, False)


def test_a_later_version_is_refused_rather_than_overwritten():
    state = Bench().restart().state
    state[b"sealer/head"] = b"\x03" + state[b"sealer/head"][1:]
    with pytest.raises(StorageError, match=r"version 3.* upgrade"):
        reading(state).restore()


def test_a_restore_and_its_ticks_unpack_no_run_before_it_is_due(monkeypatch):
    bench = Bench(idle_ms=100_000).feed(Script("a").edit(0), Script("b").edit(0)).wait(70)
    unpacked, unpack = [], runs._unpack
    monkeypatch.setattr(runs, "_unpack", lambda data: unpacked.append(data) or unpack(data))
    assert (bench.restart().fold.disputes(), bench.wait(20).reasons, unpacked) == ([], [], [])
    assert (bench.wait(10).reasons, len(unpacked)) == (["idle", "idle"], 2)


@pytest.mark.parametrize("restarts", [0, 1])
def test_a_run_packed_under_other_settings_is_due_by_those_in_force(restarts):
    bench = Bench().feed(Script().edit(0)).wait(70).restart().journal(FoldSettings(idle_ms=90_000))
    for _ in range(restarts):
        bench.restart()
    assert bench.wait(10).reasons == []
    assert bench.wait(10).reasons == ["idle"]


def test_an_open_run_at_rest_is_packed_and_goes_on_as_before():
    script, bench, store = Script(), Bench(), Snapshots("sealer")
    bench.feed(script.edit(0))
    dict(store.save(bench.fold, 1))
    assert bench.fold.open_runs[script.id] is bench.fold.open_runs[script.id]
    dict(store.save(bench.fold, 2))
    assert bench.fold.open_runs[script.id] is not bench.fold.open_runs[script.id]
    assert bench.feed(script.edit(1), script.end()).spans == [(0, 1)]


def size_of(bench):
    return sum(len(value) for value in bench.restart().state.values())


def test_an_entry_is_stored_once_however_many_of_its_atoms_are_missing():
    *_, entry = Script().edit(0, 1_000, goal="g" * 2_000)
    assert size_of(Bench().feed(entry).wait(60)) < 100_000


def test_waiting_disputes_share_one_log_of_small_entries():
    script = Script()
    for index in range(0, 600, 10):
        script.say(index, "t" * 500)
        script.edit(index, 0, paths=["p" * 100_000])
        script.edit(index)
    assert size_of(Bench(budget=64).feed(script.records)) < 200_000


def test_of_many_busy_runs_only_the_newest_and_the_large_stay_unpacked_and_no_outcome_changes(monkeypatch):
    def folded():
        scripts = [edits_at(f"run-{number}", [0, 3, 20, 40]).records for number in range(12)]
        bench = Bench(budget=1).feed(edits_at("large", [0, 500, 501]).records, *map(list, zip(*scripts, strict=True)))
        unpacked = {run.agent_run_id for run in bench.fold._runs._unpacked}
        return bench.restart().wait(2_000).outcomes, unpacked

    expected, all_runs = folded()
    monkeypatch.setattr(runs, "UNPACKED_RUNS", 4)
    outcomes, unpacked = folded()
    assert outcomes == expected != []
    assert "large" in unpacked
    assert len(unpacked) <= 5 < len(all_runs)
