"""Reads shell commands for the edits that they make. Nothing is run."""
