// A diff, with each finding under the line that it is about.

const LINES_OPEN = 400;

function findingView(finding, withPlace) {
  const place = [finding.file, finding.line].filter(Boolean).join(":");
  const status = { blocker: "failed", major: "unverified", minor: "pending" }[finding.severity];
  return h(
    `.finding.${tone(status)}`,
    h(
      ".line",
      pill(status, finding.severity),
      finding.is_mended && pill("passed", "mended"),
      h("b", finding.judge),
      withPlace && place && h("code", place),
    ),
    h("p", finding.message),
    finding.repro && h("p.quiet", `${finding.standing}: `, h("code", finding.repro)),
  );
}

function diffView(key, diff, findings) {
  if (!diff.files.length) return h("p.quiet", "No file was changed.");
  const byFile = groupBy(findings, (finding) => finding.file);
  const files = diff.files.toSorted((a, b) => byFile.has(b.path) - byFile.has(a.path));
  let room = LINES_OPEN;
  return [
    some(key, files, 25, (file) => {
      const own = byFile.get(file.path) ?? [];
      room -= file.hunks.reduce((sum, hunk) => sum + hunk.lines.length, 0);
      const summary = [
        h("code.grow", file.path),
        h("span.quiet", dotted(...file.notes, own.length && counted(own.length, "finding"))),
        h("span.count.good", `+${number(file.added)}`),
        h("span.count.bad", `−${number(file.removed)}`),
      ];
      const open = own.length > 0 || (room > 0 && file.hunks.length > 0);
      return disclosure(`${key} ${file.path}`, ".file", summary, () => fileView(file, own), open);
    }),
    diff.more > 0 && h("p.quiet", `And ${counted(diff.more, "more file")}.`),
  ];
}

function fileView(file, findings) {
  const byLine = groupBy(findings, (finding) => finding.line);
  const rows = [];
  for (const hunk of file.hunks) {
    let { old, new: now } = hunk;
    if (rows.length) rows.push(h(".gap", "⋯"));
    for (const line of hunk.lines) {
      const kind = { "+": "added", "-": "removed" }[line[0]] ?? "same";
      const [left, right] = [kind !== "added" && old++, kind !== "removed" && now++];
      rows.push(h(`.row.${kind}`, h("i", left), h("i", right), h("code", line.slice(1))));
      rows.push((byLine.get(right) ?? []).map((finding) => findingView(finding, false)));
      byLine.delete(right);
    }
  }
  return [
    [...byLine.values()].flat().map((finding) => findingView(finding, true)),
    rows,
    file.cut && h("p.gap", "Some lines are left out. ", h("code", "engine diff"), " has them all."),
    !file.cut && !rows.length && h("p.gap", "No line to show."),
  ];
}
