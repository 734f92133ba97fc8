import subprocess
import sys

from tests.support.command import wait_until
from tests.support.server import TOKEN
from tests.support.simulation import simulate_study

# Which names of data, spaces and studies exist is more than a schema can say, so a request that
# fits the schema may still be refused.
CONFIG = """\
[parameters]
"path.name" = "finished"

[checks.positive_data_acceptance]
expected-statuses = ["2xx", "404", "409", "422"]
"""


def test_the_event_stream_is_described_in_openapi_3_1_terms(server):
    document = server.http.get("/openapi.json").json()
    response = document["paths"]["/v1/studies/{name}/events"]["get"]["responses"]["200"]
    assert document["openapi"] == "3.1.0"
    assert response["content"]["text/event-stream"].keys() == {"schema"}


def test_responses_conform_to_the_openapi_document(own_server, tiny_space, tiny_data):
    server, directory = own_server, own_server.command.directory
    storage = directory / "studies" / "hpo.db"
    simulate_study(study="finished", space=tiny_space, data=tiny_data, trials=2, storage=storage)
    (directory / "schemathesis.toml").write_text(CONFIG)
    # A frozen study at the head of the queue keeps the generated ones from being trained.
    server.submit(study="frozen", time="1h")
    frozen = wait_until(server.list_jobs)[0]
    frozen.suspend()
    try:
        result = subprocess.run(
            [
                *(sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"),
                *("--header", f"Authorization: Bearer {TOKEN}", "--checks", "all"),
                *("--phases", "examples,coverage,fuzzing", "--max-examples", "10", "--seed", "1"),
                *("--generation-unique-inputs", "--suppress-health-check", "all", "--no-color"),
            ],
            cwd=directory,
            capture_output=True,
            text=True,
            check=False,
        )
    finally:
        frozen.resume()
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Tested: 14" in result.stdout
    assert "Traceback" not in server.log.read_text()
