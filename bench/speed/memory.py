"""How the sealer's memory grows with its input, by `tracemalloc` over a fold and its snapshots. It needs no broker."""

import tracemalloc

from bench.speed.workload import Workload
from sealstream.errors import InvalidRecord
from sealstream.fold.fold import Fold
from sealstream.fold.offline import events_of
from sealstream.fold.snapshots import Snapshots
from sealstream.model.codec import decode_atom, decode_entry
from sealstream.model.journal import FoldSettings, decode_journal, encode_journal


def memory(_, options):
    """Bytes for each record, over the middle half of a backlog, where as many runs are open throughout."""
    seed, atoms = options.seed, options.atoms
    shapes = {"usual": Workload(seed, atoms), "one run": Workload(seed, atoms, run_atoms=(atoms, atoms))}
    return {name: round(_bytes_a_record(list(_journal_of(workload)))) for name, workload in shapes.items()}


def _journal_of(workload):
    for topic, _, value, _ in workload.records:
        try:
            yield encode_journal(events_of(decode_atom(value) if topic == "atoms" else decode_entry(value)))
        except InvalidRecord:
            continue


def _bytes_a_record(journal):
    fold, snapshots, sizes, quarter = Fold(FoldSettings()), Snapshots("sealer"), [], len(journal) // 4
    tracemalloc.start()
    for start in range(0, 3 * quarter, quarter):
        for record in journal[start : start + quarter]:
            fold.apply(decode_journal(record))
        dict(snapshots.save(fold, start + quarter))
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    return (sizes[2] - sizes[0]) / (2 * quarter)
