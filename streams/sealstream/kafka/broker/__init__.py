"""A real Kafka on loopback, for trials and tests."""
