const PAGE_ROWS = 50;
const MAX_LISTED_VALUES = 12; // a column with more has no entries in the filter menu
const STATE_COLUMN = 1;
const FIRST_SCORE_COLUMN = 2;
const NUMBER_FORMAT = new Intl.NumberFormat("en", {
  maximumSignificantDigits: 4,
  maximumFractionDigits: 0,
  roundingPriority: "morePrecision",
});
const COMPARISONS = {
  "<=": (a, b) => a <= b,
  ">=": (a, b) => a >= b,
  "<": (a, b) => a < b,
  ">": (a, b) => a > b,
};

// JSON has no infinity, so it is embedded as text.
const parseInfinity = (value) => (value === "Infinity" || value === "-Infinity" ? +value : value);

function formatValue(value) {
  if (typeof value !== "number") return String(value ?? "");
  const isExtreme = value && (Math.abs(value) < 1e-6 || Math.abs(value) >= 1e15);
  return isExtreme ? String(+value.toPrecision(4)) : NUMBER_FORMAT.format(value);
}

function compareValues(a, b) {
  if (typeof a === "number" && typeof b === "number") return (a > b) - (a < b);
  return String(a).localeCompare(String(b), "en", { numeric: true });
}

// Returns NaN unless `text` is a number such as 1e-3, 25,843 or 97.5%.
function parseNumber(text) {
  const digits = text.replaceAll(",", "");
  return digits.endsWith("%") ? Number(`${digits.slice(0, -1)}e-2`) : Number(digits || NaN);
}

class TrialTable {
  constructor(container) {
    const { rows, scoreTexts, ...content } = readEmbeddedJson(container);
    Object.assign(this, content);
    this.rows = rows.map((row, index) => ({
      values: row.map(parseInfinity),
      scoreTexts: scoreTexts[index],
    }));
    this.limit = PAGE_ROWS;
    this.order = null;

    const filters = appendElement(container, "div", "", { className: "filters" });
    this.input = appendElement(filters, "input", "", {
      type: "search",
      placeholder: "Filter, as in: state=complete trial>10",
      ariaLabel: "Filter the trials",
      oninput: () => this.render(),
    });
    this.appendFilterMenu(filters);
    this.status = appendElement(filters, "output", "", { className: "muted" });
    const scroll = appendElement(container, "div", "", { className: "scroll" });
    const table = appendElement(scroll, "table");
    this.header = appendElement(appendElement(table, "thead"), "tr");
    this.body = appendElement(table, "tbody");
    this.moreButton = appendElement(container, "button");
    this.moreButton.onclick = () => {
      this.limit *= 4;
      this.render();
    };
    this.render();
  }

  getDirection(column) {
    return this.directions[column - FIRST_SCORE_COLUMN];
  }

  formatCell(row, column) {
    if (this.getDirection(column)) return row.scoreTexts[column - FIRST_SCORE_COLUMN] ?? "";
    return column ? formatValue(row.values[column]) : String(row.values[column]);
  }

  appendFilterMenu(parent) {
    const menu = appendElement(parent, "select", "", { ariaLabel: "Add a filter" });
    menu.add(new Option("Add a filter", ""));
    this.columns.forEach((name, column) => {
      const values = new Set(this.rows.map((row) => row.values[column]));
      values.delete(null);
      if (!column || this.getDirection(column) || values.size > MAX_LISTED_VALUES) return;
      const group = appendElement(menu, "optgroup", "", { label: name });
      for (const value of [...values].sort(compareValues)) {
        const literal = /^[^\s"]+$/.test(value) ? value : `"${String(value).replaceAll('"', '""')}"`;
        if (value !== "") group.append(new Option(formatValue(value), `${name}=${literal}`));
      }
    });
    menu.onchange = () => {
      this.input.value = `${this.input.value} ${menu.value}`.trim();
      menu.value = "";
      this.render();
    };
  }

  // A term is COLUMN OPERATOR VALUE, or a word. It becomes a test of a row's cell in a column.
  parseFilter() {
    const names = this.columns.map((name) => name.toLowerCase());
    const name = [...names.map(RegExp.escape), "[^\\s=<>!]+"].join("|");
    const pattern = `(?:(${name})\\s*(!=|<=|>=|==?|<|>)\\s*)?(?:"((?:[^"]|"")*)"|(\\S*))`;
    const matches = this.input.value.toLowerCase().matchAll(new RegExp(pattern, "g"));
    return [...matches].flatMap(([, columnName, operator, quoted, bare]) => {
      const text = quoted?.replaceAll('""', '"') ?? bare.replace(/,$/, "");
      if (!text && quoted === undefined) return [];
      const columns = columnName ? [names.indexOf(columnName)] : [...names.keys()];
      return { columnName, columns, test: this.createCellTest(operator, text) };
    });
  }

  createCellTest(operator, text) {
    const number = parseNumber(text);
    return (row, column) => {
      const value = row.values[column];
      const isNumber = typeof value === "number";
      // In a column of percentages, 97 means 97%.
      const isPercent = this.isPercent && this.getDirection(column) && number > 1;
      const bound = isPercent ? parseNumber(`${text}%`) : number;
      if (operator in COMPARISONS) return isNumber && COMPARISONS[operator](value, bound);
      const cell = isNumber && isNaN(number) ? "" : this.formatCell(row, column).toLowerCase();
      const isEqual = cell === text || value === bound || (isNumber && parseNumber(cell) === bound);
      if (operator) return isEqual !== (operator === "!=");
      return isEqual || ` ${cell} `.includes(` ${text} `);
    };
  }

  // A score column sorts best first, and keeps the trials that cannot win below the others.
  sortRows(column) {
    const firstSign = this.getDirection(column) === "maximize" ? -1 : 1;
    const sign = this.order?.column === column ? -this.order.sign : firstSign;
    this.order = { column, sign };
    const getGroup = ({ values }) =>
      values[column] === null ? 2 : +(!!this.getDirection(column) && values[STATE_COLUMN] !== "COMPLETE");
    this.rows.sort(
      (a, b) => getGroup(a) - getGroup(b) || sign * compareValues(a.values[column], b.values[column]),
    );
    this.render();
  }

  render() {
    const terms = this.parseFilter();
    const unknown = terms.find((term) => term.columns[0] < 0);
    const matching = this.rows.filter(
      (row) => !unknown && terms.every((term) => term.columns.some((column) => term.test(row, column))),
    );
    const shown = matching.slice(0, this.limit);
    // The columns that the filter matched follow the scores, where they are in view.
    const matched = terms.flatMap((term) =>
      term.columns.filter((column) => shown.some((row) => term.test(row, column))),
    );
    const all = [...this.columns.keys()];
    const leading = all.slice(0, FIRST_SCORE_COLUMN + this.directions.length);
    this.renderCells(shown, [...new Set([...leading, ...matched, ...all])]);

    const total = `${formatValue(this.rows.length)} trial${this.rows.length === 1 ? "" : "s"}`;
    const count = terms.length ? `${formatValue(matching.length)} of ${total}` : total;
    this.status.textContent = unknown
      ? `No column is named ${unknown.columnName}.`
      : count + (this.order ? "" : ", best first");
    this.moreButton.hidden = matching.length <= this.limit;
    this.moreButton.textContent = `Show more (${formatValue(shown.length)} shown)`;
  }

  renderCells(rows, columns) {
    this.headerCells ??= this.columns.map((name, column) => {
      const cell = appendElement(this.header, "th", "", { onclick: () => this.sortRows(column) });
      appendElement(cell, "button", name);
      return cell;
    });
    columns.forEach((column, index) => {
      const cell = this.headerCells[column];
      const sort = this.order?.sign > 0 ? "ascending" : "descending";
      cell.ariaSort = this.order?.column === column ? sort : null;
      // Moving a cell would take the keyboard focus from it.
      if (this.header.children[index] !== cell) this.header.children[index].before(cell);
    });
    this.body.replaceChildren();
    for (const row of rows) {
      const line = appendElement(this.body, "tr");
      line.classList.toggle("winner", row.values[0] === this.winner);
      for (const column of columns) appendElement(line, "td", this.formatCell(row, column));
    }
  }
}

document.querySelectorAll(".trials").forEach((container) => new TrialTable(container));
