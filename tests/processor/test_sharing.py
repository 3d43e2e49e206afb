from types import SimpleNamespace

import pytest

from sealstream.processor import sharing
from sealstream.processor.sharing import ByCost, share

PARTITIONS = {"p.atoms": {0, 1, 2}, "p.tool-calls": {0, 1, 2}, "p.journal": {0, 1, 2}}


def test_the_process_with_more_signatures_to_check_gets_less_of_the_rest():
    assert share(PARTITIONS, {"a": list(PARTITIONS), "b": list(PARTITIONS)}) == {
        "a": {"p.atoms": [0, 2], "p.tool-calls": [0, 2], "p.journal": [2]},
        "b": {"p.atoms": [1], "p.tool-calls": [1], "p.journal": [0, 1]},
    }


def test_input_topics_of_different_sizes_are_shared_whole():
    partitions = {"p.atoms": {0}, "p.tool-calls": {0, 1, 2}}
    assert share(partitions, {"a": list(partitions), "b": list(partitions)}) == {
        "a": {"p.atoms": [0], "p.tool-calls": [0]},
        "b": {"p.tool-calls": [1, 2]},
    }


@pytest.mark.parametrize(("members", "pauses"), [("a", 1), ("ab", 0)])
def test_the_leader_pauses_only_for_a_process_of_its_worker_that_has_yet_to_join(monkeypatch, members, pauses):
    slept, cluster = [], SimpleNamespace(partitions_for_topic=PARTITIONS.get)
    monkeypatch.setattr(sharing, "time", SimpleNamespace(sleep=slept.append))
    shares = ByCost(processes=2).assign(cluster, dict.fromkeys(members, ByCost.metadata(list(PARTITIONS))))
    assert (len(slept), sum(len(each.partitions()) for each in shares.values())) == (pauses, 9)


def test_a_member_gets_only_topics_that_it_reads():
    shares = share(PARTITIONS, {"intake": ["p.atoms", "p.tool-calls"], "sealer": ["p.journal"]})
    assert (set(shares["intake"]), shares["sealer"]) == ({"p.atoms", "p.tool-calls"}, {"p.journal": [0, 1, 2]})
