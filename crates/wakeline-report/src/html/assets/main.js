// Puts the page together. A section with nothing to show is left out.

const timeline = report.timeline && new Timeline(report.timeline);
const flame = report.flame && new Flame(report.flame);
const tables = report.tables.length ? new Tables(report.tables) : null;
const sections = [
  findingsSection({ timeline, flame, tables }),
  timeline?.node,
  report.heat && heatSection(report.heat, timeline),
  flame?.node,
  tables?.node,
  report.plots.length && plotsSection(report.plots),
  diagnosticsSection(),
  cutsSection(),
].filter(Boolean);

document.title = `${report.name} · Wakeline`;
document
  .querySelector("main")
  .append(jobHeader(), ...sections, element("footer", `Made by Wakeline ${report.version}`));
const navigation = sections.map((node) =>
  element("a", { href: `#${node.id}` }, node.querySelector("h2").textContent),
);
document.querySelector("nav").append(...navigation);

function recolour() {
  colours.clear();
  view.repaint();
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.addEventListener("change", recolour);
document.getElementById("theme").onclick = () => {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : prefersDark.matches;
  style.colorScheme = isDark ? "light" : "dark";
  recolour();
};
addEventListener("resize", () => view.repaint());
addEventListener("scroll", hideTip, true);
view.painters.forEach((paint) => paint());
