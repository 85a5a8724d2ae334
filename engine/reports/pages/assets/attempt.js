// One attempt, or the final gate: its steps in order, its findings, and the way to its diff.

const MOST_CHECKS = 12;
const CRITERIA_AT_FIRST = 10;
const FINDINGS_AT_FIRST = 5;

function attemptView(page, place, spans, open) {
  const { key, gate } = place;
  const summary = [
    sign(gate.returned ? "warning" : gate.status),
    h("b", gate.title),
    gate.overruled && pill("paused", "overruled"),
    gate.returned && pill("warning", "sent back"),
    h("span.quiet.grow.clip", prose(cut(gate.reason || gate.returned || "", 200))),
    gate.commit && h("code.quiet", gate.commit.slice(0, 8)),
  ];
  const body = () => [stepsView(key, gate, spans), changeView(page, place)];
  return disclosure(key, ".attempt", summary, body, open);
}

/** The gates that are no task's: those of the whole change, and the checks on the base. */
function gatesOfTheRunView(page) {
  const { baseline, final } = page.model;
  const sessions = (page.spans.get(null) ?? []).filter((span) => span.id);
  const finalView = (place) =>
    attemptView(
      page,
      place,
      place.gate === final.at(-1) ? sessions : [],
      place.gate.is_latest && place.gate.status !== "passed",
    );
  const failed = baseline.filter((check) => check.status !== "passed").length;
  const tally = failed ? `${failed} of ${baseline.length} failed before any work` : "all passed";
  const summary = [h("b", "Checks on the base"), h("span.quiet", tally)];
  const checks = () => baseline.map((check, index) => checkStep(`base ${index}`, check));
  return [
    page.gates.filter(({ task }) => !task).map(finalView),
    baseline.length > 0 && disclosure("base", ".attempt", summary, () => h(".steps", checks())),
  ];
}

function stepsView(key, gate, spans) {
  const workers = spans.filter((span) => span.role === "worker");
  // These steps have more to show than the name, status and reason that every step has.
  const detailed = new Map([
    ["rules", () => gate.rules && rulesStep(gate.rules)],
    ["checks", () => checkSteps(key, gate, spans)],
    ["waivers", () => waiversStep(key, gate.waivers)],
    ["validators", () => judgeSteps(gate, spans, (role) => role !== "confirmer")],
    ["confirmer", () => judgeSteps(gate, spans, (role) => role === "confirmer")],
  ]);
  const gateStep = ({ name, status, reason, notes }) => [
    detailed.has(name) ? detailed.get(name)() : step(status, name, "", paragraph(reason)),
    notes.length > 0 && h(".notes", some(`${key} ${name} notes`, notes, 4, noteView)),
  ];
  return h(
    ".steps",
    workers.map((session) => sessionStep([session])),
    gate.question && step(gate.status, "question", "", paragraph(gate.question)),
    gate.steps.map(gateStep),
    criteriaStep(key, gate.criteria),
    gate.answer && step(gate.answer.status, "person", "", paragraph(gate.answer.text)),
    gate.returned && step("failed", "merge", "sent it back", paragraph(gate.returned)),
  );
}

function criteriaStep(key, criteria) {
  if (!criteria.length) return null;
  const view = ({ id, text, status, standing, rulings }) =>
    h(
      ".criterion",
      h(".line", pill(status, standing), h("b", id), h("span.grow", prose(text))),
      rulings.map((ruling) => paragraph(ruling, "p.quiet")),
    );
  const shown = some(`${key} criteria`, criteria, CRITERIA_AT_FIRST, view);
  return step(criteria[0].status, "criteria", "", shown);
}

function checkSteps(key, gate, spans) {
  // The final gate runs every task's checks. Of so many, those that failed come first.
  const checks = gate.checks.length > MOST_CHECKS ? gate.checks.toSorted(byGravity) : gate.checks;
  const checking = spans.filter((span) => !span.id && span.status === "running");
  return [
    some(`${key} checks`, checks, MOST_CHECKS, (check, index) =>
      checkStep(`${key} ${index}`, check),
    ),
    checking.map((span) => step("running", span.name, "check")),
  ];
}

function judgeSteps(gate, spans, isWanted) {
  const sessions = spans.filter((span) => span.id && span.role !== "worker" && isWanted(span.role));
  const verdicts = gate.verdicts.filter((verdict) => isWanted(verdict.role));
  const judges = groupBy(sessions, (session) => session.name);
  for (const { judge } of verdicts) if (!judges.has(judge)) judges.set(judge, []);
  return [...judges].map(([name, own]) =>
    sessionStep(
      own,
      verdicts.find((verdict) => verdict.judge === name),
    ),
  );
}

function step(status, name, about, ...detail) {
  const head = h(".line", h("b", name), h("span.quiet", about));
  return h(".step", sign(status), h(".grow", head, detail));
}

const noteView = (note) => paragraph(note, "p.note.warn");

function rulesStep({ faults }) {
  return step(
    faults.length ? "failed" : "passed",
    "rules",
    "",
    faults.map((fault) => paragraph(fault)),
  );
}

const testsOf = (check) =>
  Object.entries(check.tests)
    .map(([kind, n]) => `${number(n)} ${kind}`)
    .join(", ");

function checkStep(key, check) {
  const remark = check.flaky ? "flaky" : check.status === "excused" && "excused";
  return step(
    check.flaky ? "flaky" : check.status,
    check.name,
    dotted(
      check.owner ? `check of ${check.owner}` : "check",
      remark,
      testsOf(check),
      duration(check.seconds),
    ),
    check.command && h("p.call", `$ ${cut(check.command, LONGEST_TEXT)}`),
    paragraph(check.reason),
    check.output && disclosure(key, ".aside", "Output", () => h("pre", check.output), true),
  );
}

/** A role's sessions (a judge may be asked twice), and the verdict that came of them. */
function sessionStep(sessions, verdict) {
  const last = sessions.at(-1);
  const lapsed = last?.status === "completed" && ["validator", "confirmer"].includes(last.role);
  const length = last?.end && duration(last.end - last.start);
  const rung = last?.rung && `rung ${last.rung}`;
  const now = last?.status === "running" && last.actions.at(-1);
  return step(
    verdict?.verdict ?? (lapsed ? "unverified" : last.status),
    verdict?.judge ?? last.name,
    dotted(rung, verdict?.model ?? last?.model, verdict?.ran, length, spent(last?.usage)),
    paragraph(verdict?.summary ?? last.reason),
    now && h("p.clip.quiet", now[0] && h("code", `${now[0]} `), now[1]),
    sessions.filter((session) => session.actions.some(([tool]) => tool !== "verdict")).map(logView),
  );
}

function logView(session) {
  const body = () => [
    session.earlier > 0 &&
      h("p.quiet", `${counted(session.earlier, "earlier step")}: see `, h("code", "engine show")),
    session.actions.map(([tool, text, failed]) =>
      tool ? h(`p.call${failed ? ".bad" : ""}`, h("b", tool), ` ${text}`) : paragraph(text),
    ),
  ];
  return disclosure(
    session.id,
    ".aside.log",
    counted(session.earlier + session.actions.length, "step"),
    body,
  );
}

function changeView(page, place) {
  const { key, gate } = place;
  const findings = page.remarks.filter((each) => each.place === place && each.kind === "finding");
  const diff = gate.diff && page.diff(gate.diff);
  const finding = (remark) => remarkView({ ...remark, id: `${remark.id} listed` }, true);
  const files = diff && counted(diff.files.length + diff.more, "file");
  return [
    some(`${key} findings`, findings, FINDINGS_AT_FIRST, finding),
    gate.withheld && h("p.note.warn", "This change holds a secret, which is masked here."),
    diff &&
      h(
        ".line",
        link(`Read its diff: ${files}`, () => page.go({ change: gate.diff })),
        countsView(diff.files),
      ),
  ];
}
