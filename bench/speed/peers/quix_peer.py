"""The job on Quix Streams: exactly once, with its RocksDB state. Start more processes to use more cores."""

import os

import rules
from quixstreams import Application
from signatures import verified

prefix = os.environ["PREFIX"]
app = Application(
    broker_address=os.environ["BOOTSTRAP"],
    consumer_group=prefix,
    auto_offset_reset="earliest",
    processing_guarantee="exactly-once",
    commit_interval=1.0,
    consumer_poll_timeout=0.1,
    # With the defaults, a full queue pauses fetching for a second, and a rebalance waits for a 3 s heartbeat.
    consumer_extra_config={
        "fetch.queue.backoff.ms": 10,
        "fetch.wait.max.ms": 50,
        "heartbeat.interval.ms": 500,
        "session.timeout.ms": 10_000,
    },
    producer_extra_config={"linger.ms": 50},
    state_dir=f"{os.environ['STATE_DIR']}/{os.getpid()}",
    loglevel="WARNING",
)
atoms = app.dataframe(app.topic(f"{prefix}.atoms", value_deserializer="bytes")).apply(verified).filter(bool)
entries = app.dataframe(app.topic(f"{prefix}.tool-calls", value_deserializer="bytes")).apply(rules.decode_entry)
intents = atoms.concat(entries).apply(lambda record, state: rules.collect(state, record), stateful=True, expand=True)
intents.to_topic(app.topic(f"{prefix}.intents"))

if __name__ == "__main__":
    app.run()
