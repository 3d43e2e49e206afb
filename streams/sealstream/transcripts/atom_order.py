"""Puts atoms in the order they apply. An intent lists those of one tool call by id, as Harn does."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from sealstream.model.atom import Atom, UnsignedAtom

AnyAtom = TypeVar("AnyAtom", bound=Atom | UnsignedAtom)


def in_order_made(atoms: Iterable[AnyAtom]) -> Iterator[AnyAtom]:
    """Each atom after its parents, and otherwise as given."""
    unseen = {atom.id: atom for atom in atoms}
    for atom_id in list(unseen):
        waiting = [unseen.pop(atom_id)] if atom_id in unseen else []
        while waiting:
            if parent := next((parent for parent in waiting[-1].parents if parent in unseen), None):
                waiting.append(unseen.pop(parent))
            else:
                yield waiting.pop()
