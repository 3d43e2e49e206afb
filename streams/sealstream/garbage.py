"""Tunes Python's garbage collector for a process that folds. Only code that owns its process calls it."""

import gc

_ALLOCATIONS_A_COLLECTION = 100_000


def collect_seldom() -> None:
    """With Python's 700 allocations, the collector walks the fold's state again and again."""
    gc.set_threshold(_ALLOCATIONS_A_COLLECTION)
