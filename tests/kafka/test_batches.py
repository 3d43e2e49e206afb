"""`kafka/batches.py` uses private parts of kafka-python. These tests notice when those change."""

from secrets import token_bytes

import pytest
from kafka import TopicPartition
from kafka.errors import MessageSizeTooLargeError, NotLeaderForPartitionError
from kafka.producer.sender import Sender

from sealstream.client.batch import Encoded
from sealstream.kafka.batches import queue_batches
from sealstream.kafka.clients import open_admin, open_producer
from sealstream.kafka.reading import Reader
from tests.support.worker import wait_for


@pytest.fixture
def target(bare_connection):
    topic = bare_connection.topic("atoms")
    small = {"num_partitions": 1, "replication_factor": 1, "configs": {"max.message.bytes": "2000"}}
    with open_admin(bare_connection) as admin:
        admin.create_topics({topic: small})
        wait_for(lambda: admin.describe_topics([topic])[0]["partitions"])
    return TopicPartition(topic, 0)


@pytest.mark.parametrize("batch_bytes", [1_500, 100_000], ids=["whole", "split by the broker's limit"])
def test_records_are_written_once_and_in_order_at_the_offsets_given(bare_connection, target, batch_bytes):
    records = [Encoded("atoms", token_bytes(300), (("n", b"%d" % n),), b"run") for n in range(20)]
    with open_producer(bare_connection, enable_idempotence=True, batch_size=batch_bytes) as producer:
        producer.send(target.topic, b"before")
        batches = queue_batches(producer, target, records)
        offsets = [offset for batch in batches for offset in batch.offsets(30)]
        producer.send(target.topic, b"after").get(30)
    with Reader(bare_connection) as reader:
        first, *written, last = reader.read("atoms", 0)
    assert (first.value, last.value) == (b"before", b"after")
    assert [Encoded("atoms", each.value, tuple(each.headers), each.key) for each in written] == records
    assert [each.offset for each in written] == offsets


def test_a_batch_whose_answer_was_lost_is_sent_again_and_written_once(bare_connection, target, monkeypatch):
    complete = Sender._complete_batch

    def lose_first_answer(sender, batch, answer):
        if batch.in_retry():
            complete(sender, batch, answer)
        else:
            sender._complete_batch_with_exception(batch, NotLeaderForPartitionError)

    monkeypatch.setattr(Sender, "_complete_batch", lose_first_answer)
    records = [Encoded("atoms", token_bytes(300)) for _ in range(10)]
    with open_producer(bare_connection, enable_idempotence=True, compression_type="zstd", batch_size=1_500) as producer:
        producer.partitions_for(target.topic)
        batches = queue_batches(producer, target, records)
        offsets = [offset for batch in batches for offset in batch.offsets(30)]
    with Reader(bare_connection) as reader:
        written = {each.offset: each.value for each in reader.read("atoms", 0)}
    assert len(batches) > 1 and all(batch.attempts for batch in batches)
    assert written == {offset: record.value for offset, record in zip(offsets, records, strict=True)}


@pytest.mark.parametrize("small_ones", [0, 3])
def test_a_refused_record_raises(bare_connection, target, small_ones):
    records = [Encoded("atoms", b"small")] * small_ones + [Encoded("atoms", token_bytes(5_000))]
    with open_producer(bare_connection, enable_idempotence=True) as producer:
        producer.partitions_for(target.topic)
        (batch,) = queue_batches(producer, target, records)
        with pytest.raises(MessageSizeTooLargeError):
            batch.offsets(30)
