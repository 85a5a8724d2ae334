// The list of tasks, and the one that is chosen.

const ROWS_AT_FIRST = 100;
const FEWEST_TO_SEARCH = 9;

class TasksSection {
  constructor(page) {
    this.page = page;
    this.only = null; // a status
    this.wanted = "";
  }

  view() {
    const { page } = this;
    const task = page.chosen;
    if (!task) return null;
    return h(".split", page.tasks.size > 1 && this.listView(task), taskView(page, task));
  }

  listView(chosen) {
    const { page } = this;
    const tally = tallyOf(page.model.tasks);
    if (!tally.some(([status]) => status === this.only)) this.only = null;
    const set = (changes) => {
      Object.assign(this, changes);
      redraw();
    };
    const filter = ([status, n]) =>
      h(
        `button.pill.${tone(status)}`,
        {
          key: status,
          "aria-pressed": status === this.only,
          onclick: () => set({ only: status === this.only ? null : status }),
        },
        `${number(n)} ${status}`,
      );
    const search = h("input", {
      type: "search",
      placeholder: "Find a task",
      "aria-label": "Find a task",
      oninput: ({ target }) => set({ wanted: target.value.toLowerCase() }),
    });
    const tasks = page.ranked
      .filter((task) => (this.only ?? task.status) === task.status)
      .filter((task) => `${task.id}\n${task.reason}`.toLowerCase().includes(this.wanted));
    const entry = (task) =>
      h(
        "button.entry",
        {
          key: task.id,
          title: task.id,
          "aria-current": task === chosen,
          onclick: () => page.pick(task.id),
        },
        sign(task.status),
        h("span.grow", h("b.clip", task.id), h("span.quiet.clip", this.activityOf(task))),
        task.optional && h("span.tag", "optional"),
      );
    return h(
      ".card.side",
      page.tasks.size >= FEWEST_TO_SEARCH && h(".tools", search, h(".line", tally.map(filter))),
      h(
        ".rows",
        some("tasks", tasks, ROWS_AT_FIRST, entry),
        !tasks.length && h("p.gap", "No task matches."),
      ),
    );
  }

  activityOf(task) {
    if (task.held) return "waits for approval";
    if (task.question) return "waits for an answer";
    const running = this.page.spans.get(task.id)?.findLast((span) => span.status === "running");
    if (running) return dotted(running.name, running.actions?.at(-1)?.filter(Boolean).join(" "));
    const open = task.rounds.flatMap((round) => round.findings).filter((each) => each.stands);
    const findings = open.length > 0 && counted(open.length, "open finding");
    return prose(cut(task.reason || dotted(findings, task.prompt), 120));
  }
}

function tallyOf(tasks) {
  const groups = [...groupBy(tasks, (task) => task.status)];
  return groups
    .map(([status, own]) => [status, own.length])
    .sort(([a], [b]) => gravity(a) - gravity(b));
}

function taskView(page, task) {
  const spans = page.spans.get(task.id) ?? [];
  const attempt = (place) =>
    attemptView(
      page,
      place,
      spans.filter((span) => span.round === place.gate.round),
      place.gate.overruled || place.gate.is_latest,
    );
  const takesMessages = task.status !== "passed" && !page.model.review && !task.unread_answer;
  return h(
    ".detail.stack",
    { key: task.id, "data-key": "task", tabindex: -1 },
    taskHead(page, task),
    controlsView(page, { ...task, takesMessages }),
    page.gates.filter((place) => place.task === task).map(attempt),
  );
}

function taskHead(page, task) {
  const isOneOfMany = page.tasks.size > 1;
  const needs = task.needs.length && `needs ${task.needs.slice(0, 5).join(", ")}`;
  const more = task.needs.length > 5 && `and ${task.needs.length - 5} more`;
  const note = (style, label, text) => h(`p.note.${style}`, h("b", `${label}: `), prose(text));
  const grants = task.to_grant > 0 && ` That grants the ${counted(task.to_grant, "waiver")} below.`;
  return [
    isOneOfMany &&
      h(
        ".line",
        h("h3", task.id),
        pill(task.status),
        h("span.quiet", dotted(task.optional && "optional", needs, more, spent(task.usage))),
      ),
    task.prompt && h("p.prompt", prose(task.prompt, 400)),
    isOneOfMany && paragraph(task.reason),
    task.said.map((text) => note("idle", "A person said", text)),
    task.question && note("wait", "The worker asks", task.question),
    task.held && h("p.note.wait", "It passed its gate, and waits for your approval.", grants),
    answerView(task.unread_answer),
    !task.rounds.length &&
      h("p.quiet", task.inherited ? "It passed in an earlier run." : "No attempt has been made."),
  ];
}
