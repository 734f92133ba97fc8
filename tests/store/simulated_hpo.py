"""The `hpo` command with synthetic learning curves in place of TensorFlow."""

import time

from hpo import runner
from hpo.cli import main
from tests.support.simulation import SimulatedPool


class ThrottledPool(SimulatedPool):
    """Leaves the CPU to the other processes of a test."""

    def poll(self, timeout):
        time.sleep(0.02)
        return super().poll(timeout)


if __name__ == "__main__":
    runner.open_pool = lambda request: ThrottledPool()
    main()
