import asyncio

from aiokafka import AIOKafkaProducer
from aiokafka.record.memory_records import MemoryRecords

from sealstream.worker.runtime.lane import Output, batches_of


def test_outputs_keep_their_order_in_batches_and_one_larger_than_a_batch_goes_alone():
    async def batched(outputs):
        producer = AIOKafkaProducer(max_batch_size=1_000)
        batches = list(batches_of(producer, outputs))
        await producer.stop()
        return [
            (topic, [record.key for record in MemoryRecords(bytes(batch._build())).next_batch()])
            for topic, _, batch in batches
        ]

    sizes = [("state", 400), ("intents", 1), ("state", 400), ("state", 3_000_000), ("state", 400), ("intents", 1)]
    outputs = [Output(topic, 0, b"%d" % number, bytes(size)) for number, (topic, size) in enumerate(sizes)]
    assert asyncio.run(batched(outputs)) == [
        ("state", [b"0", b"2"]),
        ("state", [b"3"]),
        ("intents", [b"1", b"5"]),
        ("state", [b"4"]),
    ]
