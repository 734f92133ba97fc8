"""The dashboard, the service, its client, and authentication."""
