"""What a builder's model expects of its inputs, targets and training, as a worker finds it."""

from typing import Any, Literal

from hpo.documents import Document
from hpo.schema import Schema

# "uncentered" is scaled without an offset, so that 0 and the sign are preserved.
type ScalingMode = Literal["scaled", "uncentered", "raw"]


class InputHandling(Document):
    scaling: ScalingMode = "scaled"
    id_channels: tuple[int, ...] = ()  # indices in the last axis, which are raw in any mode
    is_integer: bool = False  # the model is called with int32


class ModelInterface(Document):
    """The defaults describe a built-in family. Tuples are empty where all items are defaults."""

    converts_layout: bool = False  # it takes the data's sequences as images, or the reverse
    inputs: tuple[InputHandling, ...] = ()
    head_order: tuple[int, ...] = ()  # indices in its flattened outputs, in the targets' order
    head_widths: tuple[int, ...] = ()
    outputs_probabilities: bool = False
    target_scalings: tuple[ScalingMode, ...] = ()  # for each target of a regression
    # How its compiled loss takes the labels; None if hpo's loss applies.
    compiled_loss: Literal["indices", "vectors"] | None = None
    loss_scale: float = 1.0  # offsets the effect of the target's scaling on that loss's gradient
    # The config's parameters that change its compiled optimizer; None if hpo's optimizer applies.
    optimizer_overrides: tuple[str, ...] | None = None


DEFAULT_INTERFACE = ModelInterface()


def get_adapter_arguments(schema: Schema, interface: ModelInterface) -> dict[str, Any]:
    """The fields of `hpo.training.adapter.Adapter`, whose module imports Keras."""
    inputs = enumerate(interface.inputs)
    return {
        "has_exclusive_classes": schema.has_exclusive_classes,
        "head_widths": interface.head_widths or (schema.outputs,),
        "head_order": interface.head_order or (0,),
        "outputs_probabilities": interface.outputs_probabilities,
        "input_shapes": tuple(spec.shape for spec in schema.input_specs),
        "input_names": tuple(key for key in schema.input_keys if isinstance(key, str)),
        "integer_inputs": tuple(index for index, handling in inputs if handling.is_integer),
    }
