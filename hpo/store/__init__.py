"""Studies in Optuna storage, and their model files."""
