import compileall
import gc
import os
from pathlib import Path

import numpy as np
import pytest

from hpo.data.load import MNIST
from hpo.store.database import Store
from tests.support.browser import chromium
from tests.support.command import Command
from tests.support.simulation import simulate_study

TINY_SPACE = """\
model: mlp
params:
  depth: 1
  width: {low: 8, high: 32}
  optimizer: [adam, sgd]
  learning_rate:
    - {low: 3e-3, high: 3e-2, log: true, when: {optimizer: [adam]}}
    - {low: 1e-2, high: 1.0, log: true, when: {optimizer: [sgd]}}
  batch_size: 64
  epochs: 2
"""


def pytest_configure():
    # Under PYTHONDONTWRITEBYTECODE, each of some hundred processes would compile hpo again.
    compileall.compile_dir(Path(__file__).parents[1] / "hpo", quiet=2)
    # As the command does: TensorFlow leaves much to walk over, and idle threads spin.
    gc.set_threshold(100_000)
    for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ.setdefault(name, "1")


@pytest.fixture(scope="session")
def tiny_data(tmp_path_factory):
    """An NPZ file of 3,000 + 500 MNIST digits at 14x14, which train in milliseconds."""
    path = tmp_path_factory.mktemp("data") / "tiny.npz"
    with np.load(MNIST) as mnist:
        x, y = mnist["x_train"][:3500, ::2, ::2], mnist["y_train"][:3500]
    np.savez(path, x_train=x[:3000], y_train=y[:3000], x_test=x[3000:], y_test=y[3000:])
    return path


@pytest.fixture(scope="session")
def tiny_space(tmp_path_factory):
    path = tmp_path_factory.mktemp("spaces") / "small.yaml"
    path.write_text(TINY_SPACE)
    return path


@pytest.fixture
def hpo(tmp_path):
    """The real command, in an empty directory."""
    return Command(tmp_path)


@pytest.fixture(scope="session")
def finished(tmp_path_factory, tiny_space, tiny_data):
    """The command, in a directory with the trained study `small-tiny`. Leave it unchanged."""
    command = Command(tmp_path_factory.mktemp("finished"))
    command("run", "--space", tiny_space, "--data", tiny_data, "--trials", 12, "--workers", 1)
    return command


@pytest.fixture(scope="module")
def browser():
    """Not for the session: while Playwright runs, nothing else can start an event loop."""
    with chromium() as browser:
        yield browser


@pytest.fixture
def storage(tmp_path):
    return tmp_path / "studies" / "hpo.db"


@pytest.fixture
def simulated(storage, tiny_space, tiny_data):
    """Runs a study on synthetic curves in the `hpo` fixture's directory."""
    with Store(str(storage)) as store:

        def run(pool=None, **flags):
            usual = {"space": tiny_space, "data": tiny_data, "trials": 10, "study": "s"}
            return store.open(simulate_study(pool, storage=storage, **usual | flags).study.name)

        yield run
