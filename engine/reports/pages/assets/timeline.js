// Sessions and checks against the run's own time.

const ROLES = ["planner", "worker", "check", "validator", "confirmer"];
const MOST_NAMED_LANES = 24;
const MOST_BARS = 6000;

function timelineView(page) {
  const { spans, tasks } = page.model;
  const total = Math.max(page.elapsed, 0.001);
  const endOf = (span) => span.end ?? total;
  const shown =
    spans.length > MOST_BARS ? spans.filter((span) => span.id).slice(-MOST_BARS) : spans;
  const laneOf = (span) =>
    tasks.length < 2 ? (span.id ? span.name : "checks") : (span.task ?? "whole run");
  let lanes = [...groupBy(shown, laneOf)];
  const crowded = lanes.length > MOST_NAMED_LANES;
  if (crowded) lanes = [[counted(tasks.length, "task"), shown]];
  // In a crowd, the tasks that passed step back so that the others can be seen.
  const fading = crowded && tasks.some((task) => task.status !== "passed");
  const faint = (span) =>
    fading && page.tasks.get(span.task)?.status === "passed" ? ".faint" : "";
  const bar = (span) =>
    h(`span.bar.${span.role}${span.status === "failed" ? ".broken" : ""}${faint(span)}`, {
      title: dotted(
        span.task,
        span.name,
        span.model,
        span.status,
        duration(endOf(span) - span.start),
      ),
      onclick: () => page.tasks.has(span.task) && page.go({ task: span.task }),
      style: { left: percent(span.start, total), width: percent(endOf(span) - span.start, total) },
    });
  const step = tickStep(total);
  const ticks = Array.from(
    { length: Math.ceil((0.92 * total) / step) },
    (_, index) => index * step,
  );
  return [
    h(
      ".timeline",
      lanes.map(([name, own]) => [
        h("span.clip.quiet", { title: name }, name),
        h(
          ".lane",
          packed(own, endOf).map((track, _, all) =>
            h(
              ".track",
              { style: { height: `${Math.max(3, Math.min(14, 220 / all.length))}px` } },
              track.map(bar),
            ),
          ),
        ),
      ]),
      h("span"),
      h(
        ".axis",
        ticks.map((at) => h("span", { style: { left: percent(at, total) } }, duration(at))),
      ),
    ),
    h(
      ".line.legend",
      ROLES.filter((role) => shown.some((span) => span.role === role)).map((role) =>
        h("span", h(`span.swatch.${role}`), role),
      ),
      shown.some((span) => span.status === "failed") &&
        h("span", h("span.swatch.check.broken"), "failed"),
      fading && h("span", h("span.swatch.worker.faint"), "its task passed"),
      shown !== spans && h("span.quiet", `Only the last ${counted(shown.length, "session")}.`),
    ),
  ];
}

/** The fewest tracks on which no two overlap. */
function packed(spans, endOf) {
  const tracks = [];
  for (const span of spans) {
    const free = tracks.find((track) => endOf(track.at(-1)) <= span.start);
    if (free) free.push(span);
    else tracks.push([span]);
  }
  return tracks;
}

function tickStep(total) {
  const steps = [0.1, 0.25, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200];
  return steps.find((step) => total / step <= 5) ?? 3600 * Math.ceil(total / 18000);
}
