"""`hpo run --ray` against a real cluster on loopback."""

import contextlib
import ipaddress
import shutil
import signal
import socket
import sys
from pathlib import Path

import optuna
import psutil
import pytest

from hpo.errors import UsageError
from hpo.workers.ray.loopback import LOOPBACK
from hpo.workers.ray.pool import RayPool
from tests.support.command import TIMEOUT_SECONDS, wait_until
from tests.support.ray_cluster import RayCluster

SPACE = """\
model: mine.py:build
params: {width: {low: 8, high: 64}, epochs: 1, batch_size: 64, learning_rate: 0.01}
"""
BUILDER = """\
import os, pathlib, time, keras

def build(params, input_shape, outputs):
    from parts.hidden import hidden

    markers = pathlib.Path({markers!r})
    (markers / str(os.getpid())).write_text(os.environ.get("CUDA_VISIBLE_DEVICES", ""))
    while not (markers / "continue").exists():
        time.sleep(0.05)
    layers = [keras.layers.Flatten(), hidden(params["width"]), keras.layers.Dense(outputs)]
    return keras.Sequential([keras.Input(input_shape), *layers])
"""
OBJECTIVE = """\
import os, pathlib, signal, sys, time
import optuna, psutil
from helper import square

def objective(trial):
    pathlib.Path("workers", str(os.getpid())).touch()
    while len(os.listdir("workers")) < 2:
        time.sleep(0.05)
    if trial.suggest_categorical("kind", ["float", "int"]) == "float":
        loss = square(trial.suggest_float("x", -5, 5))
    else:
        loss = square(trial.suggest_int("n", 1, 5))
    loss += int(pathlib.Path("offset.txt").read_text())
    print("output of trial", trial.number)
    if trial.number == 3:
        os.kill(os.getpid(), signal.SIGSEGV)
    trial.set_user_attr("node", psutil.Process().parent().ppid())
    trial.set_user_attr("large_modules", sorted({"tensorflow", "keras", "ray"} & set(sys.modules)))
    for step in range(3):
        trial.report(loss, step)
        if trial.should_prune():
            raise optuna.TrialPruned
    return loss
"""
HANGING_OBJECTIVE = """\
import ctypes, pathlib

def objective(trial):
    pathlib.Path("started").touch()
    ctypes.PyDLL(None).sleep(600)  # with the GIL
"""


@pytest.fixture(scope="module")
def head_only_cluster():
    with RayCluster(cpus=0) as cluster:
        yield cluster


@pytest.fixture
def cluster(head_only_cluster):
    yield head_only_cluster
    for node in head_only_cluster.nodes[1:]:
        node.kill()


@pytest.fixture
def markers(tmp_path):
    """Each worker that begins a trial writes its pid here, then waits for the file `continue`."""
    (tmp_path / "markers").mkdir()
    return tmp_path / "markers"


@pytest.fixture
def project(tmp_path, markers, tiny_data):
    directory = tmp_path / "project"
    (directory / "parts").mkdir(parents=True)
    (directory / "parts" / "hidden.py").write_text("from keras.layers import Dense as hidden")
    (directory / "mine.py").write_text(BUILDER.format(markers=str(markers)))
    (directory / "space.yaml").write_text(SPACE)
    shutil.copy(tiny_data, directory / "data.npz")
    return directory


@contextlib.contextmanager
def start_run(hpo, cluster, space, data, *flags):
    with hpo.start(
        "run", "--ray", cluster.address, "--space", space, "--data", data, *flags
    ) as run:
        try:
            yield run
        finally:
            run.kill()


def wait_for_trials(markers, run, count):
    wait_until(lambda: run.poll() is not None or len(list(markers.iterdir())) >= count)
    assert run.poll() is None, run.stderr.read()


def list_connected_hosts(processes):
    ends = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            ends += [
                end for link in process.net_connections() for end in (link.laddr, link.raddr) if end
            ]
    return {ipaddress.ip_address(end.ip.removeprefix("::ffff:")) for end in ends}


def test_the_cluster_has_no_process_for_usage_statistics(cluster):
    commands = [" ".join(process.cmdline()) for process in cluster.head.list_processes()]
    assert any("gcs_server" in command for command in commands)
    assert not any("dashboard.py" in command for command in commands)


def test_a_node_joins_and_dies_and_no_config_is_blamed(hpo, cluster, project, markers):
    flags = project / "space.yaml", project / "data.npz", "--trials", 5, "--pruner", "none"
    with start_run(hpo, cluster, *flags) as run:
        assert any("Starting study" in line for line in run.stderr)
        shutil.rmtree(project)  # so nodes can get data and code only through Ray
        node = cluster.add_node(cpus=2)
        wait_for_trials(markers, run, 2)
        processes = (
            cluster.head.list_processes()
            + node.list_processes()
            + psutil.Process(run.pid).children()
        )
        assert list_connected_hosts(processes) == {ipaddress.ip_address(LOOPBACK)}
        files = list(Path(cluster.directory).glob("hpo-*/payload/buffers"))
        assert len(files) == 2
        assert files[0].samefile(files[1])
        node.kill()
        (markers / "continue").touch()
        cluster.add_node(cpus=1)
        _, progress = run.communicate(timeout=TIMEOUT_SECONDS)
    assert run.returncode == 0, progress

    trials = hpo.json("trials")
    complete = [trial["params"] for trial in trials if trial["state"] == "COMPLETE"]
    interrupted = [trial for trial in trials if trial["state"] != "COMPLETE"]
    assert len(complete) == 5
    assert [trial["ending"] for trial in interrupted] == ["interrupted"] * 2
    assert all("node" in trial["reason"] and trial["params"] in complete for trial in interrupted)
    assert (hpo.directory / hpo.json("best")["model"]).stat().st_size > 0
    wait_until(lambda: not cluster.actors())


def test_workers_are_spread_over_the_gpus_and_end_with_the_head(hpo, project, markers):
    with RayCluster(cpus=1) as cluster:
        node = cluster.add_node(cpus=2, gpus=2)
        with start_run(hpo, cluster, project / "space.yaml", project / "data.npz") as run:
            wait_for_trials(markers, run, 2)
            assert not cluster.head.actors()
            workers = [actor.children()[0] for actor in node.actors()]
            gpus = [wait_until((markers / str(worker.pid)).read_text) for worker in workers]
            assert sorted(gpus) == ["0", "1"]

            cluster.head.kill()
            _, progress = run.communicate(timeout=TIMEOUT_SECONDS)
    assert run.returncode == 1
    assert f"The connection to the Ray cluster at {cluster.address} is lost" in progress
    assert "Traceback" not in progress
    assert {trial["ending"] for trial in hpo.json("trials")} == {"interrupted"}


@pytest.mark.parametrize(("signal_number", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_signal_leaves_no_process_and_no_file(hpo, cluster, signal_number, code):
    node = cluster.add_node(cpus=1)
    (hpo.directory / "hang.py").write_text(HANGING_OBJECTIVE)
    files = set(Path(cluster.directory).glob("hpo-*"))
    with hpo.start("run", "--ray", cluster.address, "--objective", "hang.py:objective") as run:
        wait_until(lambda: run.poll() is not None or (hpo.directory / "started").exists())
        [actor] = node.actors()
        [worker] = actor.children()
        run.send_signal(signal_number)
        run.communicate(timeout=TIMEOUT_SECONDS)
    assert run.returncode == code
    wait_until(lambda: not (cluster.actors() or worker.is_running()))
    assert set(Path(cluster.directory).glob("hpo-*")) == files


def test_an_ordinary_objective_runs_on_two_nodes(hpo, cluster):
    cluster.add_node(cpus=1)
    cluster.add_node(cpus=1)
    (hpo.directory / "train.py").write_text(OBJECTIVE)
    (hpo.directory / "helper.py").write_text("def square(x):\n    return x * x\n")
    (hpo.directory / "offset.txt").write_text("100")
    (hpo.directory / "workers").mkdir()
    flags = "--objective", "train.py:objective", "--trials", 20, "--storage", "s.db", "--study", "s"
    with hpo.start("run", "--ray", cluster.address, *flags) as run:
        try:
            _, progress = run.communicate(timeout=TIMEOUT_SECONDS)
        finally:
            run.kill()
    assert run.returncode == 0, progress

    trials = optuna.load_study(study_name="s", storage=f"sqlite:///{hpo.directory}/s.db").trials
    [crashed] = [trial for trial in trials if trial.state.name == "FAIL"]
    assert crashed.number == 3
    assert "output of trial 3" in hpo("show", 3, "--storage", "s.db").stdout
    trials.remove(crashed)
    assert {trial.state.name for trial in trials} == {"COMPLETE", "PRUNED"}
    assert {tuple(trial.params) for trial in trials} == {("kind", "x"), ("kind", "n")}
    for trial in trials:
        assert trial.value == 100 + trial.params.get("x", trial.params.get("n")) ** 2
        assert trial.user_attrs["large_modules"] == []
    assert len({trial.user_attrs["node"] for trial in trials}) == 2


def test_a_killed_actor_costs_one_trial_and_leaves_no_file(hpo, cluster):
    node = cluster.add_node(cpus=1)
    (hpo.directory / "sleep.py").write_text(HANGING_OBJECTIVE.replace("PyDLL", "CDLL"))
    with hpo.start("run", "--ray", cluster.address, "--objective", "sleep.py:objective") as run:
        try:
            wait_until(lambda: run.poll() is not None or (hpo.directory / "started").exists())
            [actor] = node.actors()
            directory = Path(actor.children()[0].cmdline()[-3])  # its scratch directory
            actor.kill()
            wait_until(lambda: not directory.exists())
            assert wait_until(lambda: hpo.json("trials")[0]["ending"]) == "lost"
        finally:
            run.kill()


def test_a_wrong_token_gets_one_message(hpo, cluster, tiny_data):
    hpo.env["RAY_AUTH_TOKEN"] = "mistyped"
    failed = hpo("run", "--ray", cluster.address, "--data", tiny_data, code=2)
    assert f"Cannot join a Ray cluster at {cluster.address}" in failed.stderr
    assert "token" in failed.stderr


def test_an_address_where_nothing_listens_gets_one_message(hpo):
    with socket.socket() as closed:
        closed.bind((LOOPBACK, 0))  # ours, and never listening
        address = f"{LOOPBACK}:{closed.getsockname()[1]}"
        [message] = hpo("run", "--ray", address, code=2).stderr.splitlines()
    assert f"No Ray cluster answers at {address}" in message
    assert not list(hpo.directory.iterdir())


@pytest.mark.parametrize("address", ["", "local", "auto", "ray://head:10001", "head:port", ":6379"])
def test_an_address_is_a_host_and_a_port(address, monkeypatch):
    monkeypatch.delattr(socket, "create_connection")  # refused by its form alone
    with pytest.raises(UsageError, match="HOST:PORT"):
        RayPool(address)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(UsageError, match="--extra ray"):
        RayPool("")
