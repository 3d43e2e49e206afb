"""Classifiers that a test's worker loads by name."""

import os
import threading
from pathlib import Path


class HangsForSlowRuns:
    def classify(self, dispute):
        if dispute.next.agent_run_id.startswith("slow"):
            threading.Event().wait()
        return "merge"


class Fickle:
    """Gives the answer in $VERDICT, and notes each call in the file $CALLS. It hangs past the index $HANG_AFTER."""

    def classify(self, dispute):
        index = dispute.next.transcript_event_index
        with Path(os.environ["CALLS"]).open("a") as calls:
            print(index, file=calls)
        if index > int(os.environ.get("HANG_AFTER", index)):
            threading.Event().wait()
        return os.environ["VERDICT"]
