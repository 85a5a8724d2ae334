// What a pass rests on, the criteria and the findings. The engine has worded and ordered them.

const CRITERIA_AT_FIRST = 10;
const FINDINGS_AT_FIRST = 5;

function groundsView(grounds) {
  const row = ({ word, holds, text }) =>
    h(".ground", sign(holds ? "passed" : "skipped"), h("p", h("code", word), ` ${text}`));
  return [...groupBy(grounds, (ground) => ground.label)].map(([label, own]) =>
    h(".card.padded.stack.tight.grounds", h("h3", label), own.map(row)),
  );
}

function criteriaStep(key, criteria) {
  if (!criteria.length) return null;
  const view = ({ id, text, status, standing, rulings }) =>
    h(
      ".criterion",
      h(".line", pill(status, standing), h("b", id), h("span.grow", text)),
      rulings.map((ruling) => h("p.quiet", ruling)),
    );
  const shown = some(`${key} criteria`, criteria, CRITERIA_AT_FIRST, view);
  return step(criteria[0].status, "criteria", "", shown);
}

/** The whole run's findings. Each is also in the diff of its attempt. */
function findingsView(page) {
  const { open, mended } = page.model.findings;
  const named = (finding) => ({
    ...finding,
    judge: dotted(finding.judge, page.tasks.size > 1 && finding.task),
  });
  const list = (key, title, findings) =>
    findings.length > 0 &&
    disclosure(key, ".aside", title, () =>
      h(
        ".stack.tight",
        some(`all ${key}`, findings, FINDINGS_AT_FIRST, (each) => findingView(named(each), true)),
      ),
    );
  return [
    list("open findings", counted(open.length, "open finding"), open),
    list("mended findings", `${counted(mended.length, "finding")} mended`, mended),
  ];
}
