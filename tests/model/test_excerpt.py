import pytest

from sealstream.errors import TooLarge
from sealstream.model import limits
from sealstream.model.atom import Op, UnsignedAtom
from sealstream.model.entry import Message, RunEnd, ToolCall
from sealstream.model.excerpt import excerpt_atom, excerpt_entry
from tests.support.vectors import provenance, signed_atom

RUN = {"agent_run_id": "run-1", "transcript_ref": "log-1"}


def call(**changes):
    return ToolCall(**RUN | {"transcript_event_index": 1, "tool_call_id": "call-1"} | changes)


def test_an_atom_keeps_the_start_and_the_length_of_its_text():
    ops = [Op("insert", 0, "é" * 300), Op("delete", 0, "old"), Op("insert", 0, "n" * 300)]
    excerpt = excerpt_atom(UnsignedAtom.of(ops, [], provenance()), 2, 40)
    assert (excerpt.inserted, excerpt.inserted_characters) == ("é" * 300 + "n" * 200, 600)
    assert (excerpt.deleted, excerpt.deleted_characters) == ("old", 3)
    assert (excerpt.partition, excerpt.offset) == (2, 40)


@pytest.mark.parametrize("field", ["principal", "tool_call_id", "agent_run_id", "transcript_ref"])
def test_an_atoms_names_are_limited_in_bytes(field):
    full = "\U0001f600" * (limits.NAME_BYTES // 4)
    atom = signed_atom(**{field: full})
    assert excerpt_atom(atom).id == atom.id
    with pytest.raises(TooLarge, match=f"{field} has 1,001 bytes"):
        excerpt_atom(signed_atom(**{field: full + "x"}))


@pytest.mark.parametrize(
    ("field", "most", "step"),
    [
        ("tool_call_id", "é" * (limits.NAME_BYTES // 2), "x"),
        ("agent_run_id", "é" * (limits.NAME_BYTES // 2), "x"),
        ("transcript_ref", "é" * (limits.NAME_BYTES // 2), "x"),
        ("goal_description", "é" * (limits.GOAL_HINT_BYTES // 2), "x"),
        ("seq", limits.SEQ, 1),
        ("transcript_event_index", limits.EVENT_INDEX, 1),
    ],
    ids=lambda value: str(value)[:22],
)
def test_an_entry_may_reach_each_limit_but_not_pass_it(field, most, step):
    assert excerpt_entry(call(**{field: most})).kind == "tool_call"
    with pytest.raises(TooLarge, match=field):
        excerpt_entry(call(**{field: most + step}))


def test_a_run_end_with_a_huge_seq_is_refused():
    with pytest.raises(TooLarge, match="seq"):
        excerpt_entry(RunEnd(**RUN, seq=10**30))


def test_entries_that_differ_only_past_the_excerpt_have_different_digests():
    one, again, other = (
        excerpt_entry(Message(**RUN, transcript_event_index=0, role="user", text="x" * 500 + end)) for end in "aab"
    )
    assert one.text == other.text == "x" * 500
    assert one.digest == again.digest != other.digest


@pytest.mark.parametrize(("listed", "kept"), [(None, None), ((), ()), (("AB" * 32, "ab" * 32), ("ab" * 32,))])
def test_atom_ids_are_kept_once_and_absent_is_not_empty(listed, kept):
    assert excerpt_entry(call(atom_ids=listed)).atom_ids == kept
