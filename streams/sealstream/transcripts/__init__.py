"""Importers for coding agents' logs."""
