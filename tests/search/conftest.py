"""Fixtures for studies on synthetic learning curves."""

import pytest

from tests.support.simulation import simulate_study


@pytest.fixture
def run(tmp_path, tiny_data):
    """Simulates a study; a space may be given as the lines of its `params`."""

    def run(space="mlp", pool=None, **flags):
        if isinstance(space, list):
            (tmp_path / "mine.yaml").write_text("model: mlp\nparams:\n  " + "\n  ".join(space))
            space = tmp_path / "mine.yaml"
        named = {} if space is None else {"space": space, "data": tiny_data}
        return simulate_study(pool, storage=tmp_path / "hpo.db", **named | flags)

    return run
