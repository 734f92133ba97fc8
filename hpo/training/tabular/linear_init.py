"""Starting the linear path at the exact regularized solution.

Gradient descent does not reach it on strongly correlated columns.
"""

import statistics
from dataclasses import replace

import keras
import numpy as np

from hpo.data.dataset import IDENTITY_SCALING, Array, Dataset, Fold
from hpo.training.linear_model import LinearProblem
from hpo.training.tabular.preprocessing import Preprocessing

_MAX_ROWS = 20_000  # of each side of a fold
# So many folds choose the penalty; one for a wide table, since a fit is cubic in the width.
_PENALTY_FOLD_COUNT, _MAX_NARROW_WIDTH = 3, 500


class LinearInitializer:
    def __init__(self, preprocessing: Preprocessing, data: Dataset) -> None:
        self._preprocessing, self._data = preprocessing, data
        is_wide = preprocessing.layout.fixed_width > _MAX_NARROW_WIDTH
        self._penalty = statistics.median_high(
            self._create_problem(fold).choose_penalty()[0]
            for fold in data.folds[: 1 if is_wide else _PENALTY_FOLD_COUNT]
        )

    def initialize_network(self, network: keras.Model, fold: Fold, logit_offsets: Array) -> None:
        """The other paths' output weights become 0, so `network` starts as the linear model."""
        coefficients = self._create_problem(fold).fit_model(self._penalty)
        output = network.get_layer("output")
        kernel = np.zeros(output.kernel.shape, np.float32)
        if self._preprocessing.layout.has_skip:
            network.get_layer("skip").set_weights([coefficients[:-1]])
        else:
            kernel[: len(coefficients) - 1] = coefficients[:-1]
        output.set_weights([kernel, (coefficients[-1] + logit_offsets).astype(np.float32)])

    def _create_problem(self, fold: Fold) -> LinearProblem:
        (layout, encoder, target), data = self._preprocessing, self._data
        rng = np.random.default_rng(0)
        sides = [rng.permutation(side)[:_MAX_ROWS] for side in (fold.train, fold.validation)]
        rows = np.concatenate(sides)
        sample = replace(
            data,
            x=encoder.encode_rows(np, data.x[rows])[:, : layout.fixed_width],
            y=target.transform_targets(data.y[rows]) if target else data.y[rows],
            weights=data.get_weights(rows),
        )
        train, validation = np.split(np.arange(len(rows)), [len(sides[0])])
        sample_fold = Fold(train, validation, IDENTITY_SCALING)
        return LinearProblem(sample, sample_fold, layout.params.target_quantile)
