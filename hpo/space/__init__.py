"""Search spaces: their YAML format, domains and parameters."""
