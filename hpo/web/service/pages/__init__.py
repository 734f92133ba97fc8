"""The service's pages, rendered on the server."""
