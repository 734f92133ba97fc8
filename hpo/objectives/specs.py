"""How the workers of each kind of objective start. Importing this must be quick."""

from hpo.objectives.backend_choice import has_jax_gpu
from hpo.training.kernels import Kernels
from hpo.workers.protocol import WorkerSpec

# An objective's module may download or prepare data for any length of time, and its trials may
# leave their results in temporary files.
FUNCTION_WORKER_SPEC = WorkerSpec(
    "hpo.objectives.function_runtime:FunctionRuntime",
    detect_hangs=False,
    remove_temporary_files=False,
    assigns_gpus=True,
)


def get_keras_worker_spec(kernels: Kernels) -> WorkerSpec:
    options = kernels.model_copy(update={"bfloat16": False})  # the others are fixed at the start
    if kernels.backend == "jax":
        runtime = "hpo.objectives.jax_runtime:JaxRuntime"
        return WorkerSpec(runtime, options, 1, assigns_gpus=has_jax_gpu(), is_multiplexed=True)
    return WorkerSpec("hpo.objectives.keras_runtime:KerasRuntime", options, threads=1)
