// The tables, one at a time, with sorting and a filter.

const FIRST_ROWS = 12;
const QUANTITIES = { time, count, bytes, share: percent };

class Tables {
  constructor(tables) {
    this.tables = tables.map(({ title, columns, rows }) => {
      const used = columns.map(([heading, kind], at) => ({ heading, kind, at }));
      const kept = used.filter(
        ({ kind, at }) => at === 0 || rows.some((row) => row[at] || (kind === "id" && row[at] === 0)),
      );
      return { title, rows, columns: kept, measure: kept.find(({ kind }) => kind === "time") };
    });
    this.tabs = choices(
      this.tables.map(({ title }) => title),
      (at) => {
        this.table = this.tables[at];
        [this.order, this.isDescending, this.showsAll, this.chosen] = [this.table.measure, true, false, null];
        this.filter.value = "";
        this.draw();
      },
    );
    const oninput = () => this.draw();
    this.filter = element("input", {
      type: "search",
      placeholder: "Filter rows",
      "aria-label": "Filter rows",
      oninput,
    });
    this.body = element("div.rows");
    this.tally = element("span", { role: "status" });
    const onclick = () => {
      this.showsAll = !this.showsAll;
      this.draw();
    };
    this.more = element("button.link", { onclick });
    this.tabs.choose(0);
    const tools = element("div.tools", this.tabs.node, element("span.grow"), this.filter);
    const card = element("div.card", tools, this.body, element("div.foot", this.tally, this.more));
    this.node = section(
      "tables",
      "Tables",
      "Times are summed over threads and streams, so they can exceed the wall time.",
      card,
    );
  }

  sortedRows() {
    const wanted = this.filter.value.trim().toLowerCase();
    const texts = this.table.columns.filter(({ kind }) => !QUANTITIES[kind]);
    const rows = this.table.rows.filter((row) =>
      texts.some(({ at }) => `${row[at] ?? ""}`.toLowerCase().includes(wanted)),
    );
    if (!this.order) return rows;
    const { kind, at } = this.order;
    const { compare } = new Intl.Collator("en", { numeric: true });
    const ascending = (a, b) => (QUANTITIES[kind] ? a[at] - b[at] : compare(a[at] ?? "", b[at] ?? ""));
    return rows.sort((a, b) => (this.isDescending ? ascending(b, a) : ascending(a, b)));
  }

  draw() {
    const { title, columns, measure } = this.table;
    const rows = this.sortedRows();
    const shown = this.showsAll ? rows : rows.slice(0, FIRST_ROWS);
    const longest = measure && Math.max(...this.table.rows.map((row) => row[measure.at]));
    const cell = (row, column) => {
      const [value, show] = [row[column.at], QUANTITIES[column.kind]];
      const text = show ? (value ? show(value) : "–") : `${value ?? ""}`;
      return element(`td.${column.kind}`, text, column === measure && meter(value / longest));
    };
    const line = (row) =>
      element(
        row === this.chosen ? "tr.chosen" : "tr",
        columns.map((column) => cell(row, column)),
      );
    const head = element(
      "thead",
      element(
        "tr",
        columns.map((column) => this.heading(column)),
      ),
    );
    this.body.replaceChildren(
      element("table", { "aria-label": title }, head, element("tbody", shown.map(line))),
    );
    this.tally.textContent =
      (shown.length < rows.length ? `${shown.length} of ` : "") + counted(rows.length, "row");
    this.more.hidden = rows.length <= FIRST_ROWS;
    this.more.textContent = this.showsAll ? "Show fewer" : "Show all";
  }

  heading(column) {
    const onclick = () => {
      this.isDescending = column === this.order ? !this.isDescending : column.kind in QUANTITIES;
      this.order = column;
      this.draw();
      this.body.querySelector("[aria-sort] button").focus();
    };
    const direction = column === this.order ? (this.isDescending ? "descending" : "ascending") : null;
    const style = column === this.table.measure ? "padding-right:114px" : null;
    return element(
      `th.${column.kind}`,
      { scope: "col", "aria-sort": direction, style },
      element("button", { onclick }, column.heading),
    );
  }

  /** The first of the `titles` whose table has a row for the function. */
  holding(name, titles) {
    return titles.find((title) =>
      this.tables.find((table) => table.title === title)?.rows.some((row) => row[0] === name),
    );
  }

  reveal(title, name) {
    this.tabs.choose(this.tables.findIndex((table) => table.title === title));
    const rows = this.sortedRows();
    this.chosen = rows.find((row) => row[0] === name);
    this.showsAll = rows.indexOf(this.chosen) >= FIRST_ROWS;
    this.draw();
    const row = Object.assign(this.body.querySelector(".chosen"), { tabIndex: -1 });
    row.scrollIntoView({ block: "center" });
    row.focus({ preventScroll: true });
  }
}
