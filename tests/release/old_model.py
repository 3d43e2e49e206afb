"""A classifier that answers as a release's local model did, so that a newer model cannot hide a change in the fold."""

from pathlib import Path

import msgspec

from sealstream import Verdict
from sealstream.model.codec import decode_intent

FILE = "intents-of-the-release.jsonl"  # in the home folder
NAME = f"{__name__}:OldModel"


class OldModel:
    instant = True

    def __init__(self):
        self._verdicts = {
            (intent.run, boundary.after_event_index): msgspec.convert(boundary, Verdict, from_attributes=True)
            for intent in map(decode_intent, (Path.home() / FILE).read_bytes().splitlines())
            for boundary in intent.boundaries
        }

    def classify(self, dispute):
        return self._verdicts[dispute.previous.run, dispute.previous.transcript_event_index]
