// The list of tasks, and the one that is chosen.

const ROWS_AT_FIRST = 100;

class TasksView {
  constructor(page) {
    this.page = page;
    this.only = null;
    this.search = h("input", {
      type: "search",
      placeholder: "Find a task",
      "aria-label": "Find a task",
    });
    this.search.oninput = () => this.update();
    this.filters = h(".line");
    this.list = h(".rows");
    this.side = h(".card.side", h(".tools", this.search, this.filters), this.list);
    [this.head, this.controls, this.attempts] = [h(""), h(""), h(".stack")];
    this.detail = h(".detail.stack", this.head, this.controls, this.attempts);
    this.node = h(".split", this.side, this.detail);
  }

  update() {
    const { page } = this;
    const { tasks } = page.model;
    const task = page.chosen;
    this.side.hidden = tasks.length < 2;
    this.search.parentNode.hidden = tasks.length < 9;
    if (!task) return;
    this.drawList(tasks, task);

    const spans = page.spans.get(task.id) ?? [];
    const alone = tasks.length === 1;
    redraw(this.head, [{ ...task, rounds: null }, alone], () => taskHead(page, task, alone));
    const controls = controlsFor(page, task.id, {
      held: task.held,
      open: task.status !== "passed",
    });
    if (this.controls.firstChild !== controls) fill(this.controls, controls);
    const diffs = task.rounds.map((round) => Boolean(round.diff && page.diff(round.diff)));
    redraw(this.attempts, [task.id, task.rounds, spans, diffs], () =>
      task.rounds.map((round, index) =>
        attemptView(
          page,
          `${task.id} ${round.round}`,
          attemptTitle(page, task, index),
          round,
          spans.filter((span) => span.round === round.round),
          round.overruled || index === task.rounds.length - 1,
        ),
      ),
    );
  }

  drawList(tasks, chosen) {
    const tally = tallyOf(tasks);
    if (!tally.some(([status]) => status === this.only)) this.only = null;
    redraw(this.filters, [tally, this.only], () =>
      tally.map(([status, n]) =>
        h(
          `button.pill.${tone(status)}`,
          {
            "aria-pressed": status === this.only,
            onclick: () => {
              this.only = status === this.only ? null : status;
              this.update();
            },
          },
          `${number(n)} ${status}`,
        ),
      ),
    );

    const wanted = this.search.value.toLowerCase();
    const rows = this.page.ranked
      .filter((task) => (this.only ?? task.status) === task.status)
      .filter((task) => `${task.id}\n${task.reason}`.toLowerCase().includes(wanted))
      .map((task) => [task.id, task.status, this.activityOf(task), task.id === chosen.id]);
    redraw(this.list, rows, () => [
      some("tasks", rows, ROWS_AT_FIRST, ([id, status, activity, current]) =>
        h(
          "button.entry",
          { onclick: () => this.page.choose(id), "aria-current": current, title: id },
          sign(status),
          h("span.grow", h("b.clip", id), activity && h("span.quiet.clip", activity)),
        ),
      ),
      !rows.length && h("p.gap", "No task matches."),
    ]);
  }

  activityOf(task) {
    if (task.held) return "waits for approval";
    const running = this.page.spans.get(task.id)?.findLast((span) => span.status === "running");
    if (running) return dotted(running.name, running.actions?.at(-1)?.filter(Boolean).join(" "));
    return task.reason || (task.rounds.length > 1 ? counted(task.rounds.length, "attempt") : "");
  }
}

function tallyOf(tasks) {
  const groups = [...groupBy(tasks, (task) => task.status)];
  return groups
    .map(([status, own]) => [status, own.length])
    .sort(([a], [b]) => gravity(a) - gravity(b));
}

function attemptTitle(page, task, index) {
  if (page.model.review) return "The change under review";
  if (task.rounds[index].is_final_gate) return "The whole change";
  const { attempt } = task.rounds[index];
  return `Attempt ${attempt}${task.rounds[index - 1]?.attempt === attempt ? ", again" : ""}`;
}

function taskHead(page, task, alone) {
  const needs = task.needs.length && `needs ${task.needs.slice(0, 5).join(", ")}`;
  const more = task.needs.length > 5 && `and ${task.needs.length - 5} more`;
  return [
    !alone &&
      h(
        ".line",
        h("h3", task.id),
        pill(task.status),
        h("span.quiet", dotted(task.optional && "optional", needs, more, spent(task.usage))),
      ),
    !alone && task.reason && !task.held && h("p", task.reason),
    task.held &&
      h(
        "p.note.wait",
        "It passed its gate, and waits for your approval. ",
        task.to_grant > 0 && `That grants the ${counted(task.to_grant, "waiver")} shown below. `,
        !page.served && command("approve", page.model.folder, task.id),
      ),
    task.said.map((text) => h("p.note.idle", h("b", "A person said: "), text)),
    !task.rounds.length && h("p.quiet", "No attempt has been made."),
  ];
}
