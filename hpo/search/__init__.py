"""Which config to try next, for how long, and when to prune it. It names no parameter."""
