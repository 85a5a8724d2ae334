// One file's diff, with each remark under the line that it is about.

const LONGEST_LINE = 500;
const ROW_KINDS = { "+": "added", "-": "removed" };
const rowsByFile = new WeakMap();

/** Its lines, each with its numbers on both sides, and how many lines were passed over before it. */
function rowsOf(file) {
  if (rowsByFile.has(file)) return rowsByFile.get(file);
  const rows = [];
  let old = 1;
  for (const hunk of file.hunks) {
    let gap = hunk.old - old;
    let now = hunk.new;
    old = hunk.old;
    hunk.lines.forEach((line, at) => {
      const numbers = { old: line[0] !== "+" && old++, now: line[0] !== "-" && now++ };
      rows.push({ line, styles: hunk.styles[at], gap, ...numbers });
      gap = 0;
    });
  }
  rowsByFile.set(file, rows);
  return rows;
}

/** `placed` has each remark of this file with the index of its row. `target` is one's id. */
function linesView(file, placed, target) {
  const byRow = groupBy(placed, ({ row }) => row);
  const remarks = (row) =>
    byRow.get(row)?.map(({ remark }) => remarkView(remark, row < 0, remark.id === target));
  const rows = rowsOf(file);
  return [
    remarks(-1),
    rows.map((row, at) => [
      row.gap > 0 && h(".gap", `⋯ ${counted(row.gap, "unchanged line")}`),
      h(
        `.row.${ROW_KINDS[row.line[0]] ?? "same"}`,
        h("i", row.old),
        h("i", row.now),
        h("code", lineText(row)),
      ),
      remarks(at),
    ]),
    file.cut && h("p.gap", "Some lines are left out. ", h("code", "engine diff"), " has them all."),
    !file.cut && !rows.length && h("p.gap", "No line to show."),
  ];
}

/** `styles` has each stretch's length, in code points, and then its classes. */
function lineText({ line, styles }) {
  if (!styles?.length) return shortened(line.slice(1), LONGEST_LINE, (text) => text);
  const points = [...line.slice(1)];
  const stretches = [];
  for (let at = 0; at < styles.length; at += 2) {
    const [text, classes] = [points.splice(0, styles[at]).join(""), styles[at + 1]];
    stretches.push(classes ? h(`span.${classes.replace(" ", ".")}`, text) : text);
  }
  return stretches;
}

function countsView(files) {
  const sum = (side) => number(files.reduce((total, file) => total + file[side], 0));
  return h(
    "span.counts",
    h("span.count.good", `+${sum("added")}`),
    " ",
    h("span.count.bad", `−${sum("removed")}`),
  );
}
