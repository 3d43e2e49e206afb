"""Today's code takes over what each release left behind. `record.py` says how the samples were made."""

import collections
import contextlib
import hashlib
import json
import sqlite3
from pathlib import Path

import msgspec
import pytest
from kafka import KafkaAdminClient

from sealstream import IntentSummary, Producer, Trust, replay, subscribe
from tests.release import old_model
from tests.release.deployment import (
    Deployment,
    bodies,
    command,
    copy_out,
    of_topics,
    put_back,
    send_again,
    start_worker,
    wait_for_ends,
)
from tests.support.worker import read

STORED = Path(__file__).parents[1] / "stored"
INPUTS = ("atoms", "tool-calls")


@pytest.fixture(params=["v1", "v2"])
def old(request, bare_connection, home):
    """The release's topics are on the broker, and its files are in the home folder."""
    deployment = Deployment.load(STORED / request.param / "deployment.msgpack.gz")
    put_back(deployment, bare_connection)
    for name, content in deployment.home.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).touch(0o600)
        (home / name).write_bytes(content)
    intents = of_topics(deployment.stopped + deployment.later, "intents")
    (home / old_model.FILE).write_bytes(b"\n".join(each.value for each in intents))
    readdress_caches(home, bare_connection)
    return deployment


def readdress_caches(home, connection):
    """Receipts and release 1's index are tied to a broker's address and topic ids, so give them the copy's."""
    (receipts,) = home.glob(".cache/sealstream/receipts-v1/*.sqlite")
    with Producer(connection) as producer:
        destination = connection.servers, producer.topic_ids, [key.public_key for key in producer.keys]
    receipts.rename(receipts.with_stem(hashlib.sha256(msgspec.json.encode(destination)).hexdigest()[:32]))

    with contextlib.closing(KafkaAdminClient(bootstrap_servers=connection.bootstrap_servers)) as admin:
        topics = admin.describe_topics([connection.topic("labels"), connection.topic("intents")])
    ids = json.dumps(sorted(str(topic["topic_id"]) for topic in topics))
    origin = hashlib.sha256(f"topics {connection.bootstrap_servers} {connection.prefix}".encode()).hexdigest()
    for index in list(home.glob(".local/state/sealstream/index-v1-*.sqlite")):
        with contextlib.closing(sqlite3.connect(index, isolation_level=None)) as database:
            is_of_topics = database.execute("UPDATE positions SET position = ? WHERE source = 'topics'", [ids]).rowcount
        if is_of_topics:
            index.rename(index.with_stem(f"index-v1-{origin[:16]}"))


def keeping(old, new):
    """`new` without the JSON fields that were added since `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: keeping(old[name], value) for name, value in new.items() if name in old}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(keeping, old, new))
    return new


def by_run(records):
    values = collections.defaultdict(list)
    for record in records:
        values[record.key].append(record.value)
    return values


def ids_of(records):
    return sorted((each["type"], each["id"]) for each in bodies(records))


def label_ids(records):
    return ids_of(of_topics(records, "labels"))


def test_the_worker_finishes_open_runs_as_the_release_did_and_repeats_nothing(old, bare_connection, home):
    connection, whole = bare_connection, old.stopped + old.later
    repeats = [each for each in of_topics(old.stopped, *INPUTS) if each.key]  # all but the one that was rejected
    send_again(old, connection, repeats + of_topics(old.later, *INPUTS))
    with start_worker(connection, home, old_model.NAME) as worker:
        wait_for_ends(connection, 4)
        assert "folding the journal again" not in worker.log  # so the old snapshots were used
        assert ("no summaries are published" in worker.log) == ("summaries" not in old.ends)
        if summaries := of_topics(whole, "summaries"):
            read(connection, "summaries", len(summaries))
            assert ids_of(copy_out(connection, "summaries")) == ids_of(summaries)

    intents = of_topics(whole, "intents")
    assert by_run(copy_out(connection, "intents")) == by_run(intents)
    assert label_ids(copy_out(connection, "labels")) == label_ids(whole)
    assert len(copy_out(connection, "rejected")) == len(of_topics(old.stopped, "rejected")) == 1
    values = sorted(each.value for each in intents)
    assert sorted(each.value for each in replay(connection)) == values
    deliveries = list(
        subscribe(connection, from_beginning=True, stop_at_end=True, trust=Trust.load(home / "trust.toml"))
    )
    assert len(deliveries) == len(intents)


@pytest.mark.parametrize("old", ["v1"], indirect=True)
def test_summaries_begin_once_their_topic_is_created_and_admit_what_they_missed(old, bare_connection, home):
    connection = bare_connection
    command("topics", "create", connection=connection)
    send_again(old, connection, of_topics(old.later, *INPUTS))
    later = bodies(of_topics(old.later, "intents"))
    with start_worker(connection, home, old_model.NAME):
        wait_for_ends(connection, 4)
        read(connection, "summaries", len(later) + len({each["agent_run_id"] for each in later}))

    intents = of_topics(old.stopped + old.later, "intents")
    assert by_run(copy_out(connection, "intents")) == by_run(intents)
    assert label_ids(copy_out(connection, "labels")) == label_ids(old.stopped + old.later)
    trust = Trust.load(home / "trust.toml")
    with subscribe(connection, summaries=True, from_beginning=True, stop_at_end=True, trust=trust) as feed:
        records = list(feed)
    summaries = [each for each in records if isinstance(each, IntentSummary)]
    assert sorted(each.intent.id for each in summaries) == sorted(each["id"] for each in later)
    partial = [each for each in summaries if "before the worker kept summaries" in each.unknown.get("files", "")]
    assert {file.added for each in partial for file in each.files} == {None}
    for run, last in {each.run: each for each in records}.items():
        own = by_run(intents)[run.key]
        assert (last.status, last.intents, last.last_intent_id) == ("finished", len(own), json.loads(own[-1])["id"])


def test_commands_give_the_releases_answers_with_its_topics_index_and_store(old, bare_connection):
    connection = bare_connection
    replayed = command("replay", "--json", "--jobs", "1", connection=connection).encode().splitlines()
    assert sorted(replayed) == sorted(each.value for each in of_topics(old.stopped, "intents"))
    command("replay", "--diff", connection=connection)

    for arguments, printed in old.printed:
        output = command(*arguments, "--json", connection=connection).replace(connection.prefix, old.prefix)
        then, now = ([json.loads(line) for line in text.splitlines()] for text in (printed, output))
        assert then
        if arguments[0] == "recall":  # A score depends on the models and the date.
            then = [{name: each[name] for name in ("id", "title", "paths")} for each in then]
        if arguments[0] == "rejected":  # The copy has other timestamps.
            then = [{name: value for name, value in each.items() if "time" not in name} for each in then]
        assert keeping(then, now) == then, arguments


def test_old_keys_sign_as_they_did_and_old_receipts_hold_back_what_was_sent(old, bare_connection, home):
    connection = bare_connection
    growing = home / "logs/growing.jsonl"
    growing.write_bytes(old.grown_log)
    command("publish", home / "logs/sealed.jsonl", growing, "--only-new", connection=connection)

    sent = [each for each in copy_out(connection, *INPUTS) if each.offset >= old.ends[each.topic][each.partition]]
    expected = [each for each in of_topics(old.later, *INPUTS) if each.key.endswith(b"growing")]
    assert of_topics(expected, "atoms")
    assert by_run(of_topics(sent, "atoms")) == by_run(of_topics(expected, "atoms"))
    then, now = bodies(expected), bodies(sent)
    for body in then + now:
        body.get("details", {}).pop("reader", None)  # its version rises with any change to any importer
    assert keeping(then, now) == then


def test_the_releases_topics_can_be_backed_up_and_purged_and_their_open_runs_go_on(old, bare_connection, home):
    again = msgspec.structs.replace(bare_connection, prefix=f"{bare_connection.prefix}-again")
    command("backup", home / "backup", connection=bare_connection)
    command("restore", home / "backup", connection=again)
    command("purge", "--unnamed", "--yes", connection=bare_connection)
    for connection in (bare_connection, again):
        send_again(old, connection, of_topics(old.later, *INPUTS))
        with start_worker(connection, home, old_model.NAME):
            wait_for_ends(connection, 4)
        assert by_run(copy_out(connection, "intents")) == by_run(of_topics(old.stopped + old.later, "intents"))
        assert label_ids(copy_out(connection, "labels")) == label_ids(old.stopped + old.later)
