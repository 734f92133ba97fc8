"""How quickly `hpo serve` answers many readers while it trains.

Each client holds one connection, and sends its next request as soon as it has an answer.
"""

import argparse
import http.client
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.server import TOKEN, Server

STUDY = "/v1/studies/load"
ROUTES = ("/v1/studies", STUDY, f"{STUDY}/trials", f"{STUDY}/best")


def send_request(connection: http.client.HTTPConnection, route: str) -> None:
    """The lightest client, since it shares the cores with the server."""
    connection.request("GET", route, headers={"authorization": f"Bearer {TOKEN}"})
    response = connection.getresponse()
    content = response.read()
    if response.status >= 300:
        raise RuntimeError(f"{route}: {response.status} {content!r}")


def read_until(port: int, deadline: float) -> list[tuple[str, float]]:
    connection, timings = http.client.HTTPConnection("127.0.0.1", port), []
    while time.monotonic() < deadline:
        for route in ROUTES:
            start_time = time.perf_counter()
            send_request(connection, route)
            timings.append((route, 1000 * (time.perf_counter() - start_time)))
    return timings


def measure_latency(server: Server, options: argparse.Namespace) -> None:
    server.submit(study="load", space=options.space, time="1h")
    while (before := server.get("load"))["trial"] is None:
        if before["state"] == "failed":
            raise RuntimeError(before["reason"])
        time.sleep(0.5)
    deadline = time.monotonic() + options.seconds
    with ThreadPoolExecutor(options.clients) as clients:
        runs = [clients.submit(read_until, server.port, deadline) for _ in range(options.clients)]
    timings, after = [timing for run in runs for timing in run.result()], server.get("load")
    if after["state"] != "running":
        raise RuntimeError(f"The study did not train throughout: {after['reason']}")

    print(
        f"{options.clients} clients for {options.seconds:g} s, while {options.workers} workers "
        f"took `{options.space}` on MNIST from {before['trials']} to {after['trials']} trials.\n"
    )
    print("| route | requests | median ms | p95 ms | p99 ms |\n|---|--:|--:|--:|--:|")
    for route in (*ROUTES, "all"):
        times = [milliseconds for name, milliseconds in timings if route in (name, "all")]
        quantiles = statistics.quantiles(times, n=100, method="inclusive")
        cells = " | ".join(f"{quantiles[percent - 1]:.1f}" for percent in (50, 95, 99))
        print(f"| `{route}` | {len(times):,} | {cells} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=20)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--space", default="mlp")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as directory,
        Server(Path(directory), "--workers", options.workers) as server,
    ):
        measure_latency(server, options)


if __name__ == "__main__":
    main()
