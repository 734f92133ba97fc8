"""One config and a `Dataset` in, scores and a Keras model out."""
