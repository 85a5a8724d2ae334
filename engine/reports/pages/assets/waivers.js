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
    h("span.grow", prose(waiver.subject)),
  ];
  const body = () => [
    waiver.rulings.map((ruling) => paragraph(ruling)),
    waiver.facts.map((fact) => paragraph(fact, "p.quiet")),
    waiver.texts
      ? waiverTexts(key, waiver.texts, headings)
      : h("p.quiet", "Its text is left out. ", h("code", "engine show --waivers"), " has it."),
  ];
  return disclosure(key, ".file.waiver", summary, body, isEarly);
}

function waiverTexts(key, { edit, output, names }, headings) {
  const row = (line) => h(`.row.${ROW_KINDS[line[0]] ?? "same"}`, h("code", lineText({ line })));
  const allNames = () => h("pre", names.join("\n"));
  return [
    edit.length > 0 && [h("b", headings.edit), h(".edit", edit.map(row))],
    [h("b", headings.failure), h("pre", output)],
    names.length > 0 &&
      disclosure(`${key} names`, ".aside", `All ${counted(names.length, "test")}`, allNames),
  ];
}
