// The first screen: can it be merged, on what evidence, what to look at, and what to type next.

const CHECKS_AT_THE_TOP = 3;
const ACCOUNTS_AT_FIRST = 4;

function headerView(page) {
  const { model } = page;
  const began = new Date(model.began * 1000).toLocaleString([], {
    dateStyle: "medium",
    timeStyle: "short",
  });
  const command = model.review ? "review" : model.parent ? "revise" : "run";
  const saysAll = model.goal.trim().replace(/\.$/, "") === model.heading.replace(/\.$/, "");
  return h(
    "header",
    h(
      ".line",
      h("span.quiet.grow", dotted(`engine ${command}`, model.run, began)),
      page.served && h("a.link", { href: `/runs${location.search}` }, "All runs"),
      page.served && model.status === "running" && cancelButton(page),
    ),
    h("h1", h("bdi", cut(model.heading, 160))),
    !saysAll && disclosure("goal", ".aside", "The whole goal", () => paragraph(model.goal)),
  );
}

function summaryView(page) {
  return [
    outcomeView(page.model),
    h(
      ".summary",
      nextView(page.model),
      concernsView(page),
      h(".card.padded.evidence", h("h2", "Evidence"), evidenceView(page)),
    ),
    accountsView(page),
    h(".figures", figuresView(page)),
  ];
}

function outcomeView(model) {
  const fact = (name, value) => value && h("span", `${name} `, h("code", value));
  return h(
    `.outcome.${tone(model.status)}`,
    sign(model.title),
    h(
      ".grow",
      h(
        ".verdict",
        h("b", { id: "status" }, model.title),
        model.may_merge && h("span", h("span.quiet", "Merge it? "), model.may_merge),
      ),
      model.reason && h("p.reason", prose(model.reason, 400)),
      model.parent?.text &&
        h("p", h("b", "Asked of this revision: "), prose(model.parent.text, 300)),
      h(
        ".line.facts",
        fact("branch", model.branch),
        fact("commit", model.head?.slice(0, 12)),
        fact("base", model.base.slice(0, 12)),
        fact("revises", model.parent?.run),
        fact("merges", model.parent?.merged_ref),
        fact("sandbox", model.sandbox),
      ),
    ),
  );
}

function nextView({ commands, remedies }) {
  const row = ([command, purpose]) => {
    const key = `copied ${command}`;
    const onclick = async () => {
      await navigator.clipboard.writeText(command);
      unfold(key);
      setTimeout(() => unfold(key, false), 1500);
    };
    return h(
      ".next",
      { key: command },
      h("p.grow", h("code.command", command), " ", h("span.quiet", purpose)),
      navigator.clipboard &&
        h("button.copy", { onclick, title: command }, unfolded.get(key) ? "Copied" : "Copy"),
    );
  };
  return h(
    ".card.padded.commands",
    h("h2", "What to type next"),
    remedies.map((remedy) => paragraph(remedy, "p.note.busy")),
    commands.map(row),
  );
}

/** What a pass rests on and lacks. Without a pass, what the deciding gate found. */
function evidenceView(page) {
  const { grounds } = page.model;
  const place = page.gates.find(({ gate }) => gate.decides);
  const row = (selector, status, ...text) => h(selector, sign(status), h("p.grow", text));
  const ground = ({ word, holds, text }) =>
    row(".ground", holds ? "passed" : "skipped", h("code", word), " ", prose(text, 200));
  const check = (each) =>
    row(".result", each.status, h("b", each.name), " ", h("code", cut(each.command, 160)), " ", [
      h("span.quiet", testsOf(each)),
    ]);
  const verdict = ({ verdict: status, judge, summary }) =>
    row(".result", status, h("b", judge), " ", prose(summary, 160));
  const checks = place?.gate.checks.toSorted(byGravity) ?? [];
  const gate = place && dotted(page.tasks.size > 1 && place.task?.id, place.gate.title);
  return [
    grounds.map(ground),
    !grounds.length && h("p.quiet", "No commit has passed the whole gate."),
    place &&
      h(
        ".decider",
        link(gate, () => page.go({ gate: place.key })),
        some("top checks", checks, CHECKS_AT_THE_TOP, check),
        !grounds.length && place.gate.verdicts.map(verdict),
      ),
  ];
}

function accountsView(page) {
  const tasks = page.model.tasks.filter((task) => task.account);
  const account = (task) =>
    h("p", page.tasks.size > 1 && h("b", `${task.id}: `), prose(task.account, 500));
  const summary = [h("b", "What the worker says"), pill("unverified", page.model.account_label)];
  const body = () => some("all accounts", tasks, ACCOUNTS_AT_FIRST, account);
  return tasks.length > 0 && disclosure("accounts", ".attempt.accounts", summary, body, true);
}

function figuresView(page) {
  const { tasks, usage, limits, judges, parent } = page.model;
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
  const gates = page.gates.map(({ gate }) => gate);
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
      counted(gates.filter((gate) => gate.is_attempt).length, "attempt"),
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
      dotted(
        tokens(tokensOf(usage)),
        allowed ? `limit ${allowed}` : "no limit",
        parent && `${money(parent.chain_usage.cost_usd)} with earlier runs`,
      ),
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
