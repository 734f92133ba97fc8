"""The HTTP API and its job queue."""
