"""Coding agents' signed edits, grouped into sealed intents."""
