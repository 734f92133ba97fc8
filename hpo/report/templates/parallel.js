// Parallel coordinates in SVG. plotly's need WebGL, which takes seconds to start without a GPU.
const AXIS_WIDTH = 112;
const AXIS_HEIGHT = 220;
const ROW_HEIGHT = AXIS_HEIGHT + 50;
const AXIS_TOP = 36;

function appendShape(parent, tag, attributes, text = "") {
  const shape = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  shape.textContent = text;
  return shape;
}

function appendLabel(parent, text, attributes) {
  const shown = text.length > 16 ? `${text.slice(0, 7)}…${text.slice(-7)}` : text;
  appendShape(appendShape(parent, "text", attributes, shown), "title", {}, text);
}

const toPixels = (position) => AXIS_TOP + AXIS_HEIGHT * (1 - position);

// Dragging along an axis sets its range of pixels, and a click clears it.
function appendBrush(svg, x, axis, onChange) {
  const brush = appendShape(svg, "rect", { class: "brush", x: x - 2, width: 4 });
  const area = { class: "handle", x: x - 12, width: 24, y: AXIS_TOP - 8, height: AXIS_HEIGHT + 16 };
  const handle = appendShape(svg, "rect", area);
  const getY = (event) => event.clientY - svg.getBoundingClientRect().top;
  handle.onpointerdown = (start) => {
    handle.setPointerCapture(start.pointerId);
    handle.onpointermove = (event) => {
      const [top, bottom] = [getY(start), getY(event)].sort((a, b) => a - b);
      axis.range = bottom - top > 2 ? [top, bottom] : null;
      brush.setAttribute("y", top);
      brush.setAttribute("height", axis.range ? bottom - top : 0);
      onChange();
    };
    handle.onpointermove(start);
  };
  handle.onlostpointercapture = () => (handle.onpointermove = null);
}

// The axes wrap into rows, each of which starts with the first score's axis.
function drawParallelCoordinates(container, width) {
  const { lines, axes } = readEmbeddedJson(container);
  container.replaceChildren(container.querySelector("script"));
  const rowCount = Math.ceil((axes.length - 1) / Math.max(1, Math.floor(width / AXIS_WIDTH) - 1));
  const rowLength = Math.ceil((axes.length - 1) / rowCount);
  const getX = (column) => (width * (column + 0.5)) / (rowLength + 1);
  const polylines = lines.map(() => []);

  function applyBrushes() {
    polylines.forEach((parts, index) => {
      const isExcluded = axes.some(({ range, positions }) => {
        const y = toPixels(positions[index]);
        return range && (y < range[0] || y > range[1]);
      });
      for (const part of parts) part.classList.toggle("excluded", isExcluded);
    });
  }

  for (let start = 1; start < axes.length; start += rowLength) {
    const rowAxes = [axes[0], ...axes.slice(start, start + rowLength)];
    const svg = appendShape(container, "svg", { width, height: ROW_HEIGHT });
    lines.forEach(({ color, isBest, title }, index) => {
      const points = rowAxes.map((axis, column) => [getX(column), toPixels(axis.positions[index])]);
      const polyline = appendShape(svg, "polyline", { points: points.join(" "), stroke: color });
      polyline.classList.toggle("best", isBest);
      appendShape(polyline, "title", {}, title);
      polylines[index].push(polyline);
    });
    rowAxes.forEach((axis, column) => {
      const x = getX(column);
      const group = appendShape(svg, "g", { "text-anchor": "middle" });
      appendShape(group, "line", { x1: x, x2: x, y1: toPixels(0), y2: toPixels(1) });
      appendLabel(group, axis.name, { class: "name", x, y: AXIS_TOP - 16 });
      let previousY = Infinity;
      for (const [position, text] of axis.ticks.toSorted((a, b) => a[0] - b[0])) {
        if (previousY - toPixels(position) < 12) continue;
        previousY = toPixels(position);
        appendLabel(group, text, { x, y: previousY + 4 });
      }
      if (!touchScreen.matches && (column || start === 1)) appendBrush(svg, x, axis, applyBrushes);
    });
  }
  if (!touchScreen.matches) appendElement(container, "small", "Drag along an axis to filter.");
}

for (const container of document.querySelectorAll(".parallel")) {
  let drawnWidth = 0;
  new ResizeObserver(() => {
    const width = container.clientWidth;
    if (!width || width === drawnWidth) return;
    drawnWidth = width;
    requestAnimationFrame(() => drawParallelCoordinates(container, width));
  }).observe(container);
}
