// Numbers as people read them.

const TIME_UNITS = ["ns", "µs", "ms", "s"];

function clamp(value, least, most) {
  return Math.max(least, Math.min(most, value));
}

function count(number) {
  return Math.round(number).toLocaleString("en-US");
}

function counted(number, one, many = `${one}s`) {
  return `${count(number)} ${number === 1 ? one : many}`;
}

/** Three significant digits. */
function scaled(value, step, units) {
  let unit = 0;
  for (; Math.abs(value) >= 999.5 && unit + 1 < units.length; unit++) value /= step;
  const isWhole = Math.abs(value) >= 99.95 || (unit === 0 && Number.isInteger(value));
  return `${isWhole ? count(value) : value.toPrecision(3)} ${units[unit]}`.trim();
}

function time(ns) {
  return scaled(Math.round(ns), 1000, TIME_UNITS);
}

function bytes(number) {
  return scaled(number, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]);
}

function percent(share) {
  return `${(share * 100).toFixed(share < 0.0995 && share > 0 ? 1 : 0)}%`;
}

/** A time since the job's start, with the digits that tell it from one `step` later. */
function moment(ns, step, largest = ns) {
  const unit = clamp(Math.floor(Math.log10(largest || 1) / 3), 0, 3);
  const digits = clamp(unit * 3 - Math.floor(Math.log10(step) + 1e-9), 0, unit * 3);
  return ns ? `${(ns / 1000 ** unit).toFixed(digits)} ${TIME_UNITS[unit]}` : "0";
}

function quantity(value, unit) {
  if (unit === "ns" || unit === "s") return scaled(unit === "s" ? value * 1e9 : value, 1000, TIME_UNITS);
  if (unit === "bytes" || unit === "B") return bytes(value);
  if (unit === "Hz") return scaled(value, 1000, ["Hz", "kHz", "MHz", "GHz"]);
  const suffixes = new Map([
    ["percent", "%"],
    ["celsius", " °C"],
    ["count", ""],
    ["events", ""],
    ["boolean", ""],
  ]);
  return (
    scaled(value, 1000, ["", "k", "M", "G", "T", "P"]) + (unit ? (suffixes.get(unit) ?? ` ${unit}`) : "")
  );
}

/** Shares from 0 to 1, from a digit of base 64 each. */
function shares(text) {
  const digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  return Float32Array.from(text, (digit) => digits.indexOf(digit) / 63);
}
