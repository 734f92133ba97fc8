from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

from hpo.gpus import MEMORY_LIMIT_VARIABLE
from hpo.training.batches import Tensors
from hpo.training.config import Config
from hpo.training.kernels import Kernels
from hpo.training.networks import build_network
from hpo.training.runtime import assign_gpu


@pytest.mark.parametrize(("slot", "expected"), [(0, "a"), (1, "b"), (2, "c"), (3, "a")])
def test_slots_take_the_gpus_in_turn_with_memory_growth(slot, expected):
    visible, growth = {}, {}
    config = SimpleNamespace(
        list_physical_devices=lambda kind: ["a", "b", "c"],
        set_visible_devices=visible.__setitem__,
        experimental=SimpleNamespace(set_memory_growth=growth.__setitem__),
    )
    assign_gpu(config, slot)
    assert (visible, growth) == ({expected: "GPU"}, {expected: True})


def test_a_memory_limit_replaces_memory_growth(monkeypatch):
    monkeypatch.setenv(MEMORY_LIMIT_VARIABLE, "900")
    devices = {}
    config = SimpleNamespace(
        list_physical_devices=lambda kind: ["a"],
        set_visible_devices=lambda *_: None,
        LogicalDeviceConfiguration=tf.config.LogicalDeviceConfiguration,
        set_logical_device_configuration=devices.__setitem__,
    )
    assign_gpu(config, 1)
    assert devices["a"][0].memory_limit == 900


@pytest.mark.parametrize(("megabytes", "dtype"), [("1", tf.float16), ("0", tf.uint8)])
def test_images_for_a_gpu_train_to_the_same_weights(digits, monkeypatch, megabytes, dtype):
    """Without a GPU, soft placement keeps the float16 copy on the CPU."""
    monkeypatch.setenv(MEMORY_LIMIT_VARIABLE, megabytes)
    with monkeypatch.context() as patch:
        patch.setattr(tf.config, "get_visible_devices", lambda kind: ["a"])
        tensors = Tensors(digits.data)
    assert tensors.x.dtype == dtype
    config, fold = Config(model="linear", params={"shift": 1}), digits.data.folds[0]
    networks = [build_network(config, digits.data.schema) for _ in range(2)]
    networks[1].set_weights(networks[0].get_weights())
    for network, source in zip(networks, (digits, tensors), strict=True):
        loop = source.create_loop(network, config.training, 0, Kernels(onednn=True))
        loop.train_batches(fold, fold.train.reshape(-1, 32), 0, 10)
    np.testing.assert_array_equal(*(network.get_weights()[0] for network in networks))
