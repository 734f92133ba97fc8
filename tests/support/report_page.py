"""Opening a report in a browser, and reading what it shows."""

from hpo.report.page import write_report


def open_report(page, file):
    page.goto(file.as_uri())
    page.wait_for_selector("body[data-drawn=true]")


def show_studies(page, directory, *studies):
    write_report(studies, directory / "r.html")
    open_report(page, directory / "r.html")
    return page


def read_figure(page, name, panel_title=None):
    """Return the drawn traces by name, and the layout."""
    panel = f'figure:has(figcaption:text-is("{panel_title}"))' if panel_title else ""
    script = "plot => ({data: plot.data, layout: plot.layout})"
    figure = page.eval_on_selector(f"[data-name={name}] {panel} .js-plotly-plot", script)
    return {trace.get("name"): trace for trace in figure["data"]}, figure["layout"]


def read_cells(page, name):
    script = "rows => rows.map(row => [...row.children].map(cell => cell.textContent))"
    return page.eval_on_selector_all(f"[data-name={name}] tr", script)


def read_table(page, name):
    """Return the rows of a table of trials by number, in the order shown."""
    header, *rows = read_cells(page, name)
    return {int(row[0]): dict(zip(header, row, strict=True)) for row in rows}
