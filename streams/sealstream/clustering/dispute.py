"""A gap too wide to merge on sight, and the classifier that is asked about it."""

from typing import Protocol

from msgspec import Struct

from sealstream.model.intent import Choice, Observation, Verdict
from sealstream.model.journal import AtomExcerpt, EntryExcerpt, Ruling

LOG_ENTRIES = 512  # how far back a dispute sees, so that its cost does not grow with its run

_MAX_REASONS = 8
_MAX_CHARACTERS = 200


class LogItem(Struct, frozen=True, array_like=True, gc=False):
    """A settled entry with its atoms."""

    entry: EntryExcerpt
    atoms: tuple[AtomExcerpt, ...] = ()


class Dispute(Struct, frozen=True, array_like=True, gc=False):
    """Two neighbouring atoms, `gap` events apart.

    `log` is the run's latest entries in order, up to and including the index of `next`. The batch rule has no log.
    """

    previous: Observation
    next: Observation
    gap: int
    log: tuple[LogItem, ...] = ()

    def ruling(self, verdict: Verdict) -> Ruling:
        """The journal event that settles this dispute."""
        return Ruling(self.previous.transcript_event_index, self.next.transcript_event_index, verdict)


class Classifier(Protocol):
    """Says whether the atoms on both sides of a gap serve one goal. The worker calls it from several threads."""

    def classify(self, dispute: Dispute) -> Verdict | Choice: ...


def ask(classifier: Classifier, dispute: Dispute) -> Verdict:
    """A verdict that is fit for the journal, whatever the classifier does. No usable answer means split (rule 5)."""
    try:
        return _checked(classifier.classify(dispute), type(classifier).__name__)
    except Exception as error:
        # The message is left out: a user's classifier could put a secret in it, and intents are public.
        return failure(f"the classifier raised {type(error).__name__}")


def failure(reason: str) -> Verdict:
    return Verdict("split", "failure", reasons=(_short(reason),))


def _checked(answer: object, default_source: str) -> Verdict:
    if answer in ("merge", "split"):
        return Verdict("merge" if answer == "merge" else "split", _short(default_source))
    if not isinstance(answer, Verdict) or answer.verdict not in ("merge", "split"):
        return failure("the classifier answered neither merge nor split")
    if answer.probability is not None and not 0 <= answer.probability <= 1:
        return failure("the classifier's probability is not from 0 to 1")
    return Verdict(
        "merge" if answer.verdict == "merge" else "split",
        _short(answer.source or default_source),
        _short(answer.version),
        None if answer.probability is None else float(answer.probability),
        tuple(map(_short, answer.reasons[:_MAX_REASONS])),
    )


def _short(text: object) -> str:
    return str(text)[:_MAX_CHARACTERS].encode(errors="replace").decode()
