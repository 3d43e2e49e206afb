"""A table must give libsodium's verdict on everything, including what only a key's owner can craft."""

import hashlib
import random

import pytest
from nacl import bindings
from nacl.signing import SigningKey

from sealstream.model.atom import is_signed
from sealstream.trust import key_tables
from sealstream.trust.key_tables import KeyTable, KeyTables, accepted_by
from tests.support.brokers import missing
from tests.support.vectors import SMALL_ORDER_KEYS

ORDER = 2**252 + 27742317777372353535851937790883648493
IDENTITY, *TORSION = SMALL_ORDER_KEYS


@pytest.fixture
def library():
    return key_tables.LIBRARY or missing("the key tables, which an install builds if it finds cargo")


def times_base(scalar):
    return bindings.crypto_scalarmult_ed25519_base_noclamp(scalar.to_bytes(32, "little"))


def crafted(secret, key, digest, nonce, point):
    """A signature whose R is `point`, which for an honest one is `times_base(nonce)`."""
    hashed = int.from_bytes(hashlib.sha512(point + key + digest).digest(), "little")
    return point + ((nonce + hashed * secret) % ORDER).to_bytes(32, "little")


def signings(seed, count):
    rng = random.Random(seed)
    signer = SigningKey(rng.randbytes(32))
    digests = [rng.randbytes(32) for _ in range(count)]
    return [(digest, bytes(signer.verify_key), signer.sign(digest).signature) for digest in digests]


def flipped(data, bit):
    return (int.from_bytes(data, "little") ^ 1 << bit).to_bytes(len(data), "little")


def by_tables(library, claims):
    """Without libsodium behind them, which would hide a wrong refusal."""
    return accepted_by(library, {key: KeyTable(library, key) for key in {key for _, key, _ in claims}}, claims)


def test_honest_signatures_are_accepted(library):
    """So many that nearly every multiple in the tables is used, with and without a carry."""
    assert by_tables(library, [each for seed in range(4) for each in signings(seed, 1_500)]) == [True] * 6_000


def test_no_bit_can_change_and_a_forgery_spoils_no_neighbour(library):
    (honest,) = signings(0, 1)
    digest, key, signature = honest
    forged = [(digest, key, flipped(signature, bit)) for bit in range(512)]
    forged += [(flipped(digest, bit), key, signature) for bit in range(256)]
    forged += [(digest, flipped(key, bit), signature) for bit in range(256)]
    assert by_tables(library, [claim for each in forged for claim in (each, honest)]) == [False, True] * len(forged)


def test_what_an_owner_crafts_gets_the_verdict_of_libsodium(library):
    secret, nonce, digest = 12_345, 67_890, bytes(32)
    key = times_base(secret)
    honest = crafted(secret, key, digest, nonce, times_base(nonce))
    odd = [
        honest[:32] + (int.from_bytes(honest[32:], "little") + ORDER).to_bytes(32, "little"),
        IDENTITY + b"\xff" * 32,
        *(crafted(secret, key, digest, 0, point) for point in SMALL_ORDER_KEYS),
        *(crafted(secret, key, digest, nonce, bindings.crypto_core_ed25519_add(honest[:32], each)) for each in TORSION),
    ]
    claims = [(digest, key, signature) for signature in (honest, *odd)]
    assert by_tables(library, claims) == [is_signed(*claim) for claim in claims] == [True] + [False] * len(odd)


@pytest.mark.parametrize("key", SMALL_ORDER_KEYS, ids=bytes.hex)
def test_nobody_can_sign_for_a_key_of_small_order(library, key):
    claims = [(bytes(32), key, crafted(0, key, bytes(32), nonce, times_base(nonce))) for nonce in range(1, 100)]
    assert by_tables(library, claims) == KeyTables().are_signed(claims) == [False] * 99


def test_a_key_of_mixed_order_is_left_to_libsodium(library):
    key = bindings.crypto_core_ed25519_add(times_base(7), TORSION[0])
    claims = [(bytes(32), key, crafted(7, key, bytes(32), nonce, times_base(nonce))) for nonce in range(1, 400)]
    tables = KeyTables()
    verdicts = tables.are_signed(claims)
    assert key in tables.tables
    assert verdicts == tables.are_signed(claims) == [is_signed(*claim) for claim in claims]
    assert (set(verdicts), set(by_tables(library, claims))) == ({True, False}, {False})


def test_bytes_of_a_wrong_length_are_never_cut_to_fit(library):
    ((digest, key, signature),) = signings(0, 1)
    claims = [(digest + b"!", key, signature), (digest, key + b"!", signature), (digest, key, signature + b"!")]
    assert (by_tables(library, claims), by_tables(library, [])) == ([False] * 3, [])


def test_a_busy_key_is_soon_checked_without_libsodium_and_a_forged_one_earns_nothing(library, monkeypatch):
    tables, busy = KeyTables(), signings(0, 32)
    tables.are_signed(busy + [(bytes(32), key, signature) for _, key, signature in signings(1, 100)])
    monkeypatch.setattr(key_tables, "is_signed", lambda *_: pytest.fail("libsodium was asked"))
    assert (tables.are_signed(busy), list(tables.tables)) == ([True] * 32, [busy[0][1]])


def test_tables_are_few_and_pass_to_the_busiest_keys_of_each_term(library, monkeypatch):
    monkeypatch.setattr(key_tables, "MAX_TABLES", 1)
    monkeypatch.setattr(key_tables, "CHECKS_A_TERM", 100)
    freed, free = [], library.table_free
    monkeypatch.setattr(library, "table_free", lambda address: (freed.append(address), free(address)))
    tables, rare, first, second = KeyTables(), signings(0, 31), signings(1, 100), signings(2, 200)

    def holders_after(claims):
        assert all(tables.are_signed(claims))
        return list(tables.tables)

    assert holders_after(rare) == []
    assert holders_after(first[:32]) == holders_after(second) == [first[0][1]]
    assert (holders_after(second[:100]), len(freed)) == ([second[0][1]], 1)
    assert (holders_after(first), len(freed)) == ([second[0][1]], 1)
    assert (holders_after(rare), len(freed)) == ([first[0][1]], 2)


def test_without_the_library_libsodium_checks_all(monkeypatch):
    monkeypatch.setattr(key_tables, "LIBRARY", None)
    tables, signed = KeyTables(), signings(0, 50)
    assert tables.are_signed([*signed, (bytes(32), *signed[0][1:])]) == [True] * 50 + [False]
    assert tables.tables == {}
