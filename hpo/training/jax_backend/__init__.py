"""Training built-in families with JAX, many trials in one compiled call."""
