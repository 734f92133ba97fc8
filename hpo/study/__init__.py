"""The study loop: budgets, resuming, the winner, confirmation and refit."""
