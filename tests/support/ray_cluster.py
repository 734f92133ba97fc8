"""The loopback Ray cluster, with a token that every command of a test inherits.

with RayCluster(cpus=1) as cluster:
    node = cluster.add_node(cpus=2)
    ...  # --ray cluster.address
    node.kill()
"""

import contextlib
import os
import secrets

import psutil

from hpo.workers.ray.loopback import LoopbackCluster, LoopbackNode

TOKEN = os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex())


class RayNode(LoopbackNode):
    def actors(self):
        """The processes of hpo's actors."""
        actors = []
        for process in self.list_processes():
            with contextlib.suppress(psutil.Error):
                if "".join(process.cmdline()).startswith("ray::WorkerActor"):
                    actors.append(process)
        return actors


class RayCluster(LoopbackCluster):
    node_class = RayNode

    def __init__(self, cpus=1, gpus=0):
        super().__init__(TOKEN, cpus, gpus)

    def actors(self):
        return [actor for node in self.nodes for actor in node.actors()]
