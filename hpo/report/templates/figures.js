const darkScheme = matchMedia("(prefers-color-scheme: dark)");

function createTemplate() {
  const style = getComputedStyle(document.documentElement);
  const [background, text, border] = ["--background", "--text", "--border"].map((name) =>
    style.getPropertyValue(name),
  );
  const axis = { gridcolor: border, zeroline: false, automargin: true, title: { standoff: 8 } };
  return {
    data: { bar: [{ marker: { line: { color: background } } }] },
    layout: {
      font: { family: "system-ui, sans-serif", size: 12, color: text },
      paper_bgcolor: background,
      plot_bgcolor: background,
      margin: { t: 36, r: 16, b: 50, l: 64 },
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
      hovermode: "closest",
      dragmode: touchScreen.matches ? false : "zoom",
      xaxis: axis,
      yaxis: axis,
    },
  };
}

function drawFigure(container) {
  const { data, layout } = readEmbeddedJson(container);
  const plot = appendElement(container, "div");
  const config = {
    responsive: true,
    displaylogo: false,
    // The page stays offline: no button may send a figure anywhere.
    modeBarButtons: [["toImage", "zoom2d", "pan2d", "resetScale2d"]],
  };
  return Plotly.newPlot(plot, data, { ...layout, template: createTemplate() }, config);
}

function getViewportDistance(container) {
  const { top, bottom } = container.getBoundingClientRect();
  return Math.max(0, top - innerHeight, -bottom);
}

// The figure nearest to the viewport is always next, and the page scrolls in between.
async function drawFigures() {
  const { dataset } = document.body;
  if (dataset.drawn === "false") return;
  dataset.drawn = "false";
  for (;;) {
    const pending = [...document.querySelectorAll(".figure:not(:has(div), [hidden] *)")];
    const distances = pending.map(getViewportDistance);
    const nearest = Math.min(...distances);
    dataset.viewportDrawn = nearest > 0;
    if (!pending.length) break;
    await drawFigure(pending[distances.indexOf(nearest)]);
    await new Promise((resolve) => setTimeout(resolve));
  }
  dataset.drawn = "true";
}

darkScheme.onchange = touchScreen.onchange = () => {
  for (const plot of document.querySelectorAll(".figure > div")) {
    Plotly.relayout(plot, { template: createTemplate() });
  }
};
drawFigures();
