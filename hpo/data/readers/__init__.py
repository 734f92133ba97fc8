"""Files to cells or arrays."""
