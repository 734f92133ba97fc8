"""Each recipe in full, beside the figure that its tutorial published.

python -m benchmarks.recipes
"""

import json
import subprocess
import sys

from benchmarks.tables import format_table

PUBLISHED = {
    "softmax-mse": "about 91%",
    "softmax-xent": "about 93%",
    "tanh-mlp": "98.43%",
    "conv-5x5": "99.2%",
    "conv-strided": "none",
}


def row(recipe: str) -> list[object]:
    command = [sys.executable, "-m", "hpo", "train", recipe, "--json"]
    result = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    measured = [f"{result['test']:.2%}", result["seconds"], result["kernels"]["threads"]]
    return [f"`{recipe}`", PUBLISHED[recipe], *measured]


if __name__ == "__main__":
    header = ["recipe", "published", "test accuracy", "seconds", "threads"]
    print(format_table(header, map(row, sys.argv[1:] or PUBLISHED)))
