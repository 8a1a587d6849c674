// The stretch of time in view, which the timeline, the heat map and the plots share.

const view = {
  from: 0,
  to: report.length,
  /** What draws on a canvas. All of them run in the frame after any change. */
  painters: [],
  isStale: false,

  get length() {
    return this.to - this.from;
  },

  show(from, to) {
    const length = clamp(to - from, Math.min(100, report.length), report.length);
    this.from = clamp((from + to - length) / 2, 0, report.length - length);
    this.to = this.from + length;
    this.repaint();
  },

  /** With some of what came before and after. */
  showAround(from, to) {
    this.show(from - (to - from) * 0.6, to + (to - from) * 0.6);
  },

  /** The moment at the share `at` of the width stays in place. */
  zoom(factor, at = 0.5) {
    const length = clamp(this.length / factor, Math.min(100, report.length), report.length);
    const from = this.from + (this.length - length) * at;
    this.show(from, from + length);
  },

  pan(share) {
    this.show(this.from + this.length * share, this.to + this.length * share);
  },

  repaint() {
    if (this.isStale) return;
    this.isStale = true;
    requestAnimationFrame(() => {
      this.isStale = false;
      this.painters.forEach((paint) => paint());
    });
  },

  /** Round times, about `most` of them, and their distance. */
  ticks(most) {
    const power = 10 ** Math.floor(Math.log10(this.length / most));
    const step = Math.max(1, power * [1, 2, 5, 10].find((factor) => power * factor >= this.length / most));
    const first = Math.ceil(this.from / step);
    return [
      Array.from({ length: Math.floor(this.to / step) - first + 1 }, (_, at) => (first + at) * step),
      step,
    ];
  },

  /** Marks the view on a chart of the whole job. */
  outline(pen, width, height) {
    if (this.length >= report.length) return;
    const [left, right] = [this.from, this.to].map((ns) => (ns / report.length) * width);
    fill(pen, "accent", left, 0, right - left, height, 0.12);
    for (const x of [left, right - 1]) fill(pen, "accent", x, 0, 1, height, 0.8);
  },

  exportCommand() {
    const [unit, size] = [
      ["s", 1e9],
      ["ms", 1e6],
      ["us", 1e3],
    ].find(([, size]) => this.length >= size * 100) ?? ["ns", 1];
    const [from, to] = [Math.floor(this.from / size), Math.ceil(this.to / size)];
    const limits = this.length < report.length ? ` --from ${from}${unit} --to ${to}${unit}` : "";
    return `wakeline export ${report.argument} --format perfetto -o window.pftrace${limits}`;
  },
};

/** The ends of an axis of the whole job. */
function wholeScale() {
  return element("div.scale", element("span", "0"), element("span", time(report.length)));
}
