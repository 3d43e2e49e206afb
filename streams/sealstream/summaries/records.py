"""The records of the `summaries` topic. Each is JSON, with a `type` and a `version`. Times are RFC 3339, in UTC."""

from typing import Literal

import msgspec
from msgspec import Struct

from sealstream.errors import InvalidRecord, StorageError
from sealstream.fold.tally import RunStatus
from sealstream.model.cloud_events import event_headers
from sealstream.model.codec import decode_json
from sealstream.model.entry import ChangeKind, Natural
from sealstream.model.ids import Id, RunId
from sealstream.model.intent import SealedIntent

VERSION = 1
PAYLOAD_TYPE = "application/vnd.sealstream.summary.v1+json"


class TokenCount(Struct, frozen=True):
    """`input` does not include the `cached` tokens."""

    input: Natural
    output: Natural
    cached: Natural


class FileSummary(Struct, frozen=True, kw_only=True):
    """A file's net change. Counts that are not `exact` come from the edits' own text, without the rest of the file."""

    path: str
    kind: ChangeKind | None = None
    moved_from: str | None = None
    added: Natural | None = None
    removed: Natural | None = None
    exact: bool = False
    reverted: bool = False
    is_agents_own: bool = False


class CommitSummary(Struct, frozen=True):
    """A commit that the agent made. `hash` may be the short one that git printed."""

    hash: str | None
    subject: str | None


class TestSummary(Struct, frozen=True):
    """How the last run of tests after the last edit ended, and how many runs passed and failed."""

    outcome: Literal["passed", "failed", "not_run", "unknown"]
    passed: Natural = 0
    failed: Natural = 0
    with_later_edits: bool = False


class _Record(Struct, frozen=True, kw_only=True, tag_field="type"):
    version: Literal[1] = 1
    id: Id
    transcript_ref: str
    agent_run_id: str
    owner: str | None = None  # who signed the whole run, by the worker's trust file
    repository: str | None = None
    branch: str | None = None
    agent: str | None = None
    model: str | None = None
    metadata: dict[str, str] = {}
    ended_at: str | None = None

    @property
    def run(self) -> RunId:
        return RunId(self.transcript_ref, self.agent_run_id)


class IntentSummary(_Record, frozen=True, kw_only=True, tag="intent_summary"):
    """A sealed intent with what is known of it. `unknown` names each field that is not, or not wholly, and says why."""

    started_at: str | None = None
    title: str
    action_type: str
    domain: str
    tokens: TokenCount | None = None
    files: tuple[FileSummary, ...] = ()
    commits: tuple[CommitSummary, ...] | None = None
    tests: TestSummary = TestSummary("unknown")
    unknown: dict[str, str] = {}
    intent: SealedIntent


class RunEnded(_Record, frozen=True, kw_only=True, tag="run_ended"):
    """A run has stopped, with `intents` in all. If it goes on, it ends again with the next `number`."""

    status: RunStatus
    number: Natural
    intents: Natural
    last_intent_id: Id | None
    complete: bool


SummaryRecord = IntentSummary | RunEnded


class _Head(Struct):
    version: int = VERSION


_records: msgspec.json.Decoder[SummaryRecord] = msgspec.json.Decoder(SummaryRecord)
_heads = msgspec.json.Decoder(_Head)


def encode_summary(record: SummaryRecord) -> bytes:
    return msgspec.json.encode(record)


def decode_summary(data: bytes, place: str = "the summaries") -> SummaryRecord:
    """Check the intent inside too. Raise `InvalidRecord` for a damaged record, and `StorageError` for a newer one."""
    if (version := decode_json(_heads, data, "a summary").version) > VERSION:
        raise StorageError(f"{place}: a summary of version {version}; a later release may read it")
    record = decode_json(_records, data, "a summary")
    if isinstance(record, IntentSummary):
        record.intent.verify()
        if (record.intent.run, record.intent.seal.owner) != (record.run, record.owner):
            raise InvalidRecord(f"the summary names another run or owner than its intent {record.intent.id} does")
    return record


def repository_suffix(name: str) -> str:
    """What a filter looks for at the end of a slash and a case-folded repository: `/shop` or `/acme/shop`."""
    return "/" + name.casefold().strip("/").removesuffix(".git")


def summary_headers(record: SummaryRecord) -> list[tuple[str, bytes]]:
    return event_headers(record.id, str(record.__struct_config__.tag), record.version)
