"""Real runs, with real workers and real signals."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from tests.support.command import wait_until
from tests.support.runs import BackgroundRun, read_stored_trials

BUILDER = """\
import os, pathlib, signal, time
import keras

def is_first_call(name):
    marker = pathlib.Path(name)
    new = not marker.exists()
    marker.touch()
    return new

def build(params, input_shape, outputs):
    behavior = params["behavior"]
    if behavior == "fatal" or (behavior == "killed_once" and is_first_call("was-killed")):
        os.kill(os.getpid(), signal.SIGKILL)
    if behavior == "stuck" or (behavior == "waiting" and is_first_call("is-waiting")):
        time.sleep(1000)
    if behavior == "broken":
        raise ValueError("no such layer")
    scale = float("nan") if behavior == "nan" else 1.0
    units = 10**12 if behavior == "huge" else outputs
    layers = [keras.layers.Flatten(), keras.layers.Rescaling(scale), keras.layers.Dense(units)]
    return keras.Sequential([keras.Input(input_shape), *layers])
"""


@pytest.fixture
def write_builder(hpo, tiny_data):
    """The flags for a study whose builder misbehaves as its parameter `behavior` says."""

    def flags(*names, extra_params=""):
        (hpo.directory / "faulty.py").write_text(BUILDER)
        starts = ", ".join(f"{{behavior: {name}}}" for name in names)
        (hpo.directory / "faulty.yaml").write_text(
            f"model: faulty.py:build\nstart: [{starts}]\n"
            f"params: {{behavior: [{', '.join(names)}], epochs: 1, {extra_params}}}\n"
        )
        return "--space", "faulty.yaml", "--data", tiny_data, "--workers", 1, "--pruner", "none"

    return flags


def list_endings(hpo):
    return [(trial.params["behavior"], trial.ending) for trial in read_stored_trials(hpo)]


def test_four_workers_give_exactly_the_trials_asked_for_in_silence(hpo, tiny_space, tiny_data):
    flags = "--space", tiny_space, "--data", tiny_data, "--trials", 10, "--workers", 4
    with BackgroundRun(hpo, *flags) as run:
        wait_until(lambda: len(run.workers()) == 4)
        wait_until(lambda: read_stored_trials(hpo))
        if hasattr(os, "sched_getaffinity"):  # unpinned, so two runs never share a core by force
            assert all(
                set(worker.cpu_affinity()) == os.sched_getaffinity(0) for worker in run.workers()
            )
        code, _, stderr = run.end()
    assert code == 0
    assert [trial.is_counted for trial in read_stored_trials(hpo)] == [True] * 10
    noise = re.compile(r"(?i)tensorflow|cuda|onednn|retrac|absl|warning|^[IWEF]\d{4} ", re.M)
    assert not noise.search(stderr)


def test_a_study_survives_kills_nan_errors_and_huge_models(hpo, write_builder):
    names = "killed_once", "fatal", "nan", "broken", "huge", "fine"
    result = hpo("run", *write_builder(*names), "--trials", 20)
    assert sorted(list_endings(hpo)) == [
        ("broken", "error"),
        ("fatal", "lost"),
        ("fatal", "lost"),
        ("fine", "finished"),
        ("huge", "unfit"),
        ("killed_once", "finished"),
        ("killed_once", "lost"),
        ("nan", "diverged"),
    ]
    for reason in ("killed by signal 9", "NaN", "no such layer", "memory", "space is used up"):
        assert reason in result.stderr
    assert hpo.json("best")["params"]["behavior"] in ("fine", "killed_once")


def test_a_study_where_every_trial_fails_stops_early_with_the_first_cause(hpo, write_builder):
    flags = write_builder("broken", extra_params="learning_rate: {low: 1e-3, high: 1e-2}")
    error = hpo("run", *flags, "--trials", 500, code=1).stderr.split("Error: ", 1)[1]
    assert "The first was 0: ValueError: no such layer" in error.split("Trials keep failing")[1]
    assert len(read_stored_trials(hpo)) == 10


def test_trial_time_cuts_off_a_long_trial_and_a_stuck_one(hpo, write_builder):
    flags = write_builder("stuck", "fine", extra_params="batch_size: 1")
    space = hpo.directory / "faulty.yaml"
    space.write_text(space.read_text().replace("epochs: 1", "epochs: 10000"))
    result = hpo("run", *flags, "--trials", 2, "--trial-time", "1s", code=1)
    assert list_endings(hpo) == [("stuck", "out_of_time"), ("fine", "out_of_time")]
    assert "past the trial time of 1 s" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_in_mid_trial_loses_nothing(hpo, write_builder, number):
    flags = *write_builder("fine", "waiting"), "--trials", 2
    with BackgroundRun(hpo, *flags) as run:
        wait_until(
            lambda: (hpo.directory / "is-waiting").exists() and len(read_stored_trials(hpo)) == 2
        )
        code, stdout, _ = run.end(number)
    if number != signal.SIGKILL:
        assert code == 128 + number
        assert "trial 0" in stdout
        assert list_endings(hpo) == [("fine", "finished"), ("waiting", "interrupted")]
        return
    assert Path(hpo.json("best")["model"]).exists()
    hpo("run", *flags)
    assert list_endings(hpo) == [
        ("fine", "finished"),
        ("waiting", "interrupted"),
        ("waiting", "finished"),
    ]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_while_the_workers_load_leaves_nothing(hpo, tiny_space, tiny_data, number):
    with BackgroundRun(hpo, "--space", tiny_space, "--data", tiny_data, "--workers", 1) as run:
        wait_until(run.workers)
        code, _, _ = run.end(number)
    assert code == (-number if number == signal.SIGKILL else 128 + number)


def test_a_signal_as_a_study_resumes_shows_the_best_so_far(hpo, finished):
    shutil.copytree(finished.directory / "studies", hpo.directory / "studies")
    with BackgroundRun(hpo, "--study", "small-tiny", "--trials", 5000) as run:
        wait_until(run.workers)
        code, stdout, _ = run.end(signal.SIGTERM)
    assert code == 143
    assert "Winner of small-tiny" in stdout


def test_too_little_time_says_how_much_is_needed(hpo, tiny_space, tiny_data):
    flags = "--space", tiny_space, "--data", tiny_data, "--workers", 1
    result = hpo("run", *flags, "--time", "1s", code=1)
    assert int(re.search(r"one needs about (\d+) s", result.stderr)[1]) > 1


def test_a_worker_that_cannot_load_tensorflow_says_why(hpo, tiny_space, tiny_data):
    (hpo.directory / "tensorflow.py").write_text("raise ImportError('libcudart is missing')")
    hpo.env["PYTHONPATH"] = os.pathsep.join([str(hpo.directory), hpo.env.get("PYTHONPATH", ".")])
    result = hpo("run", "--space", tiny_space, "--data", tiny_data, "--workers", 1, code=1)
    assert "workers failed to start" in result.stderr
    assert "libcudart is missing" in result.stderr


def test_a_model_too_large_for_memory_is_refused_before_it_is_built(hpo, tiny_data):
    space = "model: mlp\nparams: {depth: 20, width: [8, 60000], epochs: 0.1}"
    (hpo.directory / "wide.yaml").write_text(space)
    hpo("run", "--space", "wide.yaml", "--data", tiny_data, "--workers", 1, "--time", "100d")
    small, large = sorted(read_stored_trials(hpo), key=lambda trial: trial.params["width"])
    assert (small.ending, large.ending) == ("finished", "unfit")
    assert re.match(r"it needs about [\d,.]+ GB of memory", large.reason)
