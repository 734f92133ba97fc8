"""How the report of a large study behaves in Chromium.

    python -m benchmarks.report_size [--trials 5000]

The trials are synthetic, on the built-in space mlp. Times are medians of three loads, without a
GPU. It needs the extra `test`.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from benchmarks.interface_latency import time_command
from benchmarks.tables import format_table
from tests.support.browser import chromium, watched_page
from tests.support.bulk import create_large_study

MEASURES = ("first screen drawn", "all figures drawn", "sorting the table", "filtering the table")
RECORD_DRAWING_TIMES = """
    window.drawingTimes = {};
    new MutationObserver(() => {
        for (const [key, value] of Object.entries(document.body.dataset))
            if (value === "true") drawingTimes[key] ??= performance.now();
    }).observe(document, { subtree: true, attributeFilter: ["data-drawn", "data-viewport-drawn"] });
"""
TIME_TABLE = """() => [
    () => document.querySelectorAll(".trials th")[3].click(),
    () => Object.assign(document.querySelector("input"), { value: "optimizer=adam" }).oninput(),
].map((action) => {
    const start = performance.now();
    action();
    document.body.offsetHeight;
    return performance.now() - start;
})"""


def time_page(browser, out: Path) -> list[float]:
    """Seconds until the first screen is drawn and until all is, and to sort and to filter."""
    with watched_page(browser, "file:") as page:
        page.add_init_script(RECORD_DRAWING_TIMES)
        page.goto(out.as_uri())
        page.wait_for_selector("body[data-drawn=true]")
        drawing = page.evaluate("[drawingTimes.viewportDrawn, drawingTimes.drawn]")
        page.locator(".trials").scroll_into_view_if_needed()
        return [milliseconds / 1000 for milliseconds in drawing + page.evaluate(TIME_TABLE)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=5000)
    trials = parser.parse_args().trials
    with tempfile.TemporaryDirectory() as directory:
        create_large_study(Path(directory, "studies", "hpo.db"), trials)
        time_command(Path(directory), "report")
        out = Path(directory, "report.html")
        results = {"file size": f"{out.stat().st_size / 1e6:.1f} MB"}
        with chromium() as browser:
            runs = [time_page(browser, out) for _ in range(3)]
    for measure, seconds in zip(MEASURES, zip(*runs, strict=True), strict=True):
        results[measure] = f"{statistics.median(seconds):.2f} s"
    print(format_table([f"{trials:,} trials", ""], results.items()))


if __name__ == "__main__":
    main()
