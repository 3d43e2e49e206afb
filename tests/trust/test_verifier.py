import itertools

import pytest
from msgspec.structs import astuple, replace

from sealstream.model.atom import Op, UnsignedAtom
from sealstream.model.codec import encode_json
from sealstream.model.intent import Intent
from sealstream.trust.dsse import decode_envelope, envelope_json, sign_header
from sealstream.trust.trust_file import Grant, Trust
from sealstream.trust.verifier import Verification, Verifier
from tests.support.vectors import ADA, CODER, SEALER, STRANGER, sealed_chain, signed_atom

ATOMS = [signed_atom(text) for text in "abc"]
FIRST, SECOND, THIRD = INTENTS = sealed_chain(*ATOMS)
AUTHORS = [Grant("principal", "user:ada", ADA.public_key), Grant("persona", "coder", CODER.public_key)]
TRUST = Trust([*AUTHORS, Grant("sealer", "production", SEALER.public_key)])


def verified(records, trust=None, **options):
    verifier = Verifier(trust, **options)
    for number, record in enumerate(records, 1):
        verifier.add(record, str(number))
    return verifier.result()


def faults(records, trust=None, **options):
    return [(failure.id, failure.reason) for failure in verified(records, trust, **options).failures]


def envelope(intent, key=SEALER):
    body = encode_json(intent)
    return decode_envelope(envelope_json(body, key and sign_header(body, key)[1]))


def bare(intent):
    return Intent(*astuple(intent)[:5])


def relinked(intent, **changes):
    return replace(intent, seal=replace(intent.seal, **changes))


def test_good_records_pass_in_any_order_and_count_once():
    records = [ATOMS[0], ATOMS[0], FIRST, bare(FIRST), envelope(FIRST)]
    for order in itertools.permutations(records):
        assert verified(order, TRUST) == Verification(1, 0, 1, 1, ())


def test_chains_are_kept_apart_by_run():
    assert faults([*reversed(INTENTS), *sealed_chain(signed_atom(agent_run_id="run-2"))]) == []


def test_harns_five_fields_are_checked_by_id_alone():
    assert faults([bare(THIRD)]) == []
    assert faults([replace(bare(THIRD), goal_description="other")]) == [(THIRD.id, "bad_id")]


def test_one_fault_gives_one_failure_at_its_place():
    forged = replace(ATOMS[1], ops=(Op("insert", 0, "other"),))
    records = [ATOMS[0], forged, ATOMS[2], FIRST, replace(SECOND, goal_description="other"), THIRD]
    assert [(failure.place, failure.reason) for failure in verified(records).failures] == [
        ("2", "bad_id"),
        ("5", "bad_id"),
    ]


def test_a_forged_copy_fails_even_beside_the_real_atom():
    forged = replace(ATOMS[0], signature=ATOMS[1].signature)
    for order in itertools.permutations([forged, ATOMS[0], FIRST]):
        assert faults(order) == [(forged.id, "bad_signature")]


def test_a_strangers_atom_fails_only_under_a_trust_file():
    atom = signed_atom(keys=(STRANGER, CODER))
    assert faults([atom]) == []
    assert faults([atom], TRUST) == [(atom.id, "untrusted")]


@pytest.mark.parametrize(
    ("records", "culprit", "reason"),
    [
        ([FIRST, THIRD], THIRD, "broken_chain"),
        ([SECOND, THIRD], SECOND, "broken_chain"),
        ([*ATOMS[:2], *INTENTS], THIRD, "missing_atom"),
    ],
)
def test_an_absent_record_fails_unless_the_files_are_an_extract(records, culprit, reason):
    assert faults(records) == [(culprit.id, reason)]
    assert faults(records, partial=True) == []


@pytest.mark.parametrize(
    "records",
    [
        [relinked(FIRST, previous=THIRD.id)],
        [FIRST, relinked(SECOND, previous=None)],
        [FIRST, SECOND, relinked(THIRD, previous=FIRST.id)],
        [FIRST, relinked(THIRD, previous=FIRST.id)],
        [FIRST, SECOND, relinked(THIRD, ordinal=1, previous=FIRST.id)],
        [FIRST, replace(SECOND, agent_run_id="run-2")],
    ],
    ids=["before the first", "unlinked", "wrong link", "link over a hole", "fork", "moved"],
)
def test_a_wrong_link_fails_even_in_an_extract(records):
    assert faults(records, partial=True) == [(records[-1].id, "broken_chain")]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"agent_run_id": "run-2"}, "of another run"),
        ({"principals": ("user:ada", "user:eve")}, "'user:eve', who made none"),
    ],
)
def test_an_intent_must_agree_with_its_atoms(changes, cause):
    (failure,) = verified([ATOMS[0], replace(FIRST, **changes)]).failures
    assert failure.reason == "conflict"
    assert cause in failure.message


def test_an_intent_may_leave_out_a_principal_only_if_it_says_so():
    atoms = [ATOMS[0], signed_atom(principal="user:bob")]
    both = Intent.of([atom.id for atom in atoms], FIRST.goal_description, FIRST.origin_transcript_span, 0.75)
    intent = replace(FIRST, id=both.id, atoms=both.atoms)
    assert faults([*atoms, intent]) == [(intent.id, "conflict")]
    assert faults([*atoms, replace(intent, truncated=("principals",))]) == []


def test_an_intent_must_list_the_tool_call_of_each_atom():
    atom = signed_atom(tool_call_id="call-1")
    [intent] = sealed_chain(atom)
    assert faults([atom, replace(intent, tool_call_ids=("call-1",))]) == []
    assert faults([atom, replace(intent, tool_call_ids=("call-2",))]) == [(intent.id, "conflict")]
    assert faults([atom, replace(intent, tool_call_ids=(), truncated=("tool_call_ids",))]) == []


def test_a_transcripts_atoms_stand_in_only_without_a_trust_file():
    records = [UnsignedAtom.of(ATOMS[0].ops, [], ATOMS[0].provenance), FIRST]
    assert verified(records) == Verification(0, 1, 1, 0, ())
    assert faults(records, Trust(AUTHORS)) == [(FIRST.id, "missing_atom")]


@pytest.mark.parametrize("record", [FIRST, bare(FIRST), envelope(FIRST, None), envelope(FIRST, STRANGER)])
def test_where_sealers_are_named_each_intent_needs_the_signature_of_one(record):
    assert faults([record], Trust(AUTHORS)) == []
    assert faults([record], TRUST) == [(FIRST.id, "untrusted")]


def test_a_field_outside_the_id_is_guarded_by_the_signature():
    changed = replace(FIRST, paths=("other.py",))
    assert faults([replace(envelope(FIRST), payload=envelope(changed).payload)]) == [(FIRST.id, "bad_signature")]
    for order in itertools.permutations([changed, bare(FIRST), envelope(FIRST)]):
        assert faults(order, TRUST) == [(FIRST.id, "conflict")]


@pytest.mark.parametrize("payload", ["", "not base64!", "e30="])
def test_an_envelope_must_hold_an_intent(payload):
    assert faults([replace(envelope(FIRST), payload=payload)]) == [(None, "malformed")]
