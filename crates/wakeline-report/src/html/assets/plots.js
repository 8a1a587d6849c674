// A small plot for each counter, over the whole job.

const PLOT_HEIGHT = 72;
const FIRST_PLOTS = 8;

function plotsSection(plots) {
  const figures = plots.map(plotFigure);
  figures.forEach((figure, at) => (figure.hidden = at >= FIRST_PLOTS));
  const onclick = () => {
    figures.forEach((figure) => (figure.hidden = false));
    more.remove();
    view.repaint();
  };
  const more =
    plots.length > FIRST_PLOTS && element("button", { onclick }, `Show all ${plots.length} counters`);
  const caption =
    "Counts are rates, summed over the job. Levels are the mean of their readings, with the range shaded.";
  return section("counters", "Counters", caption, element("div.plots", figures), more);
}

function plotFigure({ name, unit, kind, lines }) {
  const isRate = kind === "count";
  const show = (value) => quantity(value, unit) + (isRate ? "/s" : "");
  // A level holds until the next reading.
  const held = (points) => points.reduce((all, point) => [...all, point ?? all.at(-1) ?? null], []);
  const series = lines.map(({ label, values, ranges }) => ({
    label,
    values: held(values),
    ranges: ranges && held(ranges),
  }));
  const known = series
    .flatMap(({ values, ranges }) => [...values, ...(ranges ?? []).flat()])
    .filter((value) => value != null);
  const peak = Math.max(...known);
  const [lowest, highest] = [Math.min(0, ...known), Math.max(0, peak)];
  const canvas = element("canvas", { role: "img", "aria-label": `${name} over time, at most ${show(peak)}` });

  view.painters.push(() => {
    if (figure.hidden) return;
    const [pen, width] = blank(canvas, PLOT_HEIGHT);
    const level = (value) => 1 + ((highest - value) / (highest - lowest)) * (PLOT_HEIGHT - 2);
    fill(pen, "rule", 0, level(0), width, 1);
    series.forEach((line, at) =>
      paintLine(pen, width, level, `line-${at}`, line, isRate && series.length === 1),
    );
    view.outline(pen, width, PLOT_HEIGHT);
  });
  onHover(canvas, (event) => {
    const share = Math.min(shareAcross(event), 0.9999);
    const readings = series.map(({ label, values }) => [label, values[Math.floor(share * values.length)]]);
    const line = ([label, value]) => value != null && (label && `${label}: `) + show(value);
    return [`${name} at ${time(share * report.length)}`, ...readings.map(line)];
  });

  const caption = element(
    "figcaption",
    element("code.clip", { title: name }, name),
    element("span.soft", `peak ${show(peak)}`),
  );
  const key =
    series.some(({ label }) => label) && legend(series.map(({ label }, at) => [`line-${at}`, label]));
  const figure = element("figure.card", caption, canvas, wholeScale(), key);
  return figure;
}

function paintLine(pen, width, level, name, { values, ranges }, isFilled) {
  const step = width / values.length;
  const [line, area] = [new Path2D(), new Path2D()];
  values.forEach((value, at) => {
    if (value == null) return;
    line.lineTo(at * step, level(value));
    line.lineTo((at + 1) * step, level(value));
    const [low, high] = ranges?.[at] ?? [isFilled ? 0 : value, value];
    area.rect(at * step, level(high), step, level(low) - level(high));
  });
  pen.fillStyle = pen.strokeStyle = colour(name);
  pen.globalAlpha = 0.14;
  pen.fill(area);
  pen.globalAlpha = 1;
  pen.lineWidth = 1.5;
  pen.lineJoin = "round";
  pen.stroke(line);
}
