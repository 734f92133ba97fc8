"""The service, PostgreSQL and Ray together."""

import optuna

from tests.support.command import wait_until
from tests.support.postgres import PASSWORD
from tests.support.ray_cluster import RayCluster
from tests.support.server import Server

TRIALS = 24


def test_a_study_survives_the_loss_of_the_server_and_of_a_node(
    tmp_path, postgres_url, space, tiny_data
):
    with RayCluster(cpus=1) as cluster:
        node = cluster.add_node(cpus=1)
        flags = ("--storage", postgres_url, "--models", "kept", "--ray", cluster.address)
        with Server(tmp_path, *flags) as server:
            data = server.http.put("/v1/data/tiny.npz", content=tiny_data.read_bytes()).json()
            server.submit(study="s", space=space, trials=TRIALS, pruner="none", **data)
            next(kind for kind, _ in server.stream_events("s") if kind == "trial")
            server.kill()
            wait_until(lambda: not cluster.actors())

            server.start()
            before = server.get("s")["trials"]
            statuses = (content for kind, content in server.stream_events("s") if kind == "status")
            next(
                status for status in statuses if len(status["tasks"]) == 2
            )  # both nodes are in a trial
            assert node.actors()
            node.kill()
            assert 0 < before <= server.get("s")["trials"] < TRIALS

            study = server.wait_for_end("s")
            assert (study["state"], study["trials"]) == ("done", TRIALS), study["reason"]
            assert "RUNNING" not in study["states"]
            assert server.http.get("/v1/studies/s/model").content in {
                path.read_bytes() for path in (tmp_path / "kept").rglob("model.keras")
            }
    assert PASSWORD not in server.startup_line + server.log.read_text()
    url = postgres_url.replace("postgresql:", "postgresql+psycopg:")
    stored = optuna.load_study(study_name="s", storage=url)
    assert sum(trial.state.name == "COMPLETE" for trial in stored.trials) == TRIALS
    assert stored.best_trial.number == study["trial"]
