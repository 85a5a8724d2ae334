// Building blocks. Text only ever becomes a text node: the page's policy forbids innerHTML.

/** h("div.card.wide", {title: "…"}, ...children). The properties may be left out. */
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag || "div");
  if (classes.length) node.className = classes.join(" ");
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (name === "style") Object.assign(node.style, value);
      else if (name.includes("-") || name === "role") node.setAttribute(name, value);
      else node[name] = value;
    }
  }
  return fill(node, children);
}

function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

/** Draws again only when `data` has changed, so that a live page keeps its selections. */
function redraw(node, data, draw) {
  const drawn = JSON.stringify(data ?? null);
  if (node.drawn === drawn) return;
  node.drawn = drawn;
  fill(node, draw());
}

const unfolded = new Map();

/** A <details> that remembers what the reader chose, and builds its body when first opened. */
function disclosure(key, selector, summary, body, open = false) {
  const node = h(`details${selector}`, { open: unfolded.get(key) ?? open }, h("summary", summary));
  const build = () => node.open && node.children.length === 1 && node.append(h(".body", body()));
  node.ontoggle = build;
  node.firstChild.onclick = () => void unfolded.set(key, !node.open);
  build();
  return node;
}

/** The first few, and a button for the rest. */
function some(key, items, most, draw) {
  if (items.length <= most + 1 || unfolded.get(key)) return items.map(draw);
  const more = h("button.more", `Show ${number(items.length - most)} more`);
  more.onclick = () => {
    unfolded.set(key, true);
    const rest = items.slice(most).map((item, index) => draw(item, most + index));
    more.replaceWith(fill(new DocumentFragment(), rest));
  };
  return [items.slice(0, most).map(draw), more];
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

// Each status has a tone and a sign, so that colour is never all there is. The gravest is first.
const STATUSES = {
  paused: ["wait", "‖"],
  failed: ["bad", "✕"],
  budget: ["warn", "$"],
  unverified: ["warn", "?"],
  interrupted: ["warn", "!"],
  running: ["busy", "•"],
  pending: ["idle", "·"],
  skipped: ["idle", "–"],
  passed: ["good", "✓"],
  excused: ["idle", "–"],
  aborted: ["warn", "!"],
  pass: ["good", "✓"],
  fail: ["bad", "✕"],
  completed: ["good", "✓"],
  flaky: ["warn", "~"],
};
const look = (status) => STATUSES[status] ?? STATUSES.pending;
const tone = (status) => look(status)[0];
const gravity = (status) => Object.keys(STATUSES).indexOf(status);
const byGravity = (a, b) => gravity(a.status) - gravity(b.status);
const sign = (status) =>
  h(`span.sign.${tone(status)}`, { role: "img", "aria-label": status }, look(status)[1]);
const pill = (status, label = status) => h(`span.pill.${tone(status)}`, label);

/** A sentence, with what is between backticks set as code. */
const withCode = (text) =>
  text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? h("code", part) : part));

const number = (n) => n.toLocaleString("en");
const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
const percent = (part, whole) => `${Math.min(100, (100 * part) / (whole || 1))}%`;
const cut = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const dotted = (...parts) => parts.filter(Boolean).join(" · ");
const tokensOf = (usage) => usage.input_tokens + usage.output_tokens;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const tokens = (n) => `${compact.format(n)} tokens`;

function money(usd) {
  if (usd === null) return "cost unknown";
  return usd > 0 && usd < 0.0001 ? "<$0.0001" : `$${usd.toFixed(usd > 0 && usd < 0.1 ? 4 : 2)}`;
}

function spent(usage) {
  if (!usage || !tokensOf(usage)) return "";
  return (usage.estimated ? "about " : "") + dotted(money(usage.cost_usd), tokens(tokensOf(usage)));
}

function duration(seconds) {
  if (seconds < 59.95) return `${+seconds.toFixed(seconds < 1 ? 2 : 1)}s`;
  const whole = Math.round(seconds);
  const [large, small, units] =
    whole < 3600 ? [whole / 60, whole % 60, "ms"] : [whole / 3600, (whole % 3600) / 60, "hm"];
  return Math.floor(large) + units[0] + (small >= 1 ? ` ${Math.floor(small)}${units[1]}` : "");
}
