"""The models behind `Sampler` and `Pruner`. They depend on NumPy and Optuna only."""
