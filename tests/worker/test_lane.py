import asyncio
from types import SimpleNamespace

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.record.memory_records import MemoryRecords

from sealstream.kafka.connection import Connection
from sealstream.worker.runtime import lane as lane_module
from sealstream.worker.runtime.lane import Lane, Output, batches_of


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


def test_slow_steps_give_other_tasks_a_turn_after_each_and_quick_ones_seldom(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(lane_module, "time", clock)

    async def turns_given(seconds_a_step):
        lane, turns = Lane(TopicPartition("a.journal", 0), "group", Connection(), None, asyncio.Event()), []
        for step in range(100):
            asyncio.get_running_loop().call_soon(lambda step=step: turns.append(step))
            clock.now += seconds_a_step
            await lane.give_way()
        given = len(turns)
        await lane.close()
        return given

    assert (asyncio.run(turns_given(0.01)), asyncio.run(turns_given(0.000_001))) == (100, 1)
