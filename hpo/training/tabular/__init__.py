"""The `tabular` family: a fixed encoding of the columns, then a network with learned embeddings."""
