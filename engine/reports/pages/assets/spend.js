// Tokens and cost, by role, by model and by the rung of a ladder.

function spendView(model) {
  if (!tokensOf(model.usage) && !model.rungs.length) return null;
  const rung = ([label, text]) => h("p.share", h("b", label), " ", text);
  return h(
    ".pair",
    tokensOf(model.usage) > 0 && sharesView(model),
    model.rungs.length > 0 && h(".card.padded", h("h3", "By rung"), model.rungs.map(rung)),
  );
}

function sharesView({ spend, usage }) {
  const measure = usage.cost_usd ? (each) => each.cost_usd : tokensOf;
  return Object.entries(spend).map(([kind, rows]) =>
    h(
      ".card.padded",
      h("h3", `By ${kind}`),
      rows
        .toSorted(([, a], [, b]) => measure(b) - measure(a))
        .map(([name, own]) =>
          h(
            ".share",
            h(".line", h("span.grow.clip", name), h("b", money(own.cost_usd))),
            h(
              ".meter",
              h(`span.${kind === "role" ? name : "busy"}`, {
                style: { width: percent(measure(own), measure(usage)) },
              }),
            ),
            h(
              "span.quiet",
              dotted(
                `${compact.format(own.input_tokens)} tokens in`,
                own.cached_tokens && `${compact.format(own.cached_tokens)} cached`,
                `${compact.format(own.output_tokens)} out`,
              ),
            ),
          ),
        ),
    ),
  );
}
