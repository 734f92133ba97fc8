"""The examples of docs/data.md, run as they stand but with fewer trials."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs" / "data.md").read_text()


def run_example(hpo, title):
    pattern = rf"## Example: {title}\n.*?<<'EOF'\n(.*?)EOF\n(.*?)```"
    script, commands = re.search(pattern, PAGE, re.DOTALL).groups()
    subprocess.run([sys.executable, "-c", script], cwd=hpo.directory, check=True)
    commands = commands.replace("--trials 20", "--trials 1 --workers 1")
    return [hpo(*shlex.split(line)[1:]) for line in commands.splitlines()]


def test_the_table_example(hpo):
    run, _, predicted = run_example(hpo, "a table")
    assert "in 5 folds" in run.stderr
    assert "'id'" in run.stderr
    labels = predicted.stdout.split()
    assert (len(labels), labels[0], labels[-1]) == (5, "malignant", "benign")


def test_the_image_example(hpo):
    *_, predicted = run_example(hpo, "a directory of images")
    lines = [line.split("\t") for line in predicted.stdout.splitlines()]
    assert {Path(file) for file, _ in lines} == {
        path.relative_to(hpo.directory) for path in (hpo.directory / "digits" / "7").iterdir()
    }
    assert sum(label == "7" for _, label in lines) > 0.8 * len(lines)
