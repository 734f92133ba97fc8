"""What a trial runs: the user's function, the user's Keras builder or a built-in family."""
