"""The records, their codecs and their limits. Nothing here does I/O."""
