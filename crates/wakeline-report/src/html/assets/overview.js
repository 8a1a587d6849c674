// The page's words: the job, its findings, and the notes on what is missing.

/** A kind's name, and the tables that are likely to show its culprit. */
const KINDS = {
  input_starvation: ["Input starvation", "Functions", "Call sites"],
  straggler: ["Straggler", "Functions", "Call sites"],
  blocking_checkpoint: ["Blocking checkpoint", "Call sites", "Functions"],
  small_io: ["Small I/O", "Call sites", "Functions"],
  metadata_storm: ["Metadata storm", "Call sites", "Functions"],
  lock_contention: ["Lock contention", "Locks", "Waits"],
  host_bound_gpu: ["Host-bound GPU", "Functions", "Call sites"],
  needless_sync: ["Needless sync", "Waits", "Call sites"],
  exposed_communication: ["Exposed communication", "Call sites", "Waits"],
  cpu_starvation: ["CPU starvation", "Functions"],
  slow_steps: ["Slow steps", "Functions", "Call sites"],
  stuck: ["Stuck", "Waits"],
};

function jobHeader() {
  const started = new Date(report.started).toLocaleString(undefined, {
    dateStyle: "medium",
    timeStyle: "short",
  });
  const cost = Math.min(0.99, report.overhead / report.wall);
  const figures = [
    ["Wall time", time(report.wall)],
    report.hosts > 1 && ["Hosts", count(report.hosts)],
    report.ranks > 0 && ["Ranks", count(report.ranks)],
    ["Processes", count(report.processes)],
    report.threads > 0 && ["Threads", count(report.threads)],
    report.gpus > 0 && ["GPUs", count(report.gpus)],
    ["Events", count(report.events)],
    cost > 0 && ["Tracing cost", cost < 0.001 ? "<0.1%" : `~${percent(cost)}`],
    report.whole && ["Events lost", "None"],
  ];
  const figure = ([name, value]) => element("div", element("dt", name), element("dd", value));
  const warnings = [...(report.whole ? [] : [report.lost]), ...report.warnings];
  return element(
    "div.job",
    element(
      "div.title",
      element("p.soft.clip", element("bdi", report.name), ` · ${started}`),
      element(report.command.length > 100 ? "h1.long" : "h1", report.command || report.name),
    ),
    element("dl", figures.filter(Boolean).map(figure)),
    warnings.length > 0 &&
      element(
        "div.warning",
        warnings.map((line) => element("p", prose(capitalised(line)))),
      ),
  );
}

function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

function findingsSection(parts) {
  const { notable, harmless, examined } = report.findings;
  const healthy = element(
    "p.healthy.soft",
    element("strong", "No bottleneck found"),
    "Nothing that this job waited for would save 5% of its time.",
  );
  const minor = (finding) => element("li", `${time(finding.saving)}: `, finding.summary);
  const rest = element(
    "details.harmless",
    element("summary", `${count(harmless.length)} more that would save too little`),
    element("ul", harmless.map(minor)),
  );
  const scaledUp = examined > 0 && examined < 0.995 ? ` Scaled up from ${percent(examined)} of the job.` : "";
  const caption = notable.length ? `What the job waited for, and what each fix alone would save.${scaledUp}` : "";
  const list = notable.length
    ? element(
        "ol",
        notable.map((finding) => findingItem(finding, parts)),
      )
    : healthy;
  return section("findings", "Findings", caption, element("div.card", list, harmless.length > 0 && rest));
}

function withCulprit(sentence, culprit) {
  const isInWord = (at) => /\w/.test(sentence[at] ?? "");
  let at = culprit ? sentence.indexOf(culprit) : -1;
  while (at >= 0 && (isInWord(at - 1) || isInWord(at + culprit.length)))
    at = sentence.indexOf(culprit, at + 1);
  return at < 0
    ? sentence
    : [sentence.slice(0, at), element("code", culprit), sentence.slice(at + culprit.length)];
}

function findingItem({ kind, saving, summary, advice, culprit, examples }, { timeline, flame, tables }) {
  const [title, ...likely] = KINDS[kind] ?? [kind];
  const link = (label, onclick) => element("button.link", { onclick }, label);
  const example = (stint, at) =>
    link(at ? `Example ${at + 1}` : "Show on the timeline", () => timeline.reveal(stint));
  const table = culprit && tables?.holding(culprit, likely);
  const share = saving / (report.wall || 1);
  return element(
    "li.finding",
    element(
      "div.saving",
      element("strong", (kind === "stuck" ? "" : "~") + time(saving)),
      meter(share),
      element("span", kind === "stuck" ? "without progress" : `${percent(share)} of the wall time`),
    ),
    element(
      "div",
      element("h3", withCulprit(summary, culprit)),
      element("p", advice),
      element(
        "div.evidence",
        element("span.tag", title),
        timeline ? examples.map(example) : [],
        culprit && flame?.has(culprit) ? link("Find in the flame graph", () => flame.reveal(culprit)) : null,
        table ? link(`Row in ${table}`, () => tables.reveal(table, culprit)) : null,
      ),
    ),
  );
}

function diagnosticsSection() {
  if (!report.diagnostics.length) return null;
  const item = ({ severity, code, count: total, messages, more }) => {
    const tally =
      (total > 1 ? ` ×${count(total)}` : "") + (more > 0 ? `, and ${count(more)} more like it` : "");
    const lines = messages.map((message) => element("p", prose(message)));
    const tag = element(severity === "loss" ? "span.tag.loss" : "span.tag", severity);
    return element("li", tag, element("div", lines, element("p.soft", element("code", code), tally)));
  };
  const list = element("ul.card.notes", report.diagnostics.map(item));
  return section(
    "diagnostics",
    "Diagnostics",
    `What Wakeline lost, corrected or could not see. ${report.lost}`,
    list,
  );
}

function cutsSection() {
  if (!report.cuts.length) return null;
  const places = new Map();
  for (const [, place, text] of report.cuts.map((cut) => cut.match(/(.*?): (.*)/))) {
    places.set(place, [...(places.get(place) ?? []), element("p", prose(capitalised(text)))]);
  }
  const items = [...places].map(([place, lines]) =>
    element("li", element("span.soft", place), element("div", lines)),
  );
  const caption = prose("This page is kept small. `wakeline export` and `wakeline query` have every event.");
  return section("summarised", "Summarised", caption, element("ul.card.notes", items));
}
