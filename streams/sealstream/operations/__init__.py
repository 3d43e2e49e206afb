"""Replay, inspection and repair."""
