import asyncio

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition, conn
from aiokafka.consumer import fetcher
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.memory_records import MemoryRecords

from sealstream.worker.runtime.clients import aiokafka_options, fetch_bare_records


def fetched_from_offset_1():
    builder = DefaultRecordBatchBuilder(2, 0, 0, -1, -1, 0, 1_000)
    for offset, value in enumerate([b"read before", b"", None]):
        builder.append(offset, 7, b"key", value, [])
    batch = MemoryRecords(bytes(builder.build()))
    return list(fetcher.PartitionRecords(TopicPartition("t", 0), batch, [], 1, None, None, True, 1))


def test_bare_records_say_what_aiokafka_s_copies_would(monkeypatch):
    # This has both put back, and fails if aiokafka renames either.
    monkeypatch.setattr(fetcher, "PartitionRecords", fetcher.PartitionRecords)
    monkeypatch.setattr(conn, "READER_LIMIT", conn.READER_LIMIT)
    copies = fetched_from_offset_1()
    fetch_bare_records()
    bare = fetched_from_offset_1()
    assert [isinstance(record, ConsumerRecord) for record in copies + bare] == [True, True, False, False]
    fields = [(record.offset, record.timestamp, record.key, record.value) for record in copies + bare]
    assert fields == [(1, 7, b"key", b""), (2, 7, b"key", None)] * 2


def test_a_paused_consumer_fetches_nothing_ahead_and_skips_nothing(connection):
    """The edge pauses it to let records gather. Were the first fetched ahead, the rest would come a fetch later."""

    async def gathered():
        source = TopicPartition(connection.topic("atoms"), 0)
        async with (
            AIOKafkaProducer(**aiokafka_options(connection)) as producer,
            AIOKafkaConsumer(**aiokafka_options(connection), auto_offset_reset="earliest") as consumer,
        ):
            await producer.send_and_wait(source.topic, b"before", partition=0)
            consumer.assign([source])
            assert await consumer.getmany(timeout_ms=60_000)
            consumer.pause(source)
            for value in (b"first", b"second"):
                await producer.send_and_wait(source.topic, value, partition=0)
            consumer.resume(source)
            return [record.value for record in (await consumer.getmany(timeout_ms=60_000))[source]]

    assert asyncio.run(gathered()) == [b"first", b"second"]
