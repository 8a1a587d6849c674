// The page's building blocks. A name from the trace only ever becomes a text node.

const report = JSON.parse(document.getElementById("data").textContent);

/** `element("p.soft", { title }, ...children)`. A child that is null or false is left out. */
function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child != null && child !== false));
  return node;
}

function section(id, title, caption, ...content) {
  const heading = element("div.heading", element("h2", title), element("p", caption));
  return element("section", { id }, heading, ...content);
}

/** Sentences quote commands in backticks. */
function prose(text) {
  return text.split(/`([^`]+)`/).map((part, at) => element(at % 2 ? "code" : "span", part));
}

function meter(share) {
  return element("div.meter", element("div", { style: `width:${clamp(share, 0, 1) * 100}%` }));
}

function legend(entries) {
  const swatch = (name) => element("span.swatch", { style: `background:var(--${name})` });
  return element(
    "div.legend",
    entries.map(([name, label]) => element("span", swatch(name), label)),
  );
}

/** Buttons of which one is pressed. */
function choices(labels, onChoice) {
  const choose = (chosen) => {
    buttons.forEach((button, at) => button.setAttribute("aria-pressed", at === chosen));
    onChoice(chosen);
  };
  const buttons = labels.map((label, at) => element("button", { onclick: () => choose(at) }, label));
  return { node: element("div.choices", { role: "group" }, buttons), choose };
}

function showTip(x, y, lines) {
  const tip = document.getElementById("tip");
  tip.hidden = !lines;
  if (!lines) return;
  tip.replaceChildren(...lines.filter(Boolean).map((line) => element("div", line)));
  tip.style.left = tip.style.top = 0;
  const { width, height } = tip.getBoundingClientRect();
  tip.style.left = `${clamp(x + 12, 4, innerWidth - width - 20)}px`;
  tip.style.top = `${y + height + 24 > innerHeight ? y - height - 10 : y + 16}px`;
}

function hideTip() {
  showTip(0, 0, null);
}

/** A canvas knows no variables, so colours are looked up once for each theme. */
const colours = new Map();

function colour(name) {
  if (!colours.has(name)) {
    const probe = document.body.appendChild(element("i", { style: `color:var(--${name})` }));
    colours.set(name, getComputedStyle(probe).color);
    probe.remove();
  }
  return colours.get(name);
}

/** Clears a canvas, and gives a pen that counts in CSS pixels and the width in those. */
function blank(canvas, height) {
  canvas.style.height = `${height}px`;
  const width = canvas.clientWidth;
  [canvas.width, canvas.height] = [width, height].map((size) => Math.round(size * devicePixelRatio));
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
  pen.textBaseline = "middle";
  return [pen, width];
}

function fill(pen, name, x, y, width, height, alpha = 1) {
  pen.fillStyle = colour(name);
  pen.globalAlpha = alpha;
  pen.fillRect(x, y, width, height);
  pen.globalAlpha = 1;
}

/** As much of `text` as fits in `room`. */
function write(pen, name, text, x, y, room = Infinity) {
  if (room < 10) return;
  const width = pen.measureText(text).width;
  const kept = width <= room ? text.length : Math.floor((text.length * (room - 12)) / width);
  if (kept < Math.min(4, text.length)) return;
  pen.fillStyle = colour(name);
  pen.fillText(kept < text.length ? `${text.slice(0, kept)}…` : text, x, y);
}
