"""Coding agents' signed edits, grouped into sealed intents.

The names here, with the errors in `sealstream.errors`, are the public API. Each is imported on first use, so that a
producer never loads Faust and the command starts at once.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sealstream.classifiers.chat import ChatSettings as ChatSettings
    from sealstream.classifiers.choice import ClassifierSettings as ClassifierSettings
    from sealstream.clustering.dispute import Classifier as Classifier
    from sealstream.clustering.dispute import Dispute as Dispute
    from sealstream.clustering.rule import Options as Options
    from sealstream.clustering.rule import cluster as cluster
    from sealstream.clustering.rule import seal as seal
    from sealstream.errors import SealstreamError as SealstreamError
    from sealstream.kafka.atoms import atoms_of as atoms_of
    from sealstream.kafka.checkpoint import Checkpoint as Checkpoint
    from sealstream.kafka.connection import Connection as Connection
    from sealstream.kafka.consumer import subscribe as subscribe
    from sealstream.kafka.delivery import Delivery as Delivery
    from sealstream.kafka.delivery import FailedCheck as FailedCheck
    from sealstream.kafka.producer import Producer as Producer
    from sealstream.kafka.run import Run as Run
    from sealstream.kafka.topics import create_topics as create_topics
    from sealstream.labels.engine import Labeller as Labeller
    from sealstream.labels.intent import label_intent as label_intent
    from sealstream.labels.request import Correction as Correction
    from sealstream.labels.result import Label as Label
    from sealstream.labels.settings import LabelSettings as LabelSettings
    from sealstream.model.atom import Atom as Atom
    from sealstream.model.atom import Op as Op
    from sealstream.model.atom import Provenance as Provenance
    from sealstream.model.atom import UnsignedAtom as UnsignedAtom
    from sealstream.model.binary import encode_binary as encode_binary
    from sealstream.model.codec import decode_atom as decode_atom
    from sealstream.model.codec import decode_entry as decode_entry
    from sealstream.model.codec import decode_intent as decode_intent
    from sealstream.model.codec import encode_json as encode_json
    from sealstream.model.entry import Message as Message
    from sealstream.model.entry import RunEnd as RunEnd
    from sealstream.model.entry import ToolCall as ToolCall
    from sealstream.model.intent import Intent as Intent
    from sealstream.model.intent import Observation as Observation
    from sealstream.model.intent import SealedIntent as SealedIntent
    from sealstream.model.intent import Span as Span
    from sealstream.model.intent import Verdict as Verdict
    from sealstream.model.journal import FoldSettings as FoldSettings
    from sealstream.operations.evaluate import evaluate as evaluate
    from sealstream.operations.explain import explain as explain
    from sealstream.operations.history_files import FileHistory as FileHistory
    from sealstream.operations.history_topics import TopicHistory as TopicHistory
    from sealstream.operations.offline import cluster_files as cluster_files
    from sealstream.operations.recall import recall_from as recall_from
    from sealstream.operations.redrive import redrive as redrive
    from sealstream.operations.rejected import RejectedFilter as RejectedFilter
    from sealstream.operations.rejected import read_rejected as read_rejected
    from sealstream.operations.repair.offsets import move_offsets as move_offsets
    from sealstream.operations.repair.positions import recover_positions as recover_positions
    from sealstream.operations.repair.snapshots import rebuild_snapshots as rebuild_snapshots
    from sealstream.operations.replay.diff import compare_replay as compare_replay
    from sealstream.operations.replay.intents import replay as replay
    from sealstream.operations.replay.selection import Selection as Selection
    from sealstream.operations.replay.what_if import WhatIf as WhatIf
    from sealstream.operations.replay.what_if import replay_what_if as replay_what_if
    from sealstream.operations.status.report import read_status as read_status
    from sealstream.operations.verify import verify_files as verify_files
    from sealstream.processor.settings import WorkerSettings as WorkerSettings
    from sealstream.processor.worker import run_worker as run_worker
    from sealstream.transcripts.records import read_records as read_records
    from sealstream.trust.keyring import default_keys as default_keys
    from sealstream.trust.keys import Key as Key
    from sealstream.trust.trust_file import Trust as Trust

_NAMES_IN = {
    "classifiers.chat": "ChatSettings",
    "classifiers.choice": "ClassifierSettings",
    "clustering.dispute": "Classifier Dispute",
    "clustering.rule": "Options cluster seal",
    "errors": "SealstreamError",
    "kafka.atoms": "atoms_of",
    "kafka.checkpoint": "Checkpoint",
    "kafka.connection": "Connection",
    "kafka.consumer": "subscribe",
    "kafka.delivery": "Delivery FailedCheck",
    "kafka.producer": "Producer",
    "kafka.run": "Run",
    "kafka.topics": "create_topics",
    "labels.engine": "Labeller",
    "labels.intent": "label_intent",
    "labels.request": "Correction",
    "labels.result": "Label",
    "labels.settings": "LabelSettings",
    "model.atom": "Atom Op Provenance UnsignedAtom",
    "model.binary": "encode_binary",
    "model.codec": "decode_atom decode_entry decode_intent encode_json",
    "model.entry": "Message RunEnd ToolCall",
    "model.intent": "Intent Observation SealedIntent Span Verdict",
    "model.journal": "FoldSettings",
    "operations.evaluate": "evaluate",
    "operations.explain": "explain",
    "operations.history_files": "FileHistory",
    "operations.history_topics": "TopicHistory",
    "operations.offline": "cluster_files",
    "operations.recall": "recall_from",
    "operations.redrive": "redrive",
    "operations.rejected": "RejectedFilter read_rejected",
    "operations.repair.offsets": "move_offsets",
    "operations.repair.positions": "recover_positions",
    "operations.repair.snapshots": "rebuild_snapshots",
    "operations.replay.intents": "replay",
    "operations.replay.diff": "compare_replay",
    "operations.replay.selection": "Selection",
    "operations.replay.what_if": "WhatIf replay_what_if",
    "operations.status.report": "read_status",
    "operations.verify": "verify_files",
    "processor.settings": "WorkerSettings",
    "processor.worker": "run_worker",
    "transcripts.records": "read_records",
    "trust.keyring": "default_keys",
    "trust.keys": "Key",
    "trust.trust_file": "Trust",
}
_MODULE_OF = {name: module for module, names in _NAMES_IN.items() for name in names.split()}

if not TYPE_CHECKING:  # a type checker would take any misspelt name for one of these
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'sealstream' has no attribute {name!r}")
        return getattr(importlib.import_module(f"sealstream.{_MODULE_OF[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
