"""Which back end and kernels train a model: a fixed rule of the model family and the processor."""

import functools
from pathlib import Path

from pydantic import Field

from hpo.documents import Document
from hpo.settings.study import Backend


class Kernels(Document):
    """Everything besides the config and the seed that decides a run's exact numbers."""

    backend: Backend = "tensorflow"
    onednn: bool
    bfloat16: bool = False  # in the hidden layers while training; weights and scores stay float32
    threads: int = Field(1, ge=1, le=1024)


@functools.cache
def get_cpu_features() -> frozenset[str]:
    cpuinfo = Path("/proc/cpuinfo")
    return frozenset(cpuinfo.read_text().split() if cpuinfo.exists() else ())


def choose_kernels(
    model: str, images: bool = False, threads: int = 1, backend: Backend = "tensorflow"
) -> Kernels:
    if backend == "jax":
        return Kernels(backend=backend, onednn=False, threads=threads)
    features = get_cpu_features()
    # oneDNN always wins on convolutions; on dense layers only where it can use AVX-512.
    onednn = model not in ("linear", "mlp", "tabular") or "avx512f" in features
    # bfloat16 has 8 bits of precision: all that a pixel has, but less than a table's columns.
    bfloat16 = images and model in ("mlp", "cnn") and "avx512_bf16" in features
    return Kernels(onednn=onednn, bfloat16=bfloat16, threads=threads)
