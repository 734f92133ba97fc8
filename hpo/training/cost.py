"""What a config costs, estimated from its shape so that no decision depends on a clock.

The unit is a second of one current server core. Only ratios matter: under `--time` the search
measures how the actual machine compares.
"""

import itertools
import math
from dataclasses import dataclass

from hpo.data.dataset import Dataset
from hpo.schema import DatasetMetadata
from hpo.space.parameters import Linear, Tabular, Training
from hpo.training.architecture import lay_out
from hpo.training.best_epoch import MAX_SNAPSHOT_ROWS, SNAPSHOT_FRACTIONS
from hpo.training.linear_model import estimate_fit_seconds
from hpo.training.tabular.layout import create_layout

SECONDS_PER_TRIAL = 0.2
_SECONDS_PER_STEP_AND_LAYER = 12e-6
_SECONDS_PER_MULTIPLICATION = 0.85e-11
_SECONDS_PER_PARAMETER_UPDATE = 3.5e-10
_SECONDS_PER_ACTIVATION = 8e-10
# A builder's shape is unknown until a worker calls it, so all its configs count as a small MLP.
_SECONDS_PER_STEP_OF_BUILDER = 3e-4
_SECONDS_PER_ROW_OF_BUILDER = 5e-6
# The same for `tabular`, whose layers include their activation and dropout.
_TABULAR_SECONDS_PER_STEP_AND_LAYER = 4e-5
_TABULAR_SECONDS_PER_MULTIPLICATION = 2.2e-11
_TABULAR_SECONDS_PER_PARAMETER_UPDATE = 1.5e-9
_TABULAR_SECONDS_PER_ACTIVATION = 5e-10
_SECONDS_PER_ENCODED_VALUE = 1e-8
_PENALTY_FIT_COUNT = 8  # of linear models, to choose the penalty of `linear_init`


@dataclass(frozen=True)
class Cost:
    step: float
    total: float
    parameters: int | None = None
    memory: int = 0  # bytes while training


def get_batch_size(params: Training, rows: int) -> int:
    return min(params.batch_size, rows)


def count_total_steps(params: Training, rows: int) -> int:
    return max(1, round(params.epochs * rows / get_batch_size(params, rows)))


def estimate_cost(params: Training, data: DatasetMetadata) -> Cost:
    batch_size = get_batch_size(params, data.train_rows)
    steps = count_total_steps(params, data.train_rows) * data.folds
    if not isinstance(params, Linear):
        step = _SECONDS_PER_STEP_OF_BUILDER + batch_size * _SECONDS_PER_ROW_OF_BUILDER
        return Cost(step, SECONDS_PER_TRIAL + steps * step)
    layers = lay_out(params, data.inputs)
    parameters = sum(layer.parameters for layer in layers)
    products = [layer.multiplications for layer in layers if layer.multiplications]
    # Forward, weight gradient and input gradient; the first layer needs no input gradient.
    multiplications = 3 * sum(products) - products[0]
    activations = sum(math.prod(layer.shape) for layer in layers)
    passes = 1
    if params.adversarial:  # forward and back to the inputs, before the step itself
        passes, multiplications = 2, multiplications + 2 * sum(products)
    step = (
        passes
        * (
            len(layers) * _SECONDS_PER_STEP_AND_LAYER
            + batch_size * activations * _SECONDS_PER_ACTIVATION
        )
        + parameters * _SECONDS_PER_PARAMETER_UPDATE
        + batch_size * multiplications * _SECONDS_PER_MULTIPLICATION
    )
    return Cost(
        step,
        SECONDS_PER_TRIAL + steps * step,
        parameters,
        estimate_memory(parameters, batch_size * activations),
    )


def estimate_tabular_cost(params: Tabular, data: Dataset) -> Cost:
    """Unlike the other families' layers, these depend on the values in the columns."""
    layout, metadata = create_layout(params, data), data.metadata
    widths, parameters = layout.layer_widths, layout.parameter_count
    batch_size = get_batch_size(params, metadata.train_rows)
    products = [fan_in * fan_out for fan_in, fan_out in itertools.pairwise(widths)]
    # Only learned embeddings and members need the gradient of the first layer's inputs.
    has_input_gradient = widths[0] > layout.fixed_width or params.members > 1
    multiplications = 3 * sum(products) - (not has_input_gradient) * products[0]
    activations = (
        (2 + 2 * has_input_gradient + 4 * (params.members > 1)) * widths[0]
        + 8 * layout.periodic_width
        + 3 * sum(widths[1:])
    )
    row = multiplications * _TABULAR_SECONDS_PER_MULTIPLICATION
    row += activations * _TABULAR_SECONDS_PER_ACTIVATION
    setup = get_tabular_setup_seconds(metadata)
    encoding = layout.encoded_width * _SECONDS_PER_ENCODED_VALUE
    if layout.is_encoded_once:
        setup, encoding = setup + layout.row_count * encoding, 0
    if layout.has_linear_init:
        fit_count = metadata.folds + _PENALTY_FIT_COUNT
        setup += fit_count * estimate_fit_seconds(metadata.train_rows, layout.fixed_width)
    step = (
        (len(widths) + 2 * has_input_gradient) * _TABULAR_SECONDS_PER_STEP_AND_LAYER
        + (parameters + bool(params.l1_penalty) * products[0])
        * _TABULAR_SECONDS_PER_PARAMETER_UPDATE
        + batch_size * (row + encoding)
    )
    steps = count_total_steps(params, metadata.train_rows) * metadata.folds
    snapshot_rows = metadata.validation_rows
    inferred_rows = metadata.folds * metadata.test_rows
    if metadata.folds == 1:
        inferred_rows += snapshot_rows
        snapshot_rows = min(snapshot_rows, MAX_SNAPSHOT_ROWS)
    inferred_rows += len(SNAPSHOT_FRACTIONS) * snapshot_rows
    # Inference runs every member, at a third of a training row's time.
    total = setup + steps * step + inferred_rows * (params.members * row / 3 + encoding)
    snapshot_memory = 4 * parameters * len(SNAPSHOT_FRACTIONS) * metadata.folds
    memory = estimate_memory(parameters, batch_size * sum(widths)) + snapshot_memory
    return Cost(step, total, parameters, memory)


def get_tabular_setup_seconds(data: DatasetMetadata) -> float:
    """Tracing, and building, saving and verifying a network for each fold."""
    return 0.6 + 0.15 * data.folds


def estimate_memory(parameters: int, activations: int = 0) -> int:
    # float32 weights, gradients, two optimizer slots and two copies while saving.
    return 4 * (6 * parameters + 3 * activations)
