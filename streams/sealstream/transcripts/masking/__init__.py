"""Finds secrets, and hides them before a text is hashed."""
