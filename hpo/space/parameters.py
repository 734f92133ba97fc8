"""The vocabulary of spaces and configs: each parameter's meaning, limits and default."""

import re
from collections.abc import Collection
from typing import Annotated, Any, ClassVar, Literal

from pydantic import ConfigDict, Field, PlainValidator, field_validator

from hpo.documents import Document

Value = bool | int | float | str | None
Params = dict[str, Value]

_DEFAULT_RATES = {"sgd": 0.2, "momentum": 0.05, "rmsprop": 1e-3, "adam": 3e-3, "adamw": 3e-3}
# The parameters that a model's `compile` call can set instead.
LOSS_PARAMETERS = ("loss", "label_smoothing")
_OPTIMIZER_ATTRIBUTES = ("momentum", "beta_2", "weight_decay")
OPTIMIZER_PARAMETERS = (
    "optimizer",
    "learning_rate",
    "lr_schedule",
    "lr_decay",
    *_OPTIMIZER_ATTRIBUTES,
)


def _parse_sizes(value: Any) -> int | str:
    text = str(value).removesuffix(".0")
    if not re.fullmatch(r"[1-9]\d*(-[1-9]\d*)*", text):
        raise ValueError("should be a whole number above 0, or one per layer as in 1000-500")
    return text if "-" in text else int(text)


Sizes = Annotated[int | str, PlainValidator(_parse_sizes)]
Share = Annotated[float, Field(gt=0, le=1)]
BelowOne = Annotated[float, Field(ge=0, lt=1)]


class Training(Document):
    """How any model is trained."""

    # Epochs of a search's base length on 55,000 rows.
    short_epochs: ClassVar[float] = 4

    loss: Literal["cross_entropy", "mse"] = "cross_entropy"
    label_smoothing: BelowOne = 0.0
    class_weight: Literal["none", "balanced"] = "none"
    optimizer: Literal["sgd", "momentum", "rmsprop", "adam", "adamw"] = "adam"
    learning_rate: Annotated[float, Field(gt=0)] | None = None
    momentum: BelowOne = 0.9
    beta_2: BelowOne = 0.999
    weight_decay: float = Field(0.0, ge=0)
    lr_schedule: Literal["constant", "exponential", "cosine", "one_cycle"] = "one_cycle"
    lr_decay: Share = 0.95
    batch_size: int = Field(128, ge=1)
    epochs: float = Field(4, gt=0, le=100_000)
    shift: int = Field(0, ge=0)
    # Of a regression: the loss is the pinball loss at this level, not the squared error. `Config`
    # sets it from the metric.
    target_quantile: Annotated[float, Field(gt=0, lt=1)] | None = None

    @field_validator("*", mode="before")
    @classmethod
    def _convert_to_lowercase(cls, value: Any) -> Any:
        return value.lower() if isinstance(value, str) else value

    @property
    def peak_rate(self) -> float:
        return self.learning_rate or _DEFAULT_RATES[self.optimizer]

    @property
    def schedule_arguments(self) -> tuple[str, float, float, float]:
        """The arguments of `compute_learning_rates` that follow the steps."""
        return self.lr_schedule, self.peak_rate, self.lr_decay, self.epochs

    @property
    def optimizer_momentum(self) -> float:
        """As in Keras, `sgd` and `rmsprop` have no momentum unless the config sets one."""
        is_optional = self.optimizer in ("sgd", "rmsprop")
        return 0.0 if is_optional and "momentum" not in self.model_fields_set else self.momentum

    @property
    def keras_optimizer(self) -> tuple[str, dict[str, float]]:
        """The class in `keras.optimizers` that makes the same updates, and its options."""
        adam = {"beta_1": self.momentum, "beta_2": self.beta_2}
        momentum = {"momentum": self.optimizer_momentum}
        name, options = {
            "sgd": ("SGD", momentum),
            "momentum": ("SGD", momentum),
            "rmsprop": ("RMSprop", momentum),
            "adam": ("Adam", adam),
            "adamw": ("AdamW", adam),
        }[self.optimizer]
        has_decay = self.weight_decay or name == "AdamW"  # whose default is not 0
        return name, options | ({"weight_decay": self.weight_decay} if has_decay else {})

    def get_optimizer_overrides(self, names: Collection[str]) -> dict[str, float]:
        """The values of those `names` that are attributes of a Keras optimizer."""
        return {name: getattr(self, name) for name in _OPTIMIZER_ATTRIBUTES if name in names}

    def get_schedule_override(
        self, names: Collection[str]
    ) -> tuple[str, float | None, float, float] | None:
        """As `schedule_arguments`, where only `names` apply. None keeps an optimizer's own rate."""
        peak_rate = self.learning_rate if "learning_rate" in names else None
        if "lr_schedule" in names:
            return self.lr_schedule, peak_rate, self.lr_decay, self.epochs
        return None if peak_rate is None else ("constant", peak_rate, self.lr_decay, self.epochs)


class Custom(Training):
    """A user's builder: it receives any additional parameter."""

    model_config = ConfigDict(extra="allow")
    short_epochs: ClassVar[float] = 2

    input_scaling: Literal["auto", "scaled", "raw"] = "auto"


class Linear(Training):
    weight_init: Literal[
        "glorot_uniform", "he_normal", "lecun_normal", "normal", "truncated_normal", "zeros"
    ] = "glorot_uniform"
    weight_scale: float = Field(0.1, gt=0)
    bias_init: Literal["zeros", "constant", "normal"] = "zeros"
    bias_scale: float = 0.1
    input_keep_prob: Share = 1.0
    input_noise: float = Field(0.0, ge=0)
    adversarial: float = Field(0.0, ge=0)


class Mlp(Linear):
    depth: int | None = Field(None, ge=1, le=100)
    width: Sizes = 256
    activation: Literal["relu", "tanh", "elu", "gelu", "sigmoid"] = "relu"
    keep_prob: Share = 1.0
    batch_norm: bool = False
    recalibrate: bool = False


class Cnn(Mlp):
    """`depth` counts convolution blocks; `width` and `keep_prob` describe the dense head."""

    short_epochs: ClassVar[float] = 1

    filters: Sizes = 16
    kernel_size: Sizes = 3
    convolutions: int = Field(1, ge=1, le=10)
    downsample: Literal["max_pool", "stride"] = "max_pool"
    width: Sizes = 128


class Tabular(Training):
    """A network for tables. With `depth` 0 it is linear in the encoded features."""

    short_epochs: ClassVar[float] = 5

    numeric_scaling: Literal["robust", "standard"] = "robust"
    numeric_embedding: Literal["piecewise_linear", "periodic", "none"] = "piecewise_linear"
    bins: int = Field(16, ge=2, le=256)
    frequencies: int = Field(8, ge=1, le=256)
    frequency_scale: float = Field(0.3, gt=0)
    category_embedding_size: int = Field(8, ge=0, le=256)  # 0 keeps every column one-hot
    depth: int = Field(2, ge=0, le=100)
    width: int = Field(128, ge=1)
    activation: Literal["relu", "silu", "tanh", "elu", "gelu", "sigmoid"] = "relu"
    keep_prob: Share = 1.0
    input_keep_prob: Share = 1.0
    l1_penalty: float = Field(0.0, ge=0)
    linear_skip: bool = True
    linear_init: bool = False
    members: int = Field(1, ge=1, le=64)
    best_epoch: bool = True
    target_transform: Literal["none", "log"] = "none"


FAMILIES: dict[str, type[Training]] = {"linear": Linear, "mlp": Mlp, "cnn": Cnn, "tabular": Tabular}


def get_family(model: str) -> type[Training]:
    return FAMILIES.get(model, Custom)
