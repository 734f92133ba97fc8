"""An LSTM's loop over time as one kernel in each direction, which needs no trace of the cell."""

from typing import Any

import keras
import tensorflow as tf


def supports_lstm(layer: keras.Layer) -> bool:
    return (
        type(layer) is keras.layers.LSTM
        and layer.activation is keras.activations.tanh
        and layer.recurrent_activation is keras.activations.sigmoid
        and layer.use_bias
        and layer.cell.implementation == 2  # one input dropout mask, and no recurrent dropout
        and layer.dropout < 1
    )


def run_lstm(
    layer: keras.layers.LSTM,
    sequences: tf.Tensor,
    initial_state: list[tf.Tensor],
    mask: Any,
    training: bool = False,
) -> Any:
    """`layer.inner_loop`: the last output, all outputs and the last states."""
    if any(leaf is not None for leaf in keras.tree.flatten(mask)):
        return keras.layers.LSTM.inner_loop(layer, sequences, initial_state, mask, training)
    cell = layer.cell
    x = tf.transpose(sequences, (1, 0, 2))
    if training and cell.dropout:
        x *= cell.get_dropout_mask(sequences[:, 0])
    if layer.go_backwards:
        x = tf.reverse(x, [0])
    kernel = tf.concat([cell.kernel, cell.recurrent_kernel], axis=0)
    h, cs = _apply_block_lstm(x, *initial_state, kernel, tf.convert_to_tensor(cell.bias))
    last_output = h[-1]
    return last_output, tf.transpose(h, (1, 0, 2)), [last_output, cs[-1]]


@tf.custom_gradient  # type: ignore[untyped-decorator]
def _apply_block_lstm(
    x: tf.Tensor, h_prev: tf.Tensor, cs_prev: tf.Tensor, w: tf.Tensor, b: tf.Tensor
) -> Any:
    """The gradient that TensorFlow registers for this kernel assumes another order of the gates."""
    unused = tf.zeros(w.shape[1] // 4)
    inputs = {
        "seq_len_max": tf.shape(x, tf.int64)[0], "x": x, "h_prev": h_prev, "cs_prev": cs_prev,
        "w": w, "b": b, "wci": unused, "wcf": unused, "wco": unused, "use_peephole": False,
    }  # fmt: skip
    outputs = tf.raw_ops.BlockLSTMV2(**inputs)

    def compute_gradients(h_grad: tf.Tensor, cs_grad: tf.Tensor) -> tuple[tf.Tensor, ...]:
        result = tf.raw_ops.BlockLSTMGradV2(
            **inputs, **outputs._asdict(), h_grad=h_grad, cs_grad=cs_grad
        )
        return result.x_grad, result.h_prev_grad, result.cs_prev_grad, result.w_grad, result.b_grad

    return (outputs.h, outputs.cs), compute_gradients
