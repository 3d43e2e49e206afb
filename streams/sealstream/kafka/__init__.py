"""Connections, topics, the producer and the consumer."""
