// Draws the timeline: its ruler, and the lanes in view.

const RULER_ROW = 24;
/** Slices under this many pixels wide are drawn as the share of each pixel that they fill. */
const NARROW = 2;
/** From this multiple of the median, a step is slow. */
const SLOW_STEP = 1.5;

function pixelOf(ns, width) {
  return clamp(((ns - view.from) / view.length) * width, -4, width + 4);
}

function isInView(start, end) {
  return end >= view.from && start <= view.to;
}

function paintRuler(canvas, { steps, path }, selection) {
  const height = RULER_ROW * (1 + Boolean(steps) + Boolean(path.length));
  const [pen, width] = blank(canvas, height);
  const [ticks, step] = view.ticks(Math.max(2, width / 130));
  for (const ns of ticks) {
    const x = Math.round(pixelOf(ns, width));
    fill(pen, "rule", x, 6, 1, height);
    write(pen, "soft", moment(ns, step, view.to), x + 5, RULER_ROW / 2 + 1);
  }
  const band = (start, end, top, name, label) => {
    if (!isInView(start, end)) return;
    const [left, right] = [start, end].map((ns) => pixelOf(ns, width));
    fill(pen, name, left, top + 3, right - left - (right - left > 8), RULER_ROW - 8);
    write(pen, "ink", label, Math.max(left, 0) + 4, top + RULER_ROW / 2 - 0.5, right - Math.max(left, 0) - 6);
  };
  steps?.spans.forEach(([start, end], at) => {
    const name = end - start > steps.median * SLOW_STEP ? "runnable" : "region";
    band(start, end, RULER_ROW, name, `${at * steps.stride + 1}`);
  });
  for (const { start, end, label } of path) band(start, end, height - RULER_ROW, "path", label);
  if (selection) {
    const [left, right] = selection.map((ns) => pixelOf(ns, width));
    fill(pen, "link", left, 0, right - left, height, 0.25);
  }
}

function paintLanes(canvas, height, scroll, { groups, path, chosen, marked }) {
  const [pen, width] = blank(canvas, height);
  pen.translate(0, -scroll);
  const isSeen = (top, size) => top + size > scroll && top < scroll + height;
  const lanes = groups.flatMap(shownLanes).filter((lane) => isSeen(lane.top, lane.height));
  if (lanes.includes(chosen)) fill(pen, "glow", 0, chosen.top, width, chosen.height);
  for (const ns of view.ticks(Math.max(2, width / 130))[0]) {
    fill(pen, "rule", Math.round(pixelOf(ns, width)), scroll, 1, height, 0.6);
  }
  for (const { top, isOpen, times } of groups) {
    fill(pen, "wash", 0, top, width, GROUP_HEIGHT);
    const [left, right] = times.map((ns) => pixelOf(ns, width));
    if (!isOpen && isInView(...times))
      fill(pen, "wait", left, top + GROUP_HEIGHT / 2 - 1, Math.max(2, right - left), 4);
  }
  for (const lane of lanes) lane.rows.forEach((row) => paintRow(pen, width, lane.top + row.top, row));
  paintPath(pen, width, path);
  if (marked && isInView(...marked)) {
    const [left, right] = marked.map((ns) => pixelOf(ns, width));
    fill(pen, "card", 0, scroll, left, height, 0.3);
    fill(pen, "card", right, scroll, width - right, height, 0.3);
    for (const x of [left - 1, right]) fill(pen, "ink", Math.round(x), scroll, 1, height, 0.6);
  }
}

function paintRow(pen, width, top, { slices, densities, height }) {
  const columns = new Map();
  const columnsOf = (activity) =>
    columns.get(activity) ?? columns.set(activity, new Float32Array(width)).get(activity);
  for (const [activity, density] of densities) {
    const binsInPixel = ((view.length / report.length) * density.length) / width;
    const first = (view.from / report.length) * density.length;
    const sums = columnsOf(activity);
    for (let x = 0; x < width; x++) {
      const [from, to] = [first + x * binsInPixel, first + (x + 1) * binsInPixel];
      for (let bin = Math.floor(from); bin < Math.min(to, density.length); bin++) {
        sums[x] += (density[bin] * (Math.min(to, bin + 1) - Math.max(from, bin))) / binsInPixel;
      }
    }
  }
  // Enlarged, a density no longer says when its events happened, and must not pass for them.
  if (densities.length && (view.length / report.length) * densities[0][1].length < width / 8) {
    paintColumns(pen, width, top, height - 1, columns, 0.4);
    columns.clear();
  }
  const wide = [];
  for (const slice of slices) {
    if (slice.start > view.to) break;
    if (slice.end < view.from) continue;
    const [left, right] = [pixelOf(slice.start, width), pixelOf(slice.end, width)];
    if (right - left >= NARROW) {
      wide.push([slice, Math.max(left, 0), right]);
      continue;
    }
    const sums = columnsOf(slice.activity);
    for (let x = Math.max(0, Math.floor(left)); x <= right && x < width; x++) {
      sums[x] += Math.max(1e-6, Math.min(right, x + 1) - Math.max(left, x));
    }
  }
  paintColumns(pen, width, top, height - 1, columns, 1);
  for (const [{ activity, name }, left, right] of wide) {
    fill(pen, activity, left, top, right - left - (right - left > 5 ? 0.75 : 0), height - 1);
    if (right - left < 30 || height < ROW) continue;
    write(pen, activity === "blocked" ? "soft" : "ink", name, left + 4, top + ROW / 2, right - left - 7);
  }
}

/** Stacks the activities' shares of each pixel. Whatever happened at all can be seen. */
function paintColumns(pen, width, top, full, columns, alpha) {
  const totals = new Float32Array(width);
  const stacked = new Float32Array(width);
  for (const sums of columns.values()) sums.forEach((share, x) => (totals[x] += share));
  pen.globalAlpha = alpha;
  for (const activity of Object.keys(ACTIVITIES).filter((activity) => columns.has(activity))) {
    pen.fillStyle = colour(activity);
    columns.get(activity).forEach((share, x) => {
      if (!share) return;
      const height = (share / totals[x]) * clamp(totals[x] * full, 3, full);
      stacked[x] += height;
      pen.fillRect(x, top + full - stacked[x], 1, height);
    });
  }
  pen.globalAlpha = 1;
}

/** A line over each lane while it is on the path, and, where there is room, from one lane to the next. */
function paintPath(pen, width, path) {
  const stints = path.filter(({ start, end }) => isInView(start, end));
  const level = ({ lane }) => (lane.top === null ? lane.group.top + GROUP_HEIGHT / 2 : lane.top + 1);
  stints.forEach((stint, at) => {
    if (!stint.lane) return;
    const [left, right] = [stint.start, stint.end].map((ns) => pixelOf(ns, width));
    fill(pen, "accent", left, level(stint), Math.max(right - left, 0.3), 2);
    if (stints.length < width / 16 && stints[at - 1]?.lane) {
      fill(pen, "accent", left - 0.5, level(stint) + 1, 1, level(stints[at - 1]) - level(stint), 0.55);
    }
  });
}
