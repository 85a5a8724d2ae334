// One attempt, or the final gate: its steps in order, then its diff.

const MOST_CHECKS = 12;

function attemptView(page, key, title, gate, spans, open) {
  const running = spans.some((span) => span.status === "running");
  const status = gate.status ?? (running ? "running" : "pending");
  const summary = [
    sign(status),
    h("b", title),
    gate.overruled && pill("paused", "overruled"),
    gate.returned && pill("unverified", "sent back"),
    h("span.quiet.grow.clip", gate.reason || gate.returned),
    gate.commit && h("code.quiet", gate.commit.slice(0, 8)),
  ];
  const body = () => [stepsView(key, gate, spans), changeView(page, key, gate)];
  return disclosure(key, ".attempt", summary, body, open);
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
    detailed.has(name) ? detailed.get(name)() : step(status, name, "", reason && h("p", reason)),
    notes.length > 0 && h(".remarks", some(`${key} ${name} notes`, notes, 4, noteView)),
  ];
  return h(
    ".steps",
    workers.map((session) => sessionStep([session])),
    gate.steps.map(gateStep),
    criteriaStep(key, gate.criteria),
    gate.returned && step("failed", "merge", "sent it back", h("p", gate.returned)),
  );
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

const noteView = (note) => h("p.note.warn", withCode(note));

function rulesStep({ faults }) {
  return step(
    faults.length ? "failed" : "passed",
    "rules",
    "",
    faults.map((fault) => h("p", fault)),
  );
}

function checkStep(key, check) {
  const tests = Object.entries(check.tests)
    .map(([kind, n]) => `${number(n)} ${kind}`)
    .join(", ");
  const remark = check.flaky ? "flaky" : check.status === "excused" && "excused";
  return step(
    check.flaky ? "flaky" : check.status,
    check.name,
    dotted(
      check.owner ? `check of ${check.owner}` : "check",
      remark,
      tests,
      duration(check.seconds),
    ),
    check.reason && h("p", check.reason),
    check.output && disclosure(key, ".aside", "Output", () => h("pre", check.output), true),
  );
}

/** A role's sessions (a judge may be asked twice), and the verdict that came of them. */
function sessionStep(sessions, verdict) {
  const last = sessions.at(-1);
  const lapsed = last?.status === "completed" && ["validator", "confirmer"].includes(last.role);
  const length = last?.end && duration(last.end - last.start);
  const now = last?.status === "running" && last.actions.at(-1);
  return step(
    verdict?.verdict ?? (lapsed ? "unverified" : last.status),
    verdict?.judge ?? last.name,
    dotted(verdict?.model ?? last?.model, verdict?.ran, length, spent(last?.usage)),
    h("p", verdict?.summary ?? last.reason),
    now && h("p.clip.quiet", now[0] && h("code", `${now[0]} `), now[1]),
    sessions.filter((session) => session.actions.some(([tool]) => tool !== "verdict")).map(logView),
  );
}

function logView(session) {
  const body = () => [
    session.earlier > 0 &&
      h("p.quiet", `${counted(session.earlier, "earlier step")}: see `, h("code", "engine show")),
    session.actions.map(([tool, text, failed]) =>
      tool ? h(`p.call${failed ? ".bad" : ""}`, h("b", tool), ` ${text}`) : h("p", text),
    ),
  ];
  return disclosure(
    session.id,
    ".aside.log",
    counted(session.earlier + session.actions.length, "step"),
    body,
  );
}

function changeView(page, key, gate) {
  const { findings } = gate;
  const diff = gate.diff && page.diff(gate.diff);
  const shown = new Set(diff?.files.map((file) => file.path));
  const missing =
    page.model.status === "running" ? "The diff is on its way. " : "No diff was saved. ";
  return [
    findings.filter((f) => !shown.has(f.file)).map((finding) => findingView(finding, true)),
    gate.withheld && h("p.note.warn", "This change holds a secret, which is masked here."),
    diff && diffView(key, diff, findings),
    gate.diff && !diff && h("p.quiet", missing, h("code", "engine diff"), " shows it."),
  ];
}
