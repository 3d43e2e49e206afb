"""The job on plain Faust: an agent and a Table. Run it with `worker --without-web`."""

import logging
import os

import faust
import rules
from signatures import verified

prefix = os.environ["PREFIX"]
app = faust.App(
    prefix,
    broker=f"kafka://{os.environ['BOOTSTRAP']}",
    datadir=f"{os.environ['STATE_DIR']}/{os.getpid()}",
    processing_guarantee=os.environ.get("GUARANTEE", "at_least_once"),  # "exactly_once" repeated intents after a kill.
    topic_partitions=3,
    topic_disable_leader=True,
    key_serializer="raw",
    value_serializer="raw",
    broker_commit_interval=1.0,
    broker_heartbeat_interval=0.5,
    broker_session_timeout=10,
    broker_max_poll_records=2000,
    producer_linger=0.05,
    producer_max_batch_size=256 * 1024,
    stream_recovery_delay=0,
    cython_optimizations=True,
    web_enabled=False,
    web_bind="127.0.0.1",
)
atoms, entries, intents = f"{prefix}.atoms", f"{prefix}.tool-calls", app.topic(f"{prefix}.intents")
table = app.Table("runs", key_type=bytes, value_type=bytes)


class RunState:
    """One run's part of the table."""

    def __init__(self, run):
        self.prefix = run + b"|"

    def get_bytes(self, key):
        return table.get(self.prefix + key.encode())

    def set_bytes(self, key, value):
        table[self.prefix + key.encode()] = value

    def delete(self, key):
        del table[self.prefix + key.encode()]


@app.agent(app.topic(atoms, entries))
async def seal(stream):
    async for event in stream.events():
        record = verified(event.value) if event.message.topic == atoms else rules.decode_entry(event.value)
        if record:
            for intent in rules.collect(RunState(event.key), record):
                await intents.send(key=event.key, value=rules.encode(intent))


if __name__ == "__main__":
    logging.disable(logging.DEBUG)  # Or the worker builds, then drops, debug records for each message sent.
    app.producer.buffer.max_messages = 10_000  # At the default of 100, Faust keeps pausing and warning.
    app.main()
