"""The cost of checking one signature, by each way that a contender has. It needs no broker."""

import random
import statistics
import time
from collections import defaultdict

from nacl.signing import SigningKey

from bench.speed.workload import Failure
from sealstream.model.atom import is_signed
from sealstream.trust.key_tables import KeyTables

CLAIMS = 8_000
KEYS = 24


def signatures(_, options):
    """Microseconds of CPU, with the tables already made."""
    rng, tables = random.Random(options.seed), KeyTables()
    keys = [SigningKey(rng.randbytes(32)) for _ in range(KEYS)]
    drawn = [(rng.randbytes(32), rng.choice(keys)) for _ in range(CLAIMS)]
    claims = [(digest, bytes(key.verify_key), key.sign(digest).signature) for digest, key in drawn]
    tables.are_signed(claims)
    ways = {
        "libsodium_us": (lambda some: [is_signed(*claim) for claim in some], 400),
        "tables_2_a_call_us": (tables.are_signed, 2),
        "tables_400_a_call_us": (tables.are_signed, 400),
    }
    times = defaultdict(list)
    for _ in range(options.rounds):
        for name, (check, size) in ways.items():
            started = time.process_time()
            if not all(all(check(claims[start : start + size])) for start in range(0, CLAIMS, size)):
                raise Failure("a true signature was refused")
            times[name].append((time.process_time() - started) / CLAIMS * 1e6)
    return {name: round(statistics.median(each), 1) for name, each in times.items()}
