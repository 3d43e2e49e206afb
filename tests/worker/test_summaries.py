import json
from collections import defaultdict

import pytest
from kafka import admin

from sealstream import Connection, IntentSummary, Producer, Run, RunEnded, Trust, recover_positions, subscribe
from sealstream.kafka.clients import open_admin
from sealstream.kafka.topics import create_topics
from sealstream.labels.records import decode_label_record
from sealstream.summaries.records import decode_summary
from tests.cli.test_examples import example
from tests.support.chat import FakeChat
from tests.support.publishing import sealstream
from tests.support.secure_broker import PREFIX, USER
from tests.support.sessions import Tape, look_around, summaries_of
from tests.support.vectors import SEALER
from tests.support.worker import Worker, read, send, wait_for
from tests.trust.test_acls import STORED_TRUST

ALL_STAGES = ("--stages", "intake,sealer,labeller", "--label-mode", "rules")


def begin(tape, name, **context):
    """A run whose first intent is sealed by the gap, and whose summary still waits for its tests."""
    run = tape.run(name, **context)
    run.message("user", f"Add the report named {name}")
    run.edit(f"{name}.py", "", "draft\n" * 200)  # more than the journal's excerpt holds
    run.edit(f"{name}.py", "draft\n" * 200, "final\n" * 150)
    look_around(run)
    return run


def finish(run):
    run.tool_call("bash", "pytest", test="passed")
    run.edit("index.py", "a\n", "b\n")
    run.close()


def published(connection, at_least):
    return [decode_summary(message.value()) for message in read(connection, "summaries", at_least)]


def by_run(records):
    runs = defaultdict(list)
    for record in records:
        runs[record.run].append(record)
    return runs


def test_summaries_come_once_and_whole_across_kills_of_the_worker_and_restarts_of_a_group(connection):
    tape, sent = Tape(), []

    def send_on():
        sent.extend(records := tape.take())
        send(connection, records)

    def consume():
        with subscribe(connection, summaries=True, group="bot", from_beginning=True, stop_at_end=True) as feed:
            records = list(feed)
            feed.commit()
        return records

    waiting = [begin(tape, f"waiting{number}") for number in range(5)]
    with Worker(connection, *ALL_STAGES) as worker:
        send_on()
        read(connection, "labels", 5 * 5)
        assert published(connection, 0) == []
        for number in range(60):
            finish(begin(tape, f"busy{number}"))
        send_on()
        published(connection, 1)
        worker.kill()
    for run in waiting:
        finish(run)
    send_on()
    with Worker(connection, *ALL_STAGES) as worker:
        published(connection, 100)
        consumed = consume()
        send(connection, sent[:200])
        finish(begin(tape, "last"))
        send_on()
        published(connection, 3 * 66)
    consumed += consume()
    expected = by_run(summaries_of(sent))
    assert by_run(published(connection, 0)) == by_run(consumed) == expected
    assert {(records[0].files[0].added, records[0].tests.outcome) for records in expected.values()} == {(150, "passed")}
    intents = {json.loads(each.value())["id"]: each.value() for each in read(connection, "intents")}
    for message in read(connection, "summaries"):
        assert (intent := json.loads(message.value()).get("intent")) is None or intents[intent["id"]] in message.value()

    with open_admin(connection) as client:
        client.delete_topics([connection.topic("positions")])
    wait_for(lambda: connection.topic("positions") not in _topics(connection))
    create_topics(connection)
    recover_positions(connection, confirmed=True)
    finish(begin(tape, "after-repair"))
    send_on()
    with Worker(connection, *ALL_STAGES):
        wait_for(lambda: any(each.agent_run_id == "after-repair" for each in published(connection, 3 * 67)))
    assert by_run(published(connection, 0)) == by_run(summaries_of(sent))


def _topics(connection):
    with open_admin(connection) as client:
        return client.list_topics()


def test_a_summary_has_the_title_that_a_chat_model_gave_before_a_restart(connection):
    tape = Tape()
    run = begin(tape, "sales")
    chat = FakeChat(lambda _: "Write the quarterly sales report")
    with chat, Worker(connection, *ALL_STAGES, "--label-mode", "llm", *chat.flags) as worker:
        send(connection, tape.take())
        (label,) = wait_for(lambda: [each for each in read(connection, "labels") if b'"intent_label"' in each.value()])
        worker.kill()
    finish(run)
    send(connection, tape.take())
    with Worker(connection, *ALL_STAGES):
        summary, *_ = published(connection, 3)
    label = decode_label_record(label.value())
    assert (summary.title, label.title_source) == (label.title, "llm")


def test_a_run_ends_as_failed_or_idle_and_again_after_a_late_intent(connection):
    tape = Tape()
    run = begin(tape, "slow")
    finish(run)
    late = next(each for each in reversed(tape.records) if hasattr(each, "ops"))
    begin(tape, "quiet")
    with Worker(connection, *ALL_STAGES, "--grace", "1s", "--idle", "3s"), Producer(connection) as producer:
        producer.send(*(each for each in tape.take() if each is not late))
        with pytest.raises(ZeroDivisionError), Run(producer, "broken") as broken:
            broken.edit("a.py", "", str(1 / 1))
            broken.edit("a.py", "", str(1 / 0))
        published(connection, 6)
        producer.send(late)
        records = published(connection, 8)
    ends = {
        run.agent_run_id: [isinstance(each, RunEnded) and (each.status, each.intents, each.complete) for each in own]
        for run, own in by_run(records).items()
    }
    assert ends == {
        "broken": [False, ("failed", 1, True)],
        "quiet": [False, ("idle", 1, True)],
        "slow": [False, ("finished", 1, False), False, ("finished", 2, True)],
    }


def test_tail_filters_summaries_and_refuses_one_that_the_sealers_key_did_not_sign(connection, tmp_path, capsys):
    tape = Tape()
    finish(begin(tape, "shop"))
    finish(begin(tape, "workshop", repository="github.com/acme/workshop", agent="codex"))
    SEALER.save(key := tmp_path / "sealer.pem")
    with Worker(connection, *ALL_STAGES, "--sealing-key", key):
        send(connection, tape.take())
        messages = read(connection, "summaries", 6)

    def tail(*flags, status=0):
        result = sealstream(connection, "tail", "--summaries", "--stop-at-end", *flags)
        assert result.exit_code == status, result.output
        return [json.loads(line)["agent_run_id"] for line in result.stdout.splitlines()]

    assert tail("--repository", "shop") == tail("--repository", "Acme/shop.git") == ["shop"] * 3
    assert tail("--agent", "codex") == ["workshop"] * 3
    assert (len(tail("--since", "2000-01-01")), tail("--until", "2000-01-01")) == (6, [])
    assert sorted(tail("--path", "shop.py")) == ["shop", "shop", "workshop"]
    assert "need --summaries" in sealstream(connection, "tail", "--agent", "codex").output
    for _ in range(2):
        exec(example("summaries", connection), {})
    untested, end = capsys.readouterr().out.splitlines()
    assert (untested.endswith("['index.py']"), end) == (True, "shop finished after 2 intents")

    send(connection, [messages[0].value().replace(b'"passed"', b'"failed"', 1), b"{}"], "summaries")
    assert len(tail("--trust-file", STORED_TRUST, status=1)) == 6
    with subscribe(
        connection, summaries=True, from_beginning=True, stop_at_end=True, trust=Trust.load(STORED_TRUST)
    ) as feed:
        assert sum(isinstance(each, IntentSummary) for each in feed) == 4


def test_a_worker_that_may_not_write_summaries_says_so_and_goes_on_until_it_may(secure):
    connection = secure.connection("PLAIN", prefix=f"{PREFIX}-summaries")
    superuser = Connection(f"127.0.0.1:{secure.plain_port}", connection.prefix)
    topic = admin.ResourcePattern(admin.ResourceType.TOPIC, connection.topic("summaries"))
    denials = [
        admin.ACL(f"User:{USER}", "*", operation, admin.ACLPermissionType.DENY, topic)
        for operation in (admin.ACLOperation.CREATE, admin.ACLOperation.WRITE)
    ]
    with open_admin(superuser) as client:
        assert not client.create_acls(denials)["failed"]
    assert "summaries" not in create_topics(connection, 1)
    assert "summaries" in create_topics(superuser)
    tape = Tape()
    finish(begin(tape, "shop"))
    send(superuser, tape.take())
    with Worker(
        connection, *ALL_STAGES, *(f"-X{name}={value}" for name, value in connection.properties.items())
    ) as worker:
        read(superuser, "labels", 6)
        assert "no summaries are published" in worker.log
        assert "starting it again" not in worker.log
        assert read(superuser, "summaries") == []
        with open_admin(superuser) as client:
            client.delete_acls(denials)
        worker.wait_for_log("the processes start again")
        wait_for(lambda: worker.log.count("the worker is ready") == 2, "the new processes")
        finish(begin(tape, "blog"))
        send(superuser, tape.take())
        assert {each.agent_run_id for each in published(superuser, 3)} == {"blog"}
