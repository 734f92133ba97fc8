"""All that a `tabular` model computes before and after its networks. The folds share it."""

from typing import NamedTuple

from hpo.data.dataset import Dataset
from hpo.space.parameters import Tabular
from hpo.training.tabular.encoding import Encoder, create_encoder
from hpo.training.tabular.layout import Layout, create_layout
from hpo.training.tabular.targets import TargetTransform, fit_target_transform


class Preprocessing(NamedTuple):
    layout: Layout
    encoder: Encoder
    target: TargetTransform | None  # of a regression


def fit_preprocessing(params: Tabular, data: Dataset) -> Preprocessing:
    layout = create_layout(params, data)
    target = fit_target_transform(params, data) if data.schema.task == "regression" else None
    return Preprocessing(layout, create_encoder(layout), target)
