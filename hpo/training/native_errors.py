"""The exception classes of Keras' back end, for modules that must not import TensorFlow."""

import keras

MEMORY_ERRORS: tuple[type[Exception], ...] = (MemoryError,)
WRITE_ERRORS: tuple[type[Exception], ...] = (OSError,)

if keras.backend.backend() == "tensorflow":
    import tensorflow as tf

    MEMORY_ERRORS += (tf.errors.ResourceExhaustedError,)
    WRITE_ERRORS += (tf.errors.OpError,)  # Keras writes vocabularies through tf.io
