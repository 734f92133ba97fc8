"""The widths of a `tabular` network, computed without loading Keras."""

import itertools
from dataclasses import dataclass

from hpo.data.dataset import Dataset
from hpo.data.profile import CategoryProfile, NumericProfile
from hpo.space.parameters import Tabular
from hpo.training.linear_model import is_affordable

# Of all numeric embeddings together: a wider table gets fewer features for each column.
_MAX_EMBEDDING_FEATURES = 1024
# A number with few and frequent values, such as a list price, gets a bin for each value.
_MAX_DISCRETE_VALUES, _MIN_ROWS_PER_VALUE = 128, 100
_MAX_ENCODED_VALUES = 25_000_000
_MAX_ONE_HOT_WIDTH = 64  # a column with more categories has a learned embedding


@dataclass(frozen=True)
class Layout:
    """The encoded features come in the order of the first five fields."""

    numbers: tuple[NumericProfile, ...]  # scaled; the first `continuous_count` have embeddings
    bin_counts: tuple[int, ...]  # of the piecewise-linear encoding of each continuous number
    indicators: tuple[NumericProfile, ...]  # of missing values
    one_hot: tuple[CategoryProfile, ...]
    embedded: tuple[CategoryProfile, ...]  # each as an index in the embedding table
    continuous_count: int
    frequency_count: int  # of the periodic embedding of each continuous number
    params: Tabular
    outputs: int
    row_count: int

    @property
    def fixed_width(self) -> int:
        """Of the features that the first layer takes as they are encoded."""
        one_hot_width = sum(len(column.shares) for column in self.one_hot)
        return len(self.numbers) + sum(self.bin_counts) + len(self.indicators) + one_hot_width

    @property
    def encoded_width(self) -> int:
        return self.fixed_width + len(self.embedded)

    @property
    def is_encoded_once(self) -> bool:
        """Larger data is encoded batch by batch, inside the training graph."""
        return self.row_count * self.encoded_width <= _MAX_ENCODED_VALUES

    @property
    def periodic_width(self) -> int:
        return self.continuous_count * self.frequency_count

    @property
    def category_count(self) -> int:
        return sum(column.count for column in self.embedded)

    @property
    def layer_widths(self) -> list[int]:
        """From the first layer's inputs to the outputs."""
        params = self.params
        learned = self.periodic_width + len(self.embedded) * params.category_embedding_size
        return [self.fixed_width + learned, *[params.width] * params.depth, self.outputs]

    @property
    def has_skip(self) -> bool:
        return self.params.linear_skip and self.params.depth > 0 and self.fixed_width > 0

    @property
    def has_linear_init(self) -> bool:
        params = self.params
        has_path = self.has_skip or (params.depth == 0 and params.members == 1)
        is_solvable = self.fixed_width > 0 and is_affordable(self.fixed_width, self.outputs)
        return params.linear_init and has_path and is_solvable

    @property
    def parameter_count(self) -> int:
        params, widths = self.params, self.layer_widths
        return (
            sum((fan_in + 1) * fan_out for fan_in, fan_out in itertools.pairwise(widths))
            + 2 * self.periodic_width
            + self.category_count * params.category_embedding_size
            + self.has_skip * self.fixed_width * self.outputs
            + (params.members > 1) * params.members * (widths[0] + widths[-2])
        )


def create_layout(params: Tabular, data: Dataset) -> Layout:
    profile = data.profile
    continuous = [number for number in profile.numbers if len(number.values) > 2]
    limit = _MAX_EMBEDDING_FEATURES // max(1, len(continuous))
    is_periodic = params.numeric_embedding == "periodic" and bool(continuous)
    max_value_count = min(_MAX_DISCRETE_VALUES, len(data.folds[0].train) // _MIN_ROWS_PER_VALUE)

    def count_bins(value_count: int) -> int:
        if params.numeric_embedding != "piecewise_linear" or limit < 2:
            return 0
        return min(value_count - 1, limit, limit if value_count <= max_value_count else params.bins)

    def is_embedded(category: CategoryProfile) -> bool:
        is_large = category.count > min(_MAX_ONE_HOT_WIDTH, len(category.shares))
        return is_large and params.category_embedding_size > 0

    return Layout(
        numbers=(*continuous, *(number for number in profile.numbers if len(number.values) <= 2)),
        bin_counts=tuple(count_bins(len(number.values)) for number in continuous),
        indicators=tuple(number for number in profile.numbers if 0 < number.missing_share < 1),
        one_hot=tuple(itertools.filterfalse(is_embedded, profile.categories)),
        embedded=tuple(filter(is_embedded, profile.categories)),
        continuous_count=len(continuous),
        frequency_count=min(params.frequencies, limit) if is_periodic else 0,
        params=params,
        outputs=data.schema.outputs,
        row_count=len(data.x),
    )
