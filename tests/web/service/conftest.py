import shutil

import pytest

from hpo.documents import read_document
from tests.support.postgres import postgres_server, postgres_url  # noqa: F401
from tests.support.server import Server
from tests.support.simulation import simulate_study

BUILDER = """\
import keras

def build(params, input_shape, outputs):
    return keras.Sequential(
        [keras.Input(input_shape), keras.layers.Flatten(), keras.layers.Dense(outputs)]
    )
"""
OBJECTIVE = """\
import math
import os

def objective(trial):
    trial.suggest_float("x", 0, 1)
    trial.set_user_attr("loss", math.nan)
    trial.set_user_attr("study", __file__)
    trial.set_user_attr("directory", os.getcwd())
    return trial.number, math.inf if trial.number == 2 else trial.number
"""


@pytest.fixture(scope="session")
def space(tiny_space):
    return read_document(tiny_space)


@pytest.fixture(scope="session")
def server(tmp_path_factory, tiny_space, tiny_data):
    """Shared: give each study its own name, and leave none running.

    It holds the study `from/a shell`, whose data lies outside the server's data directory.
    """
    directory = tmp_path_factory.mktemp("server")
    (directory / "data").mkdir()
    shutil.copy(tiny_data, directory / "data")
    (directory / "data" / "link.npz").symlink_to(tiny_data)
    (directory / "nets.py").write_text(BUILDER)
    (directory / "unlisted.py").write_text(BUILDER)
    (directory / "code").mkdir()
    (directory / "code" / "train.py").write_text(OBJECTIVE)
    storage = directory / "studies" / "hpo.db"
    simulate_study(
        study="from/a shell", space=tiny_space, data=tiny_data, trials=5, storage=storage
    )
    flags = ("--data-folder", "data", "--builder", "nets.py:build", "--workers", 1)
    flags += ("--objective", "code/train.py:objective")
    with Server(directory, *flags, "--max-upload", 2) as running:
        yield running
    assert "Traceback" not in running.log.read_text()


@pytest.fixture
def own_server(tmp_path, tiny_data):
    directory = tmp_path / "server"
    directory.mkdir()
    with Server(directory, "--data-folder", tiny_data.parent, "--workers", 1) as running:
        yield running
