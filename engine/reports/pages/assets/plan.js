// The planner's session and its tasks.

function planView(page) {
  const { plan, spans } = page.model;
  const sessions = spans.filter((span) => span.role === "planner");
  if (!plan && !sessions.length) return null;
  const entry = ({ id, prompt, ...rest }) =>
    step(
      "minor",
      String(id),
      "",
      paragraph(String(prompt)),
      Object.entries(rest).map(([key, value]) =>
        h("p.call", h("b", key), ` ${JSON.stringify(value)}`),
      ),
    );
  const tasks = [plan?.tasks ?? []].flat();
  return [
    plan?.held && h("p.note.wait", "The plan waits for your approval."),
    answerView(plan?.answer),
    disclosure(
      "plan",
      ".attempt",
      [h("b", "The planner's work"), h("span.quiet", counted(tasks.length, "task"))],
      () =>
        h(
          ".steps",
          sessions.map((session) => sessionStep([session])),
          tasks.map(entry),
        ),
      !plan || plan.held,
    ),
    plan && controlsView(page, { id: "plan", held: plan.held, takesMessages: false }),
  ];
}
