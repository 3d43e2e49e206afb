"""Mends snapshots, offsets and positions, while no worker is live."""
