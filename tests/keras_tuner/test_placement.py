"""Where trials run, and that a script cannot tell the difference."""

import functools
import logging
import os
import signal
import threading
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import hpo
import hpo.keras_tuner as kt
from hpo.keras_tuner import launcher

IN_WORKERS = "Trials run in 2 workers."


class FunctionTuner(kt.GridSearch):
    """Its trials have the indexes 0, 1 and 2."""

    def run_trial(self, trial, function, *args):
        return function(self, trial.hyperparameters.Int("index", 0, 2), *args)


@pytest.fixture
def search(capsys):
    """Returns the scores. The last note must contain `expected_note`."""

    def run(expected_note, function, *args, tuner_class=FunctionTuner, **options):
        run.tuner = tuner_class(project_name="p", overwrite=True, **options)
        run.tuner.search(function, *args)
        run.output = capsys.readouterr()
        assert expected_note in run.output.err.splitlines()[-1]
        return [trial.score for trial in run.tuner.oracle.trials.values()]

    return run


def test_a_list_that_trials_append_to_is_complete_and_no_trial_runs_twice(search):
    seen = []

    def append_index(tuner, index):
        seen.append(index)
        return len(seen)

    assert search("because the code changes seen.", append_index) == [1, 2, 3]
    assert len(hpo.load(storage="p/hpo.db").study.trials) == 3


def test_a_list_on_the_tuner_is_complete(search):
    class ListingTuner(FunctionTuner):
        def __init__(self, **options):
            super().__init__(**options)
            self.scores = []

        def run_trial(self, *args):
            self.scores.append(super().run_trial(*args))
            return self.scores[-1]

    search("the code changes tuner.scores.", lambda _, index: index, tuner_class=ListingTuner)

    assert search.tuner.scores == [0, 1, 2]


def test_a_change_in_a_later_trial_moves_the_search_to_the_caller(search):
    def keep_index(tuner, index):
        if index:
            tuner.index_sum = getattr(tuner, "index_sum", 0) + index
        return index

    assert search("because a trial changes tuner", keep_index) == [0, 1, 2]
    assert search.tuner.index_sum == 3


def test_explicit_workers_warn_of_a_change_and_keep_running(search):
    def fill_array(tuner, index, array):
        array[index] = 1
        return index

    assert search(IN_WORKERS, fill_array, np.zeros(3), workers=2) == [0, 1, 2]
    assert "Warning: a trial changes an argument of search." in search.output.err


def test_state_that_a_hook_sets_reaches_the_trial(search):
    class CountingTuner(FunctionTuner):
        started_count = 0

        def on_trial_begin(self, trial):
            self.started_count += 1

    def get_count(tuner, index):
        return tuner.started_count

    assert search("a hook of the tuner changes", get_count, tuner_class=CountingTuner) == [1, 2, 3]


def test_a_trial_that_reads_the_oracle_sees_every_earlier_trial(search):
    def count_trials(tuner, index):
        return len(tuner.oracle.trials)

    assert search("a trial uses tuner.oracle.trials", count_trials) == [1, 2, 3]


@pytest.mark.parametrize("name", ["model.weights.h5", "model.keras"])
def test_trials_that_overwrite_one_file_do_not_run_at_once(search, name):
    def reload_bias(tuner, index):
        dense = keras.layers.Dense(1, bias_initializer=keras.initializers.Constant(index))
        model = keras.Sequential([keras.Input((1,)), dense])
        (model.save if name.endswith(".keras") else model.save_weights)(name)
        model.load_weights(name)
        return float(dense.bias[0])

    assert search("several trials overwrite", reload_bias) == [0, 1, 2]


def test_unpicklable_code_runs_on_the_calling_thread(search):
    def get_thread(tuner, index, lock):
        return float(threading.current_thread() is threading.main_thread())

    assert search("cannot be sent to a worker", get_thread, threading.Lock()) == [1, 1, 1]


def test_a_shared_layer_keeps_what_earlier_trials_have_taught_it(search):
    layer = keras.layers.Dense(1)
    layer.build((None, 1))

    def shift_bias(tuner, index):
        layer.bias.assign_add([1.0])
        return float(layer.bias[0])

    assert search("the weights of layer", shift_bias) == [1, 2, 3]


def test_objects_that_trials_only_use_reach_the_workers(search):
    class ScaledLoss(keras.losses.Loss):
        def __init__(self, scale=1.0):
            super().__init__()
            self.scale = scale

        def call(self, y_true, y_pred):
            return self.scale * (y_pred - y_true)

    class Doubling(keras.Layer):
        def call(self, inputs):
            return 2 * inputs

    loss, frame = ScaledLoss(10.0), pd.DataFrame({"x": [5.0, 7.0], "name": ["a", "b"]})
    normalization = keras.layers.Normalization(axis=None)
    normalization.adapt(frame["x"].to_numpy())
    add_one = tf.function(lambda x: x + 1)

    def compute_loss(tuner, index):
        last = add_one(Doubling()(normalization(frame["x"].to_numpy()[1:])))
        return float(loss(tf.zeros(1), last)) + index

    assert search(IN_WORKERS, compute_loss) == [30, 31, 32]


def sum_dataset(tuner, index, dataset):
    return float(sum(dataset))


def test_a_tf_data_pipeline_reaches_the_workers_and_still_reshuffles(search):
    vectorization = keras.layers.TextVectorization(vocabulary=["a", "b"])
    texts = tf.data.Dataset.from_tensor_slices(["a b", "b b"]).cache().shuffle(2)
    token_sums = texts.map(lambda text: tf.reduce_sum(vectorization(text))).prefetch(1)

    def count_orders(tuner, index, dataset):
        return len({tuple(dataset.as_numpy_iterator()) for _ in range(3)})

    assert search(IN_WORKERS, sum_dataset, token_sums) == [11] * 3
    assert search(IN_WORKERS, count_orders, tf.data.Dataset.range(99).shuffle(99)) == [3] * 3


def test_pipelines_that_are_bound_to_this_process_stay_in_it(search):
    spec = tf.TensorSpec((), tf.int64)
    generated = tf.data.Dataset.from_generator(lambda: range(4), output_signature=spec)

    assert search("calls Python code", sum_dataset, generated) == [6] * 3
    assert search("cache file", sum_dataset, tf.data.Dataset.range(4).cache("cache")) == [6] * 3


@pytest.mark.parametrize(("seed", "is_cached"), [(None, False), (1, False), (1, True)])
def test_subsets_of_one_shuffle_stay_disjoint(search, seed, is_cached):
    def count_shared_rows(tuner, index, training, validation):
        return len(set(training.as_numpy_iterator()) & set(validation.as_numpy_iterator()))

    tf.random.set_seed(None)
    rows = tf.data.Dataset.range(99).shuffle(99, seed, reshuffle_each_iteration=is_cached)
    rows = rows.cache() if is_cached else rows
    note = IN_WORKERS if seed and not is_cached else "a cached or unseeded shuffle"

    assert search(note, count_shared_rows, rows.skip(50), rows.take(50)) == [0] * 3


def test_models_share_inputs_that_exist_before_the_search(search):
    inputs = keras.Input((2,))
    features = keras.layers.Rescaling(2.0)(inputs)

    def count_parameters(tuner, index):
        return keras.Model(inputs, keras.layers.Dense(index + 1)(features)).count_params()

    assert search("a KerasTensor was created", count_parameters) == [3, 6, 9]


def test_output_logs_and_settings_cross_the_process_boundary(search, caplog, monkeypatch, request):
    def report_settings(tuner, index):
        print(f"printed {index}")
        logging.getLogger("script").info("logged %d", index)
        return keras.config.epsilon() + int(os.environ["OFFSET"])

    caplog.set_level(logging.INFO, "script")
    monkeypatch.setenv("OFFSET", "2")
    request.addfinalizer(functools.partial(keras.config.set_epsilon, keras.config.epsilon()))
    keras.config.set_epsilon(0.5)

    assert search(IN_WORKERS, report_settings) == [2.5] * 3
    assert sorted(caplog.messages) == [f"logged {index}" for index in range(3)]
    assert all(f"printed {index}\n" in search.output.out for index in range(3))


def test_a_trial_that_kills_its_worker_runs_once_more(search):
    caller_pid = os.getpid()

    def kill_worker(tuner, index):
        assert os.getpid() != caller_pid
        if index == 2 or (index == 1 and not Path("killed-1").exists()):
            Path(f"killed-{index}").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return index

    assert search(IN_WORKERS, kill_worker) == [0, 1, None]
    assert "killed by signal 9" in search.tuner.oracle.get_trial("0002").message


def test_workers_start_after_tensorflow_has_started_its_threads(search, monkeypatch):
    tf.constant(1) + 1
    monkeypatch.setattr(launcher, "_server", None)
    launcher.fork_server_early()

    assert launcher._server is None
    assert os.getpid() not in search(IN_WORKERS, lambda tuner, index: os.getpid())


@pytest.mark.parametrize("workers", [1, 2])
def test_an_interrupted_search_continues_on_the_same_tuner(workers):
    def interrupt_once(tuner, index):
        if index == 1 and not Path("interrupted").exists():
            Path("interrupted").touch()
            raise KeyboardInterrupt
        return index

    tuner = FunctionTuner(project_name="p", workers=workers)
    with pytest.raises(KeyboardInterrupt):
        tuner.search(interrupt_once)
    tuner.search(interrupt_once)

    assert [trial.score for trial in tuner.oracle.trials.values()] == [0, 1, 2]
    trials = hpo.load(storage="p/hpo.db").trials
    assert sorted(trial.validation for trial in trials if trial.is_counted) == [0, 1, 2]
