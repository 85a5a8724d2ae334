// The waivers of one gate, each with its ruling. The engine has worded and ordered them.

const WAIVERS_AT_FIRST = 10;
const WAIVERS_OPEN = 3;
const WAIVER_LOOKS = {
  refused: "failed",
  waiting: "paused",
  undecided: "pending",
  granted: "passed",
};

function waiversStep(key, waivers) {
  if (!waivers) return null;
  const { tally, list, headings } = waivers;
  const view = (waiver, index) =>
    waiverView(`${key} ${waiver.id}`, waiver, headings, index < WAIVERS_OPEN);
  return step(
    WAIVER_LOOKS[list[0].status],
    "waivers",
    tally,
    h(".stack.tight.waivers", some(`${key} waivers`, list, WAIVERS_AT_FIRST, view)),
  );
}

function waiverView(key, waiver, headings, isEarly) {
  const summary = [
    pill(WAIVER_LOOKS[waiver.status], waiver.standing),
    h("b", waiver.id),
    h("span.grow", waiver.subject),
  ];
  const body = () => [
    waiver.rulings.map((ruling) => h("p", withCode(ruling))),
    waiver.facts.map((fact) => h("p.quiet", withCode(fact))),
    waiver.texts
      ? waiverTexts(key, waiver.texts, headings)
      : h("p.quiet", "Its text is left out. ", h("code", "engine show --waivers"), " has it."),
  ];
  return disclosure(key, ".file.waiver", summary, body, isEarly);
}

function waiverTexts(key, { edit, output, names }, headings) {
  const row = (line) => {
    const kind = { "+": "added", "-": "removed" }[line[0]] ?? "same";
    return h(`.row.${kind}`, h("code", line.slice(1) || " "));
  };
  const allNames = () => h("pre", names.join("\n"));
  return [
    edit.length > 0 && [h("b", headings.edit), h(".edit", edit.map(row))],
    [h("b", headings.failure), h("pre", output)],
    names.length > 0 &&
      disclosure(`${key} names`, ".aside", `All ${counted(names.length, "test")}`, allNames),
  ];
}
