"""Random numbers for dropout and noise, as windows of a buffer that is drawn once.

Drawing them at every step takes up to a third of it. A step instead reads the window that starts
at a random offset.
"""

import numpy as np

_WINDOW_COUNT = 2**14
_ALIGNMENT = 32  # a window that starts on a 64-byte boundary is read without a copy


def draw_window_starts(rng: np.random.Generator, steps: int) -> np.typing.NDArray[np.int32]:
    return rng.integers(_WINDOW_COUNT, size=(steps, 1), dtype=np.int32) * np.int32(_ALIGNMENT)


def get_buffer_length(window_length: int) -> int:
    return window_length + _WINDOW_COUNT * _ALIGNMENT
