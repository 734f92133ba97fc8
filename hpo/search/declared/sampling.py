"""Drawing configs from a declared space at random."""

import random
from collections.abc import Iterator

from hpo.space.parameters import Params
from hpo.space.space import Space

_RANDOM_SAMPLE_COUNT = 300  # enough to find the few configs that a tight size limit leaves
_MAX_ENUMERATED_CONFIGS = 50_000


def sample_random_config(space: Space, rng: random.Random) -> Params:
    return space.build_config(lambda _, domain: domain.get_value(rng.random()))


def sample_remaining_configs(space: Space, rng: random.Random) -> Iterator[Params]:
    """Random configs and then, if the space is small enough, all of them."""
    yield from (sample_random_config(space, rng) for _ in range(_RANDOM_SAMPLE_COUNT))
    if space.size_bound <= _MAX_ENUMERATED_CONFIGS:
        yield from space.enumerate_configs()
