// Puts the page together, follows its address and, when it is served, keeps it up to date.

const POLL_MS = 1000;

class Page {
  constructor({ model, diffs }) {
    this.served = diffs === null;
    this.diffs = new Map(Object.entries(diffs ?? {}));
    this.asked = new Map(); // for each diff, the version at which it was last asked for
    this.drafts = new Map();
    this.outage = "";
    this.taskList = new TasksSection(this);
    this.files = new FilesSection(this);
    this.root = document.body.appendChild(document.createElement("main"));
    document.addEventListener("redraw", () => this.draw());
    addEventListener("hashchange", () => this.follow());
    this.take(model);
    this.follow();
    if (this.served) this.keepPolling();
  }

  take(model) {
    this.model = model;
    this.tasks = new Map(model.tasks.map((task) => [task.id, task]));
    this.ranked = model.tasks.toSorted(byGravity);
    this.spans = groupBy(model.spans, (span) => span.task);
    this.gates = gatesOf(model);
    this.remarks = this.gates.flatMap(remarksAt);
    // Once made, the choice stays: a task must not change under a hand that is about to approve it.
    this.choice ??= this.ranked[0]?.id;
    const files = this.find("section files")?.getBoundingClientRect();
    if (files?.top < 0 && files.bottom > innerHeight / 2) this.files.pin();
    this.draw();
  }

  get chosen() {
    return this.tasks.get(this.choice) ?? this.ranked[0];
  }

  get elapsed() {
    const { elapsed, now, status } = this.model;
    const going = this.served && status === "running";
    return going ? Math.ceil(elapsed + Math.max(0, Date.now() / 1000 - now)) : elapsed;
  }

  // Drawing

  draw() {
    const focused = document.activeElement;
    document.title = `${this.model.title} · ${cut(this.model.heading, 80)}`;
    this.files.settle();
    const sections = this.sections().filter(({ body }) => body);
    const jump = ({ id, title, count }) =>
      h("button", { key: id, onclick: () => this.go({ section: id }) }, title, [
        count > 0 && h("span.tag", number(count)),
      ]);
    const section = ({ id, title, body }) =>
      h(
        "section.stack",
        { key: id, "data-key": `section ${id}`, "aria-label": title, tabindex: -1 },
        id !== "summary" && h("h2", title),
        body,
      );
    const outage = `This page is out of date: ${this.outage}`;
    render(this.root, [
      this.outage && h("p.note.bad.offline", { role: "alert" }, outage),
      headerView(this),
      h("nav.tabs", { "aria-label": "Sections" }, sections.map(jump)),
      sections.map(section),
    ]);
    // A node that moves within its list loses the focus.
    if (document.activeElement !== focused) focused?.focus({ preventScroll: true });
  }

  sections() {
    const { model } = this;
    const { diff } = this.files.shown ?? {};
    const statuses = model.tasks.map((task) => task.status).join();
    const graph = this.tasks.size > 1 && cached(".card.scroll", [statuses], () => graphView(this));
    const timeline = cached(".card.padded", [model, this.elapsed], () => timelineView(this));
    const hasNeeds = model.graph.some((node) => node.needs.length || node.tasks.length > 1);
    const work = [hasNeeds && graph, this.taskList.view(), gatesOfTheRunView(this)];
    return [
      { id: "summary", title: "Summary", body: summaryView(this) },
      { id: "plan", title: "Plan", body: planView(this) },
      this.tasks.size > 1
        ? { id: "tasks", title: "Tasks", count: this.tasks.size, body: work }
        : { id: "tasks", title: "The work", body: (this.chosen || model.baseline[0]) && work },
      {
        id: "files",
        title: "Files changed",
        count: diff && diff.files.length + diff.more,
        body: this.files.view(),
      },
      { id: "timeline", title: "Timeline", body: model.spans.length > 0 && timeline },
      { id: "spend", title: "Spend", body: spendView(model) },
    ];
  }

  // Going places. Each has an address, so the browser's Back button returns from a jump.

  /** `place` has one of `section`, `task`, `gate`, `remark`, and `change` with or without `file`. */
  go(place) {
    history.pushState(null, "", `#${new URLSearchParams(place)}`);
    this.follow();
  }

  /** Chooses a task from the list, which keeps the focus. */
  pick(id) {
    history.replaceState(null, "", `#${new URLSearchParams({ task: id })}`);
    this.choose(id);
    this.draw();
    const { top } = this.find("task").getBoundingClientRect();
    if (top < 0 || top > innerHeight - 120) this.find("task").scrollIntoView();
  }

  choose(id) {
    if (id !== this.choice) this.files.show(null);
    this.choice = id;
  }

  follow() {
    const place = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
    const [key, block] = this.open(place);
    this.draw();
    const node = this.find(key);
    node?.scrollIntoView({ block });
    node?.focus({ preventScroll: true });
  }

  /** Sees that the place will be drawn. Returns its node's key, and where to scroll that to. */
  open({ section, task, gate, remark: id, change, file }) {
    const remark = this.remarks.find((each) => each.id === id);
    const home = remark && this.files.homeOf(remark);
    if (home) {
      this.openFile(home, addressOf(remark, this.diff(home)).file);
      this.files.target = id;
      return [id, "center"];
    }
    const place = remark?.place ?? this.gates.find(({ key }) => key === gate);
    if (place) {
      if (place.task) this.choose(place.task.id);
      unfolded.set(place.key, true);
      return [place.key, "start"];
    }
    if (file) return [this.openFile(change ?? this.files.shown?.change.key, file), "start"];
    if (change) this.files.show(change);
    if (task) this.choose(task);
    return [task ? "task" : `section ${change ? "files" : section}`, "start"];
  }

  openFile(change, path) {
    const key = fileKey(change, path);
    if (!this.find(key)) this.files.show(change); // a filter may hide it
    Object.assign(this.files, { pinned: change, target: null });
    unfolded.set(key, true);
    return key;
  }

  find(key) {
    return this.root.querySelector(`[data-key="${CSS.escape(key)}"]`);
  }

  // Talking to the server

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
    const { token, run = "" } = Object.fromEntries(new URLSearchParams(location.search));
    const response = await fetch(path, {
      ...options,
      headers: { Authorization: `Bearer ${token}`, "Engine-Run": run },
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
    const before = this.outage;
    let model;
    try {
      model = await this.ask(`/run?${new URLSearchParams({ version: this.model.version })}`);
      this.outage = "";
    } catch (error) {
      this.outage = error instanceof TypeError ? "engine ui does not answer." : error.message;
    }
    if (model) this.take(model);
    else if (this.model.status === "running" || this.outage !== before) this.draw();
  }

  async keepPolling() {
    for (;;) {
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      if (!document.hidden) await this.poll();
    }
  }
}

new Page(JSON.parse(document.getElementById("data").textContent));
