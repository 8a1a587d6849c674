// The timeline's section: its labels, its controls, and what is chosen in it.

class Timeline {
  /** The highlighted lane, the highlighted times, and the times being dragged over. */
  chosen = null;
  marked = null;
  selection = null;

  constructor(data) {
    this.lanes = readLanes(data);
    this.groups = groupLanes(this.lanes);
    this.path = data.path.map(([start, end, place]) => {
      const lane = this.lanes[place];
      const label = lane
        ? `${processLabel(lane)[0]} · ${laneLabel(lane).join(" ")}`
        : "A lane that is not shown";
      return { start, end, lane, label };
    });
    const lengths = data.steps?.spans.map(([start, end]) => end - start).sort((a, b) => a - b);
    this.steps = lengths?.length ? { ...data.steps, median: lengths[lengths.length >> 1] } : null;
    this.build(new Set(this.lanes.flatMap((lane) => lane.strips).map((strip) => strip.activity)));
    this.listen();
    this.label();
    view.painters.push(() => this.paint());
  }

  build(activities) {
    const help = "Drag to pan, Ctrl+wheel to zoom. Keys: + − ← → 0, ↑ ↓ for lanes, N P for events.";
    this.ruler = element("canvas", { "aria-hidden": true });
    this.canvas = element("canvas", { tabindex: 0, role: "application", "aria-label": `Timeline. ${help}` });
    this.labels = element("div.labels");
    this.scroller = element(
      "div.lanes",
      { onscroll: () => view.repaint() },
      this.labels,
      element("div", this.canvas),
    );
    this.window = element("span.soft", { id: "window" });
    this.status = element("span.grow.clip", { id: "status", role: "status" });
    this.command = element("code.grow.clip", { id: "export" });
    const button = (text, label, onclick) =>
      element("button", { "aria-label": label, title: label, onclick }, text);
    const tools = element(
      "div.tools",
      button("−", "Zoom out", () => view.zoom(0.5)),
      button("+", "Zoom in", () => view.zoom(2)),
      button("Whole job", null, () => this.reset()),
      this.window,
      this.status,
      legend(
        Object.entries(ACTIVITIES)
          .filter(([key]) => activities.has(key))
          .map(([key, [name]]) => [key, name]),
      ),
    );
    const titles = [
      element("div", "Since the start"),
      this.steps &&
        element("div.clip", { title: `From ${this.steps.source}` }, counted(this.steps.count, "step")),
      this.path.length > 0 && element("div", "Critical path"),
    ];
    const copy = element(
      "button",
      { onclick: () => this.copy(copy), onblur: () => (copy.textContent = "Copy") },
      "Copy",
    );
    const foot = element("div.foot", "Every event of this window:", this.command, copy);
    const ruler = element("div.ruler", element("div.labels", titles), this.ruler);
    this.node = section("timeline", "Timeline", help, element("div.card", tools, ruler, this.scroller, foot));
  }

  listen() {
    panByDrag(this.canvas);
    zoomByDrag(this.ruler, (times) => {
      this.selection = times;
      view.repaint();
    });
    [this.canvas, this.ruler].forEach(steerByWheel);
    onHover(this.canvas, (event) => this.describe(this.sliceAt(event)));
    onHover(this.ruler, (event) => this.describeRuler(event));
    this.canvas.ondblclick = (event) => {
      const slice = this.sliceAt(event);
      if (slice) view.showAround(slice.start, slice.end);
    };
    onKeys(this.canvas, {
      "+ = w": () => view.zoom(1.5),
      "- s": () => view.zoom(1 / 1.5),
      "ArrowLeft a": () => view.pan(-0.15),
      "ArrowRight d": () => view.pan(0.15),
      "0 Escape": () => this.reset(),
      ArrowUp: () => this.moveLane(-1),
      ArrowDown: () => this.moveLane(1),
      "n N": () => this.moveSlice(1),
      "p P": () => this.moveSlice(-1),
    });
  }

  label() {
    this.height = layOut(this.groups);
    const words = ([name, detail]) => [element("bdi", name), element("small", detail)];
    const labels = this.groups.flatMap((group) => {
      const onclick = () => {
        group.isOpen = !group.isOpen;
        this.label();
        group.button.focus();
      };
      const attributes = { "aria-expanded": group.isOpen, title: group.lanes[0].command, onclick };
      group.button = element("button.clip", attributes, words(processLabel(group.lanes[0])));
      const label = (lane) =>
        element(
          lane === this.chosen ? "div.clip.chosen" : "div.clip",
          { style: `height:${lane.height}px` },
          words(laneLabel(lane)),
        );
      const unfold = () => {
        group.folded = [];
        this.label();
        group.button.focus({ preventScroll: true });
      };
      const rest = element(
        "button.clip.folded",
        { onclick: unfold },
        counted(group.folded.length, "quiet thread"),
      );
      return [
        group.button,
        ...shownLanes(group).map(label),
        ...(group.isOpen && group.folded.length ? [rest] : []),
      ];
    });
    this.labels.replaceChildren(...labels);
    view.repaint();
  }

  paint() {
    paintRuler(this.ruler, this, this.selection);
    paintLanes(this.canvas, Math.min(this.height, this.scroller.clientHeight), this.scroller.scrollTop, this);
    const [from, to] = [view.from, view.to].map((ns) => moment(ns, view.length / 100, view.to));
    this.window.textContent = `${from} to ${to}`;
    this.command.textContent = view.exportCommand();
  }

  /** Where there is only a density, a stand-in for the events in its bin. */
  sliceAt(event) {
    const [y, ns] = [event.offsetY + this.scroller.scrollTop, timeAt(event)];
    const lane = this.groups.flatMap(shownLanes).find(({ top, height }) => y >= top && y < top + height);
    const row = lane?.rows.find(({ top, height }) => y < lane.top + top + height);
    if (!row) return null;
    const near = (reach) => row.slices.findLast(({ start, end }) => start - reach <= ns && ns <= end + reach);
    const summed = row.densities.map(([activity, density]) => {
      const size = report.length / density.length;
      const bin = Math.floor(ns / size);
      const detail = `They take ${percent(density[bin])} of this stretch`;
      return (
        density[bin] > 0 && {
          activity,
          start: bin * size,
          end: (bin + 1) * size,
          name: "Short events, summarised",
          detail,
        }
      );
    });
    return near(0) ?? near(view.length / this.canvas.clientWidth) ?? summed.find(Boolean);
  }

  describe(slice) {
    if (!slice) return null;
    const { activity, start, end, name, detail } = slice;
    const kind = ACTIVITIES[activity][0];
    return [name || kind, detail, `${kind} · ${time(end - start)} from ${moment(start, view.length / 1000)}`];
  }

  describeRuler(event) {
    const [ns, row] = [timeAt(event), Math.floor(event.offsetY / RULER_ROW)];
    if (row === 0) return [moment(ns, view.length / 1000), "Drag to zoom"];
    if (row === 1 && this.steps) {
      const { spans, stride, count: all, median } = this.steps;
      const at = spans.findIndex(([start, end]) => start <= ns && ns < end);
      const name =
        stride > 1 ? `Steps ${at * stride + 1} to ${Math.min(all, (at + 1) * stride)}` : `Step ${at + 1}`;
      return at >= 0 && [name, `${time(spans[at][1] - spans[at][0])}; the median is ${time(median)}`];
    }
    const stint = this.path.find(({ start, end }) => start <= ns && ns < end);
    return stint && [stint.label, `On the critical path for ${time(stint.end - stint.start)}`];
  }

  choose(lane, marked, status = "") {
    [this.chosen, this.marked, this.status.textContent] = [lane, marked, status];
    if (lane) lane.group.isOpen = true;
    if (lane?.group.folded.includes(lane)) lane.group.folded = [];
    this.label();
    const { scrollTop, clientHeight } = this.scroller;
    if (lane && (lane.top < scrollTop || lane.top + lane.height > scrollTop + clientHeight)) {
      this.scroller.scrollTop = lane.top - (clientHeight - lane.height) / 2;
    }
  }

  reset() {
    view.show(0, report.length);
    this.choose(null, null);
  }

  moveLane(direction) {
    const lanes = this.groups.flatMap(shownLanes);
    const lane = lanes[clamp(lanes.indexOf(this.chosen) + direction, 0, lanes.length - 1)];
    this.slice = null;
    if (lane) this.choose(lane, null, `${processLabel(lane)[0]}, ${laneLabel(lane).join(" ")}`);
  }

  moveSlice(direction) {
    if (!this.chosen) this.moveLane(1);
    const slices = (this.chosen?.rows ?? []).flatMap((row) => row.slices).sort((a, b) => a.start - b.start);
    const at = slices.indexOf(this.slice);
    const slice = slices[at < 0 ? slices.findIndex(({ start }) => start >= view.from) : at + direction];
    if (!slice) return;
    this.slice = slice;
    if (slice.start < view.from || slice.start > view.to)
      view.pan((slice.start - view.from) / view.length - 0.5);
    this.choose(this.chosen, [slice.start, slice.end], this.describe(slice).filter(Boolean).join(" · "));
  }

  reveal([start, end, place]) {
    view.showAround(start, end);
    this.choose(this.lanes[place], [start, end]);
    this.node.scrollIntoView();
    this.canvas.focus({ preventScroll: true });
  }

  /** Where the clipboard is refused, the command is left selected. */
  copy(button) {
    getSelection().selectAllChildren(this.command);
    navigator.clipboard?.writeText(this.command.textContent).then(
      () => (button.textContent = "Copied"),
      () => {},
    );
  }
}
