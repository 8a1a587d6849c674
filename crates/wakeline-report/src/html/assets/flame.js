// The flame graph, with callers above what they called.

const FRAME_HEIGHT = 22;
/** Frames under this share of the width appear on zooming in. */
const NARROWEST_FRAME = 0.002;
/** So do those that lie far deeper than any of this share. */
const LEGIBLE_FRAME = 0.025;
/** By their number in the data: a class, its colour and its name. */
const ORIGINS = [
  ["runtime", "region", "Runtime"],
  ["native", "running", "Native code"],
  ["python", "communication", "Python"],
];

class Flame {
  constructor({ names, nodes }) {
    this.frames = nodes.map(([, name, origin, cpu, wall]) => ({
      name: names[name],
      origin,
      cpu,
      wall,
      children: [],
    }));
    nodes.forEach(([parent], at) => {
      if (at === 0) return;
      this.frames[at].parent = this.frames[parent];
      this.frames[parent].children.push(this.frames[at]);
    });
    [this.root] = this.frames;
    this.clocks = this.root.cpu ? ["cpu", "wall"] : ["wall"];
    this.tabs = choices(
      this.clocks.map((clock) => (clock === "cpu" ? "CPU time" : "Wall time")),
      (at) => {
        this.clock = this.clocks[at];
        this.zoom(this.root);
      },
    );
    const oninput = () => this.draw();
    this.search = element("input", {
      type: "search",
      placeholder: "Search functions",
      "aria-label": "Search functions",
      oninput,
    });
    this.found = element("span.soft", { id: "found", role: "status" });
    this.reset = element("button", { onclick: () => this.zoom(this.root, true) }, "Zoom out");
    this.graph = element("div");
    this.listen();
    this.tabs.choose(0);
    const origins = ORIGINS.filter((_, origin) => this.frames.some((frame) => frame.origin === origin));
    const key = legend(origins.map(([, colour, name]) => [colour, name]));
    const tools = element(
      "div.tools",
      this.tabs.node,
      key,
      this.reset,
      element("span.grow"),
      this.found,
      this.search,
    );
    const caption = "Stacks of all threads. Click a frame to zoom, or use the arrow keys and Enter.";
    this.node = section(
      "flame",
      "Flame graph",
      caption,
      element("div.card", tools, element("div.frames", this.graph)),
    );
  }

  listen() {
    onHover(this.graph, ({ target }) => target.frame && this.describe(target.frame));
    this.graph.onclick = ({ target }) => target.frame && this.zoom(target.frame, true);
    const move = (next) => () => this.buttons.get(next(document.activeElement.frame))?.focus();
    const shown = (frame) => (frame?.children ?? []).filter((child) => this.buttons.has(child));
    const sibling = (step) => (frame) => shown(frame.parent)[shown(frame.parent).indexOf(frame) + step];
    onKeys(this.graph, {
      ArrowUp: move((frame) => frame.parent),
      ArrowDown: move((frame) => shown(frame)[0]),
      ArrowLeft: move(sibling(-1)),
      ArrowRight: move(sibling(1)),
      Escape: () => this.zoom(this.root, true),
    });
  }

  describe(frame) {
    return [
      frame.name,
      `${time(frame[this.clock])}, ${percent(frame[this.clock] / this.root[this.clock])} of all`,
    ];
  }

  zoom(frame, takesFocus) {
    this.top = frame;
    this.reset.hidden = frame === this.root;
    this.draw();
    if (takesFocus) this.buttons.get(frame).focus({ preventScroll: true });
  }

  draw() {
    const { clock, top } = this;
    const wanted = this.search.value.trim().toLowerCase();
    const matches = (frame) =>
      wanted !== "" && frame !== this.root && frame.name.toLowerCase().includes(wanted);
    let deepest = 0;
    const fillers = [];
    this.buttons = new Map();
    const place = (left, width, depth) => {
      deepest = Math.max(deepest, depth);
      return `left:${left * 100}%;width:${width * 100}%;top:${depth * FRAME_HEIGHT}px`;
    };
    const add = (frame, left, width, depth, isCaller) => {
      const kind = matches(frame)
        ? "match"
        : isCaller || /^\[.*\]$/.test(frame.name)
          ? "remark"
          : ORIGINS[frame.origin][0];
      const attributes = {
        style: place(left, width, depth),
        tabindex: frame === top ? 0 : -1,
        "aria-label": this.describe(frame).join(": "),
      };
      const button = element(`button.clip.${kind}`, attributes, width > LEGIBLE_FRAME && frame.name);
      this.buttons.set(frame, Object.assign(button, { frame }));
    };
    const addTree = (frame, left, depth) => {
      const width = frame[clock] / top[clock];
      if (depth > lastDepth && !wanted) return;
      add(frame, left, width, depth, frame === this.root);
      let narrow = 0;
      for (const child of frame.children.sort((a, b) => b[clock] - a[clock])) {
        const share = child[clock] / top[clock];
        if (share < NARROWEST_FRAME) {
          narrow += share;
          continue;
        }
        addTree(child, left, depth + 1);
        left += share;
      }
      if (narrow < LEGIBLE_FRAME / 4 || depth >= lastDepth) return;
      fillers.push(
        element("div.narrow", { style: place(left, narrow, depth + 1), title: "Frames too narrow to draw" }),
      );
    };
    const callers = [];
    for (let frame = top.parent; frame; frame = frame.parent) callers.unshift(frame);
    const legibleDepth = (frame) =>
      frame[clock] < top[clock] * LEGIBLE_FRAME ? 0 : 1 + Math.max(0, ...frame.children.map(legibleDepth));
    const lastDepth = callers.length + legibleDepth(top) + 2;
    callers.forEach((frame, depth) => add(frame, 0, 1, depth, true));
    addTree(top, 0, callers.length);
    this.graph.style.height = `${(deepest + 1) * FRAME_HEIGHT}px`;
    this.graph.replaceChildren(...this.buttons.values(), ...fillers);

    const ns = this.timeUnder(this.root, matches, clock);
    const found = ns ? `${time(ns)}, ${percent(ns / this.root[clock])} of all` : "No match";
    this.found.textContent = wanted ? found : "";
  }

  /** A match inside another counts once. */
  timeUnder(frame, matches, clock) {
    return matches(frame)
      ? frame[clock]
      : frame.children.reduce((sum, child) => sum + this.timeUnder(child, matches, clock), 0);
  }

  has(name) {
    return this.frames.some((frame) => frame.name === name || frame.name.startsWith(`${name} (`));
  }

  /** A culprit that mostly sleeps is found in wall time. */
  reveal(name) {
    const [cpu, wall] = ["cpu", "wall"].map((clock) =>
      this.timeUnder(this.root, (frame) => frame.name.includes(name), clock),
    );
    this.search.value = name;
    this.tabs.choose(cpu * 2 >= wall ? 0 : this.clocks.length - 1);
    this.node.scrollIntoView();
    this.search.focus({ preventScroll: true });
    const match = this.graph.querySelector(".match");
    if (match) this.graph.parentNode.scrollTop = match.offsetTop - 10 * FRAME_HEIGHT;
  }
}
