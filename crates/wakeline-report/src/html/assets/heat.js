// The heat map: a row for each rank, over the whole job.

function heatSection({ rows, maps }, timeline) {
  const rowHeight = clamp(Math.floor(320 / rows.length), 1, 26);
  const height = rowHeight * rows.length;
  const canvas = element("canvas", {
    role: "img",
    "aria-label": "Each rank's activity over time. The table Ranks has the totals.",
  });
  const means = element("canvas", { "aria-hidden": true });
  const key = element("span.soft");
  const rankLabel = ([first, last]) => (first === last ? `Rank ${first}` : `Ranks ${first}–${last}`);
  let map, cells, picture;

  const inWords = (value) =>
    map.peak > 1.05 ? `${value.toFixed(1)} at once` : `${percent(Math.min(value, 1))} of the time`;
  const tabs = choices(
    maps.map(({ activity }) => ACTIVITIES[activity][0]),
    (at) => {
      map = maps[at];
      [cells, picture] = [map.rows.map(shares), null];
      key.replaceChildren("0", element("span.ramp"), inWords(map.peak));
      view.repaint();
    },
  );

  view.painters.push(() => {
    if (picture?.colour !== colour("heat")) picture = heatPicture(cells);
    const [pen, width] = blank(canvas, height);
    fill(pen, "wash", 0, 0, width, height);
    pen.imageSmoothingEnabled = false;
    pen.drawImage(picture.canvas, 0, 0, width, height);
    if (rowHeight > 6) rows.forEach((_, at) => fill(pen, "card", 0, (at + 1) * rowHeight - 1, width, 1));
    view.outline(pen, width, height);
    paintMeans(means, cells, rowHeight);
  });

  const cellAt = (event) => {
    const columns = cells[0].length;
    const column = Math.min(columns - 1, Math.floor(shareAcross(event) * columns));
    const row = clamp(Math.floor(event.offsetY / rowHeight), 0, rows.length - 1);
    return {
      ranks: rows[row],
      value: cells[row][column] * map.peak,
      ns: ((column + 0.5) / columns) * report.length,
    };
  };
  onHover(canvas, (event) => {
    const { ranks, value, ns } = cellAt(event);
    return [rankLabel(ranks), `${ACTIVITIES[map.activity][0]}: ${inWords(value)}, at ${time(ns)}`];
  });
  canvas.onclick = (event) => {
    const { ranks, ns } = cellAt(event);
    const lane = timeline?.lanes.find(({ rank }) => rank != null && rank >= ranks[0] && rank <= ranks[1]);
    timeline?.reveal([ns - report.length / 100, ns + report.length / 100, lane?.place]);
  };

  const every = 2 ** Math.max(0, Math.ceil(Math.log2(20 / rowHeight)));
  const labels = rows.map(
    ([first], at) =>
      at % every === 0 && element("div", { style: `top:${(at + 0.5) * rowHeight}px` }, `Rank ${first}`),
  );
  tabs.choose(0);
  const card = element(
    "div.card",
    element("div.tools", tabs.node, element("span.grow"), key),
    element(
      "div.heat",
      element("div.ranks", labels),
      canvas,
      means,
      wholeScale(),
      element("div.scale", "Whole job"),
    ),
  );
  return section(
    "ranks",
    "Ranks",
    "A rank that communicates less than the rest is often the one they wait for.",
    card,
  );
}

function paintMeans(canvas, cells, rowHeight) {
  const [pen, width] = blank(canvas, rowHeight * cells.length);
  const sums = cells.map((row) => row.reduce((sum, share) => sum + share, 0));
  const [most, inset] = [Math.max(...sums), Math.floor(rowHeight / 3)];
  sums.forEach((sum, at) =>
    fill(pen, "heat", 0, at * rowHeight + inset, (sum / most) * width, rowHeight - 2 * inset, 0.7),
  );
}

/** A pixel for each cell. */
function heatPicture(cells) {
  const canvas = element("canvas", { width: cells[0].length, height: cells.length });
  const image = new ImageData(canvas.width, canvas.height);
  const channels = colour("heat").match(/\d+/g).slice(0, 3).map(Number);
  cells.forEach((row, y) =>
    row.forEach((share, x) => image.data.set([...channels, share * 255], (y * row.length + x) * 4)),
  );
  canvas.getContext("2d").putImageData(image, 0, 0);
  return { canvas, colour: colour("heat") };
}
