// What a reader should look at, the gravest first. Each row leads to its line or its task.

const CONCERNS_AT_FIRST = 6;
const OUTPUT_LINES = 3;
const NOTE = "Note";
const UNREMARKABLE = ["passed", "running", "pending", "skipped", "not started"];

/** Each is {status, label, text, task, where, about, output, go}, and may lack all but the first two. */
function concernsOf(page) {
  const { model } = page;
  const plan = { status: "paused", label: "The plan waits for approval" };
  const standing = page.remarks.filter((remark) => remark.stands && remark.status !== "passed");
  return [
    ...(model.plan?.held ? [{ ...plan, go: () => page.go({ section: "plan" }) }] : []),
    ...model.tasks.flatMap((task) => taskConcerns(page, task)),
    ...standing.map((remark) => remarkConcern(page, remark)),
    ...model.warnings.map((text) => ({ status: "warning", label: "Warning", text })),
    ...withoutRepeatedNotes(page.gates.flatMap((place) => gateConcerns(page, place))),
  ].sort(byGravity);
}

/** The final gate makes a task's notes again. */
function withoutRepeatedNotes(concerns) {
  const ofTasks = new Set(concerns.filter(({ task }) => task).map(({ text }) => text));
  return concerns.filter(({ task, label, text }) => task || label !== NOTE || !ofTasks.has(text));
}

function taskConcerns(page, task) {
  const concern = { status: task.status, task, go: () => page.go({ task: task.id }) };
  if (task.held) return { ...concern, label: "Your approval is needed", about: task.prompt };
  if (task.question) return { ...concern, label: "The worker asks", text: task.question };
  if (task.unread_answer) return { ...concern, label: "Answered", text: task.unread_answer.text };
  const hasFailedCheck = task.rounds.at(-1)?.checks.some((check) => check.status === "failed");
  const isSaidByItsCheck = page.tasks.size === 1 && hasFailedCheck;
  if (isSaidByItsCheck || UNREMARKABLE.includes(task.status)) return [];
  const label = `${task.optional ? "Optional task" : "Task"} ${task.status}`;
  return { ...concern, label, text: task.reason, about: task.prompt };
}

function remarkConcern(page, remark) {
  const { status, label, text, place } = remark;
  const where = placeOf(addressOf(remark, page.diffs.get(place.gate.diff)));
  const go = () => page.go({ remark: remark.id });
  return { status, label, text, where, go, task: place.task };
}

function gateConcerns(page, { task, gate, key }) {
  const go = () => page.go({ gate: key });
  const at = (status, label, text) => ({ status, label, text, task, go });
  const confirmer = gate.verdicts.find((verdict) => verdict.role === "confirmer");
  const overruled = `Confirmer overruled ${task ? gate.title.toLowerCase() : "the whole change"}`;
  const checks = gate.is_latest ? gate.checks : [];
  const notes = gate.is_latest ? gate.steps.flatMap((step) => step.notes) : [];
  const failed = gate.decides ? checks.filter((check) => check.status === "failed") : [];
  return [
    ...failed.map(({ name, reason, output }) => ({
      ...at("failed", "Check failed", `\`${name}\`: ${reason}`),
      output: output.trim().split("\n").slice(-OUTPUT_LINES).join("\n"),
    })),
    ...checks.filter((check) => check.flaky).map(({ name }) => at("warning", "Flaky check", name)),
    ...notes.map((note) => at("warning", NOTE, note)),
    ...(gate.overruled ? [at("minor", overruled, confirmer.summary)] : []),
  ];
}

function concernsView(page) {
  const concerns = concernsOf(page);
  const rows = (key, items) =>
    some(key, items, CONCERNS_AT_FIRST, (concern) => concernView(page, concern));
  const settled = (key, title, remarks) =>
    remarks.length > 0 &&
    disclosure(key, ".aside", `${title} (${number(remarks.length)})`, () =>
      rows(
        `all ${key}`,
        remarks.map((remark) => remarkConcern(page, remark)),
      ),
    );
  const met = page.remarks.filter((remark) => remark.stands && remark.status === "passed");
  const mended = page.remarks.filter((remark) => remark.isMended);
  return h(
    ".card.padded.concerns",
    h("h2", "What to look at"),
    rows("concerns", concerns),
    !concerns.length && h("p.quiet", "No finding, waiver or warning is open."),
    settled("met", "Criteria that are met", met),
    settled("mended", "Findings that were mended", mended),
  );
}

function concernView(page, { status, label, text, task, where, about, output, go }) {
  const place = dotted(page.tasks.size > 1 && task?.id, where);
  const heading = [h("b", label), place && [" ", h("code", place)]];
  return h(
    ".concern",
    sign(status),
    h(
      ".grow",
      go ? link(heading, go) : heading,
      text && h("p", prose(text, 200)),
      output && h("pre", output),
      about && h("p.quiet.clip", { title: cut(about, 600) }, prose(cut(about, 200))),
    ),
  );
}
