// The top of the page, and what is about the whole run.

const MEANINGS = {
  passed:
    "This very commit passed every check in a clean checkout, and every judge of the mission.",
  running: "The run is under way.",
};

function headerView(page) {
  const { model } = page;
  const [title, ...rest] = model.goal.trim().split("\n");
  const long = rest.length > 0 || title.length > 160;
  const began = new Date(model.began * 1000).toLocaleString([], {
    dateStyle: "medium",
    timeStyle: "short",
  });
  const fact = (name, value) => value && h("span", `${name} `, h("code", value));
  return [
    h(
      ".line",
      h("span.quiet.grow", dotted(model.review ? "engine review" : "engine run", model.run, began)),
      page.served && model.status === "running" && cancelButton(page),
    ),
    h("h1", cut(title, 160)),
    long && disclosure("goal", ".aside", "The whole goal", () => h("p", model.goal)),
    h(
      `.outcome.${tone(model.status)}`,
      sign(model.status),
      h(
        ".grow",
        h("b", { id: "status" }, model.status),
        h("p", model.reason || MEANINGS[model.status]),
        h(
          ".line.facts",
          fact("branch", model.branch),
          fact("commit", model.head?.slice(0, 12)),
          fact("base", model.base.slice(0, 12)),
          fact("sandbox", model.sandbox),
        ),
      ),
    ),
  ];
}

function figuresView(page) {
  const { tasks, usage, limits, judges, final } = page.model;
  const figure = (name, value, about, parts, whole) =>
    h(
      ".card.figure",
      h("span.quiet", name),
      h("b", value),
      h(
        ".meter",
        parts
          .filter(([, n]) => n > 0)
          .map(([status, n]) => h(`span.${tone(status)}`, { style: { width: percent(n, whole) } })),
      ),
      h("span.quiet", about),
    );
  const used = (part, limit) => [
    limit ? [[part > 0.9 * limit ? "budget" : "running", part]] : [],
    limit,
  ];
  const rounds = tasks.flatMap((task) => task.rounds).filter((round) => !round.is_final_gate);
  const gates = [...rounds, ...final];
  const verdicts = gates.flatMap((gate) => gate.verdicts);
  const passes = verdicts.filter((verdict) => verdict.verdict === "pass").length;
  const overruled = gates.filter((gate) => gate.overruled).length;
  const passed = tasks.filter((task) => task.status === "passed").length;
  const allowed =
    limits.cost !== null ? money(limits.cost) : limits.tokens && tokens(limits.tokens);
  return [
    figure(
      "Tasks passed",
      `${number(passed)} of ${number(tasks.length)}`,
      counted(rounds.length, "attempt"),
      tallyOf(tasks).reverse(),
      tasks.length,
    ),
    figure(
      "Verdicts that passed",
      judges.length ? `${number(passes)} of ${number(verdicts.length)}` : "none",
      !judges.length
        ? "checks alone decide"
        : judges.includes("confirmer")
          ? `${number(overruled)} overruled`
          : "no confirmer",
      [
        ["pass", passes],
        ["fail", verdicts.length - passes],
      ],
      verdicts.length,
    ),
    figure(
      "Spent",
      (usage.estimated ? "≈ " : "") + money(usage.cost_usd),
      dotted(tokens(tokensOf(usage)), allowed ? `limit ${allowed}` : "no limit"),
      ...(limits.cost !== null
        ? used(usage.cost_usd, limits.cost)
        : used(tokensOf(usage), limits.tokens)),
    ),
    figure(
      "Time",
      duration(page.elapsed),
      `limit ${duration(limits.time)}`,
      ...used(page.elapsed, limits.time),
    ),
  ];
}

/** What a reader should not miss, as [status, task, label, text]. */
function noticesOf(model) {
  const overrules = (task, gates) =>
    gates
      .filter((gate) => gate.overruled)
      .map((gate) => [
        "paused",
        task,
        task
          ? `Confirmer overruled attempt ${gate.attempt}`
          : "Confirmer overruled the whole change",
        gate.verdicts.find((verdict) => verdict.role === "confirmer").summary,
      ]);
  return [
    ...model.tasks
      .filter((task) => task.held)
      .map((task) => ["paused", task.id, "Your approval is needed", ""]),
    ...model.remedies.map((text) => ["running", null, "Remedy", text]),
    ...model.warnings.map((text) => ["unverified", null, "Warning", text]),
    ...model.waivers.map(({ task, status, tally }) => [
      WAIVER_LOOKS[status],
      task,
      task ? "Waivers" : "Waivers of the whole change",
      tally,
    ]),
    ...overrules(null, model.final),
    ...model.tasks.flatMap((task) => overrules(task.id, task.rounds)),
  ];
}

function noticesView(page, notices) {
  const resume = page.served && page.model.status !== "running" && page.model.unread.length > 0;
  return [
    resume &&
      h("p.note.busy", "Your answer is saved. To go on: ", command("resume", page.model.folder)),
    some("notices", notices, 3, ([status, task, label, text]) =>
      h(
        `p.note.${tone(status)}`,
        h("b", label),
        task &&
          page.tasks.size > 1 && [
            " in ",
            h("button.link", { onclick: () => page.choose(task, true) }, task),
          ],
        text && [": ", withCode(task ? cut(text, 300) : text)],
      ),
    ),
  ];
}

function planView(page, sessions) {
  const { plan } = page.model;
  const entry = ({ id, prompt, ...rest }) =>
    step(
      "pending",
      String(id),
      "",
      h("p", String(prompt)),
      Object.entries(rest).map(([key, value]) =>
        h("p.call", h("b", key), ` ${JSON.stringify(value)}`),
      ),
    );
  const tasks = [plan?.tasks ?? []].flat();
  return [
    plan?.held &&
      h(
        "p.note.wait",
        "The plan waits for your approval. ",
        !page.served && command("approve", page.model.folder, "plan"),
      ),
    disclosure(
      "plan",
      ".attempt",
      [h("b", "The planner's work"), h("span.quiet", counted(tasks.length, "task"))],
      () =>
        h(
          ".steps",
          sessions.map((session) => sessionStep([session])),
          tasks.map(entry),
        ),
      !plan || plan.held,
    ),
  ];
}

function baselineView(checks) {
  const failed = checks.filter((check) => check.status !== "passed").length;
  const summary = [
    h("b", "Checks on the base"),
    h("span.quiet", failed ? `${failed} of ${checks.length} failed before any work` : "all passed"),
  ];
  return disclosure("base", ".attempt", summary, () =>
    h(
      ".steps",
      checks.map((check, index) => checkStep(`base ${index}`, check)),
    ),
  );
}

function spendView({ spend, usage }) {
  const measure = usage.cost_usd ? (each) => each.cost_usd : tokensOf;
  return Object.entries(spend).map(([kind, rows]) =>
    h(
      ".card.padded",
      h("h3", `By ${kind}`),
      rows
        .toSorted(([, a], [, b]) => measure(b) - measure(a))
        .map(([name, own]) =>
          h(
            ".share",
            h(".line", h("span.grow.clip", name), h("b", money(own.cost_usd))),
            h(
              ".meter",
              h(`span.${kind === "role" ? name : "busy"}`, {
                style: { width: percent(measure(own), measure(usage)) },
              }),
            ),
            h(
              "span.quiet",
              dotted(
                `${compact.format(own.input_tokens)} tokens in`,
                own.cached_tokens && `${compact.format(own.cached_tokens)} cached`,
                `${compact.format(own.output_tokens)} out`,
              ),
            ),
          ),
        ),
    ),
  );
}
