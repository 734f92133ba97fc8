"""The search of a declared space, whose configs are known before their trials start."""
