// Findings, criteria and waivers as one kind of thing: a remark, which may belong to a line.

const SEVERITY_LOOKS = { blocker: "failed", major: "warning", minor: "minor" };
const NEIGHBOURS = 3;

/** Every gate of the run, with its task and the key of its place on the page. */
function gatesOf(model) {
  return [
    ...model.tasks.flatMap((task) =>
      task.rounds.map((gate) => ({ task, gate, key: `${task.id} ${gate.round}` })),
    ),
    ...model.final.map((gate) => ({ task: null, gate, key: gate.commit })),
  ];
}

/** `place` is one of `gatesOf`. A remark that `stands` is still so at the run's end. */
function remarksAt(place) {
  const { findings, criteria, waivers } = place.gate;
  return [
    ...findings.map(findingRemark),
    ...criteria.map(criterionRemark),
    ...(waivers?.list ?? []).map(waiverRemark),
  ].map((remark, at) => ({ ...remark, place, id: `${place.key} remark ${at}` }));
}

const findingRemark = (finding) => ({
  kind: "finding",
  status: finding.is_mended ? "passed" : SEVERITY_LOOKS[finding.severity],
  label: `${finding.severity} finding${finding.is_mended ? ", mended" : ""}`,
  by: finding.judge,
  text: finding.message,
  details: [],
  repro: finding.repro && [`${finding.standing}: `, finding.repro],
  file: finding.file,
  line: finding.line,
  stands: finding.stands,
  isMended: finding.is_mended,
});

const criterionRemark = (criterion) => ({
  kind: "criterion",
  status: criterion.status,
  label: `criterion ${criterion.id} ${criterion.standing}`,
  text: criterion.text,
  details: criterion.rulings,
  stands: criterion.stands,
});

const waiverRemark = (waiver) => ({
  kind: "waiver",
  status: waiver.status === "granted" ? "minor" : WAIVER_LOOKS[waiver.status],
  label: `waiver ${waiver.id} ${waiver.standing}`,
  text: waiver.subject,
  details: waiver.rulings,
  file: waiver.file,
  edit: waiver.texts?.edit,
  stands: waiver.stands,
});

/** Its file and line. A criterion has those of the first changed file that its rulings name. */
function addressOf(remark, diff) {
  if (remark.kind !== "criterion") return remark;
  const paths = new Set(diff?.files.map((file) => file.path));
  for (const [, word, line] of remark.details.join(" ").matchAll(/([\w@./+-]*\w)(?::(\d+))?/g))
    if (paths.has(word)) return { file: word, line: line && Number(line) };
  return {};
}

/**
 * The index of the remark's row in this file's diff, or -1. A line is found by its text, since
 * other tasks may have moved it after the judge saw it. `own` is the diff that the judge saw.
 */
function rowOf(remark, line, file, own) {
  const rows = rowsOf(file);
  if (remark.edit) {
    const signs = remark.edit.map((each) => each[0]).join("");
    const endOfFirstChange = signs.search(/[+-]( |$)/);
    return likeliestRow(rows, remark.edit, endOfFirstChange);
  }
  if (!line) return -1;
  const seen = own?.files.find((each) => each.path === file.path);
  const seenRows = seen && seen !== file ? rowsOf(seen) : [];
  const at = seenRows.findIndex((row) => row.now === line);
  if (at < 0) return rows.findIndex((row) => row.now === line);
  return likeliestRow(
    rows,
    seenRows.map((row) => row.line),
    at,
  );
}

/** Of the rows that read as `lines[at]`, the one whose neighbours agree best. */
function likeliestRow(rows, lines, at) {
  const bare = (line) => line && (line[0] === "-") + line.slice(1).trim();
  let [best, bestScore] = [-1, 0];
  rows.forEach((row, index) => {
    if (bare(row.line) !== bare(lines[at])) return;
    let score = 0;
    for (let away = -NEIGHBOURS; away <= NEIGHBOURS; away++)
      if (lines[at + away] && bare(rows[index + away]?.line) === bare(lines[at + away])) score++;
    if (score > bestScore) [best, bestScore] = [index, score];
  });
  return best;
}

const placeOf = ({ file, line }) => [file, line].filter(Boolean).join(":");

function remarkView(remark, withPlace, isTarget = false) {
  return h(
    `.remark.${remark.kind}.${tone(remark.status)}${isTarget ? ".target" : ""}`,
    { key: remark.id, "data-key": remark.id, tabindex: -1 },
    h(
      ".line",
      pill(remark.status, remark.label),
      remark.by && h("b", remark.by),
      withPlace && remark.file && h("code", placeOf(remark)),
    ),
    paragraph(remark.text),
    remark.details.map((detail) => paragraph(detail, "p.quiet")),
    remark.repro && h("p.quiet", remark.repro[0], h("code", remark.repro[1])),
  );
}
