// Puts the page together and, when it is served, keeps it up to date.

const POLL_MS = 1000;

class Page {
  constructor({ model, diffs }) {
    this.served = diffs === null;
    this.diffs = new Map(Object.entries(diffs ?? {}));
    this.asked = new Map();
    this.controls = new Map();
    this.choice = new URLSearchParams(location.hash.slice(1)).get("task");
    this.view = new TasksView(this);
    this.parts = {
      header: h("header.stack"),
      grounds: h(".pair"),
      figures: h(".figures"),
      findings: h(".stack.tight"),
      notices: h(".stack.tight"),
      plan: h(".stack"),
      planControls: h(""),
      graph: h(".card.scroll"),
      final: h(".stack"),
      baseline: h(""),
      timeline: h(".card.padded"),
      spend: h(".pair"),
    };
    const { parts } = this;
    const section = (title, ...children) => h("section.stack", h("h2", title), children);
    this.sections = {
      plan: section("Plan", parts.plan, parts.planControls),
      graph: section("Task graph", parts.graph),
      tasks: section("Tasks", this.view.node),
      final: section("The whole change", parts.final),
      timeline: section("Timeline", parts.timeline, parts.baseline),
      spend: section("Spend", parts.spend),
    };
    this.offline = h("p.note.bad.offline", { hidden: true, role: "alert" });
    document.body.append(
      h(
        "main",
        this.offline,
        parts.header,
        parts.grounds,
        parts.figures,
        parts.notices,
        parts.findings,
        Object.values(this.sections),
      ),
    );
    this.take(model);
    if (this.served) this.keepPolling();
  }

  take(model) {
    this.model = model;
    this.tasks = new Map(model.tasks.map((task) => [task.id, task]));
    this.ranked = model.tasks.toSorted(byGravity);
    this.spans = groupBy(model.spans, (span) => span.task);
    // Once made, the choice stays: a task must not change under a hand that is about to approve it.
    if (!this.tasks.has(this.choice)) this.choice = this.ranked[0]?.id ?? this.choice;
    this.draw();
  }

  get chosen() {
    return this.tasks.get(this.choice);
  }

  get elapsed() {
    const { elapsed, now, status } = this.model;
    const going = this.served && status === "running";
    return going ? Math.ceil(elapsed + Math.max(0, Date.now() / 1000 - now)) : elapsed;
  }

  choose(id, reveal = false) {
    this.choice = id;
    history.replaceState(null, "", `#${new URLSearchParams({ task: id })}`);
    this.view.update();
    const { detail } = this.view;
    const { top } = detail.getBoundingClientRect();
    if (reveal || top < 0 || top > innerHeight - 120) detail.scrollIntoView();
  }

  draw() {
    const { model, parts, sections } = this;
    const planning = model.spans.filter((span) => span.role === "planner");
    const whole = (this.spans.get(null) ?? []).filter((span) => span.id);
    const notices = noticesOf(model);
    const statuses = model.tasks.map((task) => task.status);
    document.title = `${model.status} · ${model.goal.slice(0, 80)}`;
    sections.plan.hidden = !model.plan && !planning.length;
    sections.graph.hidden = model.tasks.length < 2;
    sections.tasks.hidden = !model.tasks.length;
    sections.tasks.firstChild.textContent = model.tasks.length > 1 ? "Tasks" : "The work";
    sections.final.hidden = !model.final.length;
    sections.timeline.hidden = !model.spans.length;
    sections.spend.hidden = !tokensOf(model.usage);

    redraw(parts.header, [model.status, model.reason, model.head, model.branch], () =>
      headerView(this),
    );
    redraw(parts.grounds, model.grounds, () => groundsView(model.grounds));
    redraw(parts.findings, model.findings, () => findingsView(this));
    redraw(parts.figures, [model.version, this.elapsed], () => figuresView(this));
    redraw(parts.notices, [notices, model.unread, model.status], () => noticesView(this, notices));
    redraw(parts.plan, [model.plan, planning], () => planView(this, planning));
    const held = Boolean(model.plan?.held);
    const controls = model.plan && controlsFor(this, "plan", { held, open: held });
    if (parts.planControls.firstChild !== controls) fill(parts.planControls, controls);
    redraw(parts.graph, statuses, () => graphView(this));
    this.view.update();
    const diffs = model.final.map((gate) => Boolean(this.diff(gate.diff)));
    const repair = this.tasks.get("repair");
    const repaired = repair?.status === "passed" && !repair.rounds.at(-1).is_final_gate;
    const title = repaired ? "Final gate, before the repair" : "Final gate";
    redraw(parts.final, [model.final, whole, diffs, title], () =>
      model.final.map((gate) =>
        attemptView(
          this,
          gate.commit,
          title,
          gate,
          gate === model.final.at(-1) ? whole : [],
          (gate.status !== "passed" || gate.waivers !== null) && !repaired,
        ),
      ),
    );
    redraw(parts.timeline, [model.version, this.elapsed], () => timelineView(this));
    redraw(
      parts.baseline,
      model.baseline,
      () => model.baseline.length && baselineView(model.baseline),
    );
    redraw(parts.spend, model.spend, () => spendView(model));
  }

  /** The diff, if it is at hand. The live page asks for it, and draws again when it comes. */
  diff(key) {
    if (this.served && !this.diffs.has(key) && this.asked.get(key) !== this.model.version) {
      this.asked.set(key, this.model.version);
      this.ask(`/diff?${new URLSearchParams({ key })}`).then(
        (diff) => diff && this.diffs.set(key, diff) && this.draw(),
        () => this.asked.delete(key),
      );
    }
    return this.diffs.get(key);
  }

  async ask(path, options = {}) {
    const token = new URLSearchParams(location.search).get("token");
    const response = await fetch(path, {
      ...options,
      headers: { Authorization: `Bearer ${token}` },
    });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  }

  async steer(message) {
    const answer = await this.ask("/steer", { method: "POST", body: JSON.stringify(message) });
    await this.poll();
    return answer;
  }

  async poll() {
    let model;
    try {
      model = await this.ask(`/run?${new URLSearchParams({ version: this.model.version })}`);
    } catch (error) {
      const why = error instanceof TypeError ? "engine ui does not answer." : error.message;
      fill(this.offline, `This page is out of date: ${why}`).hidden = false;
      return;
    }
    this.offline.hidden = true;
    if (model) this.take(model);
    else if (this.model.status === "running") this.draw();
  }

  async keepPolling() {
    for (;;) {
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      if (!document.hidden) await this.poll();
    }
  }
}

new Page(JSON.parse(document.getElementById("data").textContent));
