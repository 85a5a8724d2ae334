// Files changed: a choice among the run's diffs, the list of a diff's files, and the files.

const LINES_OPEN = 2500;
const LINES_OPEN_IN_ONE = 400;
const ROW_HEIGHT = 20;
const HEADING_HEIGHT = 30;
const FILE_KINDS = {
  All: () => true,
  Source: (file) => !file.is_test,
  Tests: (file) => file.is_test,
};

class FilesSection {
  constructor(page) {
    this.page = page;
    this.pinned = null; // the key of the diff that the reader is at
    this.kind = "All";
    this.wanted = "";
    this.current = null; // the path of the file that is being read
    this.target = null; // the id of the remark that was last jumped to
    addEventListener("scroll", () => this.markCurrent(), { passive: true });
  }

  /** Marks in the list the file that is at the top of the window. */
  markCurrent() {
    const { root } = this.page;
    const edge = root.querySelector(".tabs").getBoundingClientRect().bottom + HEADING_HEIGHT;
    const files = [...root.querySelectorAll(".files > .file")];
    const top = files.findLast((node) => node.getBoundingClientRect().top <= edge);
    const path = top?.querySelector("summary code").textContent;
    if (!path || path === this.current) return;
    this.current = path;
    redraw();
    const entry = root.querySelector('.listed[aria-current="true"]');
    const list = entry?.closest(".rows");
    // Under the pointer, the list must stay where it is.
    if (list && !list.matches(":hover"))
      list.scrollTop = entry.offsetTop - list.offsetTop - list.clientHeight / 2;
  }

  /** The diffs to choose from. One that `isWhole` has the remarks of all the merged tasks. */
  get changes() {
    const { model, gates, tasks } = this.page;
    const isPartial = model.tasks.some((task) => task.status !== "passed" && !task.optional);
    const title = isPartial ? "The tasks that passed" : "The whole change";
    const wholes = [
      { key: model.parent?.diff, title: "Since the parent run", isWhole: true },
      { key: model.whole_diff, title, isWhole: true },
    ].filter(({ key }) => key && this.page.diff(key));
    const own = gates.map(({ task, gate }) => ({
      key: gate.diff,
      title: dotted(tasks.size > 1 && task?.id, gate.title, gate.status),
    }));
    const all = groupBy([...wholes, ...own], ({ key }) => key);
    return [...all.values()].map(([first]) => first).filter(({ key }) => key);
  }

  /** The diff to decide on: that of the chosen task if it is in the way, or else the whole. */
  usualKey(changes) {
    const { chosen, model } = this.page;
    const own = chosen?.rounds.findLast((round) => round.diff)?.diff;
    const isInTheWay = model.status !== "passed" && chosen?.status !== "passed";
    return (isInTheWay && own) || changes.find((change) => change.isWhole)?.key || own;
  }

  /** Works out what is shown, once for each drawing of the page. */
  settle() {
    const { changes } = this;
    const usual = this.usualKey(changes);
    const change = changes.find(({ key }) => key === (this.pinned ?? usual)) ?? changes[0];
    this.shown = change && { changes, change, usual, diff: this.page.diff(change.key) };
  }

  /** Keeps the diff that is being read, whatever comes next. */
  pin() {
    this.pinned ??= this.shown?.change.key ?? null;
  }

  show(key) {
    Object.assign(this, { pinned: key, kind: "All", wanted: "", current: null, target: null });
  }

  holds(change, { place: { task, gate }, stands }) {
    const isOwn = gate.diff === change.key;
    const isMerged = !task || task.status === "passed";
    return change.isWhole ? stands && (isOwn || isMerged) : isOwn;
  }

  /** The key of the diff in which to read a remark, if it is about one of its files. */
  homeOf(remark) {
    const wholes = this.changes.filter((change) => change.isWhole);
    const candidates = [this.shown?.change, ...wholes, { key: remark.place.gate.diff }];
    return candidates.find((change) => {
      const diff = change?.key && this.holds(change, remark) && this.page.diff(change.key);
      return diff && diff.files.some(({ path }) => path === addressOf(remark, diff).file);
    })?.key;
  }

  /** The remarks of the shown diff by their files' paths, each with the index of its row. */
  placed({ change, diff }) {
    const files = new Map(diff.files.map((file) => [file.path, file]));
    const found = this.page.remarks
      .filter((remark) => this.holds(change, remark))
      .flatMap((remark) => {
        const { file, line } = addressOf(remark, diff);
        if (!files.has(file)) return [];
        const own = this.page.diff(remark.place.gate.diff);
        return { remark, file, row: rowOf(remark, line, files.get(file), own) };
      });
    return groupBy(found, ({ file }) => file);
  }

  view() {
    if (!this.shown) return null;
    const { page } = this;
    const { changes, change, diff, usual } = this.shown;
    const isUndecided = page.served && page.model.status !== "passed";
    const missing =
      page.model.status === "running" ? "The diff is on its way. " : "No diff was saved. ";
    const wayTo = ({ key, title }) => {
      const { files, more } = page.diff(key);
      const label = `${title}: ${counted(files.length + more, "file")}`;
      return link(label, () => page.go({ change: key }));
    };
    return [
      h(
        ".line",
        this.chooser(),
        h("span.grow", diff && diff.files.length > 0 && totalsView(diff)),
        changes.filter((other) => other.isWhole && other !== change).map(wayTo),
      ),
      isUndecided &&
        usual &&
        change.key !== usual &&
        h(
          "p.note.busy",
          `This is not the latest work of ${page.chosen.id}. `,
          link("Show that", () => page.go({ change: usual })),
        ),
      !diff && h("p.quiet", missing, h("code", "engine diff"), " shows it."),
      diff && (diff.files.length ? this.filesView(diff) : h("p.quiet", "No file was changed.")),
    ];
  }

  chooser() {
    const { changes, change } = this.shown;
    const onchange = ({ target }) => this.page.go({ change: target.value });
    if (changes.length < 2) return h("b", change.title);
    return h(
      "select",
      { "aria-label": "The change to show", value: change.key, onchange },
      changes.map(({ key, title }) => h("option", { key, value: key }, cut(title, 80))),
    );
  }

  filesView(diff) {
    const wanted = this.wanted.toLowerCase();
    const files = diff.files
      .filter(FILE_KINDS[this.kind])
      .filter((file) => file.path.toLowerCase().includes(wanted));
    const folders = groupBy(files, (file) => file.path.slice(0, file.path.lastIndexOf("/") + 1));
    const placed = this.placed(this.shown);
    let room = LINES_OPEN;
    const fileView = (file) => {
      const size = rowsOf(file).length;
      const fits = size <= LINES_OPEN_IN_ONE && !file.notes.includes("deleted") && size <= room;
      room -= fits ? size : 0;
      return this.fileView(file, placed.get(file.path) ?? [], fits && size > 0);
    };
    return h(
      ".split",
      diff.files.length > 1 && this.listView(diff, folders, placed),
      h(
        ".files.stack",
        { key: "files", onpointerdown: () => this.pin() },
        [...folders.values()].flat().map(fileView),
        !files.length && h("p.quiet", "No file matches."),
        diff.more > 0 && h("p.quiet", prose(`\`engine diff\` has ${number(diff.more)} more.`)),
      ),
    );
  }

  listView(diff, folders, placed) {
    const set = (changes) => {
      Object.assign(this, changes);
      redraw();
    };
    const kindButton = ([kind, holds]) =>
      h(
        "button.pill.busy",
        { "aria-pressed": kind === this.kind, onclick: () => set({ kind }) },
        `${kind} ${number(diff.files.filter(holds).length)}`,
      );
    const entry = (folder) => (file) =>
      h(
        "button.listed",
        {
          key: file.path,
          title: file.path,
          "aria-current": file.path === this.current,
          onclick: () => this.page.go({ change: this.shown.change.key, file: file.path }),
        },
        h("span.clip.grow", file.path.slice(folder.length)),
        fileMarks(file, placed.get(file.path) ?? []),
        countsView([file]),
      );
    return h(
      "nav.card.side",
      { "aria-label": "Files" },
      h(
        ".tools",
        h("input", {
          type: "search",
          placeholder: "Filter files",
          "aria-label": "Filter files",
          value: this.wanted,
          oninput: ({ target }) => set({ wanted: target.value }),
        }),
        h(".line", Object.entries(FILE_KINDS).map(kindButton)),
      ),
      h(
        ".rows",
        [...folders].map(([folder, files]) =>
          h(
            ".folder",
            { key: folder },
            h("p.quiet.clip", { title: folder }, folder || "/"),
            files.map(entry(folder)),
          ),
        ),
      ),
    );
  }

  fileView(file, placed, fits) {
    const summary = [
      h("code.grow", file.path),
      h("span.quiet", dotted(...file.notes, file.cut && "lines left out")),
      fileMarks(file, placed),
      countsView([file]),
    ];
    const target = placed.some(({ remark }) => remark.id === this.target) && this.target;
    const remarks = JSON.stringify(placed.map(({ remark, row }) => [remark.label, remark.id, row]));
    const inputs = [file, remarks, target, shownInFull.size];
    // The browser lays out only the files near the window, and takes the others to be this tall.
    const style = { containIntrinsicHeight: `auto ${rowsOf(file).length * ROW_HEIGHT}px` };
    const body = () =>
      h(
        ".lines",
        { style },
        cached("", inputs, () => linesView(file, placed, target)),
      );
    const key = fileKey(this.shown.change.key, file.path);
    return disclosure(key, ".file", summary, body, fits || placed.length > 0);
  }
}

const fileKey = (change, path) => `${change} ${path}`;

function totalsView({ files, more }) {
  const tests = files.filter((file) => file.is_test).length;
  const all = counted(files.length + more, "file");
  const listed = more > 0 ? `${all}, of which ${number(files.length)} are listed` : all;
  const about = dotted(listed, counted(tests, "test file"));
  return [h("span.quiet", about), " ", countsView(files)];
}

function fileMarks(file, placed) {
  const remarks = placed.map(({ remark }) => remark).sort(byGravity);
  const title = remarks.map((remark) => remark.label).join(", ");
  return [
    file.is_test && h("span.tag", "test"),
    remarks.length > 0 &&
      h(`span.pill.${tone(remarks[0].status)}`, { title, "aria-label": title }, remarks.length),
  ];
}
