"""The web view and the HTTP API."""
