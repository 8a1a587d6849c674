// The timeline's shape. A process has lanes, a lane has tracks, and a track has rows of slices.

const ROW = 18;
/** For held locks, and calls inside calls. */
const THIN_ROW = 6;
const LANE_PADDING = 4;
const GROUP_HEIGHT = 24;

/** An activity's name, and its track. Its colour has the activity's key. A region's track is its depth. */
const ACTIVITIES = {
  region: ["Region"],
  running: ["On CPU", "samples"],
  runnable: ["Waiting for a CPU", "samples"],
  blocked: ["Blocked", "samples"],
  communication: ["Communication", "calls"],
  io: ["I/O", "calls"],
  wait: ["Wait", "calls"],
  runtime: ["Runtime call", "calls"],
  hold: ["Holding a lock", "holds"],
  kernel: ["Kernel", "work"],
  copy: ["Copy or fill", "work"],
};
/** From the top, with the most rows of each. What nests deeper is drawn over the last row. */
const TRACKS = {
  range: 2,
  region0: 2,
  region1: 2,
  region2: 1,
  region3: 1,
  region4: 2,
  samples: 1,
  calls: 2,
  holds: 1,
  work: 3,
};

function readLanes({ lanes, strips, names }) {
  const all = lanes.map((lane, place) => ({ ...lane, place, strips: [] }));
  for (const strip of strips) {
    const activity = strip.activity in ACTIVITIES ? strip.activity : "region";
    all[strip.lane].strips.push({ ...strip, activity, track: ACTIVITIES[activity][1] ?? strip.activity });
  }
  for (const lane of all) {
    const isOn = (track) => (strip) => strip.track === track;
    lane.rows = Object.keys(TRACKS).flatMap((track) => rowsOf(track, lane.strips.filter(isOn(track)), names));
    let top = LANE_PADDING;
    for (const row of lane.rows) [row.top, top] = [top, top + row.height];
    lane.height = Math.max(top + LANE_PADDING, GROUP_HEIGHT);
  }
  return all;
}

function slicesOf({ activity, slices }, names) {
  const numbers = slices.split(" ").map((digits) => parseInt(digits, 36));
  const found = [];
  for (let at = 0, start = 0; at + 4 < numbers.length; at += 4) {
    start += numbers[at];
    const [name, detail] = [names[numbers[at + 2]], names[numbers[at + 3]]];
    found.push({ start, end: start + numbers[at + 1], activity, name, detail });
  }
  return found;
}

function rowsOf(track, strips, names) {
  const rows = [];
  const addRow = () => {
    const isThin = track === "holds" || (track === "calls" && rows.length > 0);
    rows.push({ slices: [], densities: [], until: 0, height: isThin ? THIN_ROW : ROW });
    return rows.at(-1);
  };
  const slices = strips.flatMap((strip) => slicesOf(strip, names));
  for (const slice of slices.sort((a, b) => a.start - b.start || b.end - a.end)) {
    const row =
      rows.find(({ until }) => until <= slice.start) ??
      (rows.length < TRACKS[track] ? addRow() : rows.at(-1));
    // A sample's weight may reach past the next sample.
    if (track === "samples" && row.until > slice.start)
      row.slices.at(-1).end = Math.min(row.slices.at(-1).end, slice.start);
    row.slices.push(slice);
    row.until = Math.max(row.until, slice.end);
  }
  const densities = strips
    .filter((strip) => strip.density)
    .map((strip) => [strip.activity, shares(strip.density)]);
  if (densities.length) (rows[0] ?? addRow()).densities = densities;
  return rows;
}

/** Launchers and idle processes come last, and closed. The quiet threads of the others are folded away. */
function groupLanes(lanes) {
  const groups = [];
  for (const lane of lanes) {
    if (groups.at(-1)?.lanes[0].process !== lane.process) groups.push({ lanes: [] });
    lane.group = groups.at(-1);
    lane.group.lanes.push(lane);
  }
  const busy = (group) => group.lanes.reduce((sum, lane) => sum + lane.busy, 0);
  const most = Math.max(...groups.map(busy));
  for (const group of groups) {
    const isLauncher = report.ranks > 0 && group.lanes[0].rank == null;
    group.isOpen = busy(group) >= most * (isLauncher ? 0.5 : 0.01);
    const isQuiet = (lane) =>
      lane.device == null && lane.tid !== lane.pid && lane.busy < (busy(group) / group.lanes.length) * 0.05;
    const quiet = group.lanes.filter(isQuiet);
    group.folded = quiet.length > 1 ? quiet : [];
    const rows = group.lanes.flatMap((lane) => lane.rows).filter((row) => row.slices.length);
    group.times = [
      Math.min(...rows.map((row) => row.slices[0].start)),
      Math.max(...rows.map((row) => row.until)),
    ];
  }
  return groups.sort((a, b) => b.isOpen - a.isOpen);
}

function shownLanes({ isOpen, lanes, folded }) {
  return isOpen ? lanes.filter((lane) => !folded.includes(lane)) : [];
}

/** Gives each group and each lane its `top`, which is null if it is not shown, and returns the height of all. */
function layOut(groups) {
  let top = 0;
  for (const group of groups) {
    group.top = top;
    top += GROUP_HEIGHT;
    for (const lane of group.lanes) lane.top = null;
    for (const lane of shownLanes(group)) [lane.top, top] = [top, top + lane.height];
    if (group.isOpen && group.folded.length) top += GROUP_HEIGHT;
  }
  return top;
}

function processLabel({ rank, command, pid, host }) {
  const program = command?.split(" ")[0].split("/").at(-1) ?? "process";
  const place = report.hosts > 1 ? host : `pid ${pid ?? "?"}`;
  return rank == null ? [program, place] : [`Rank ${rank}`, report.hosts > 1 ? host : program];
}

function laneLabel({ device, stream, name, tid, pid }) {
  if (device != null) return [`GPU ${device}`, stream == null ? "" : `stream ${stream}`];
  return [tid === pid ? "main" : (name ?? "thread"), `${tid ?? ""}`];
}
