// Small views that every section uses.

const LONGEST_TEXT = 1200;
const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]/;

// What the reader has opened or closed, by key, and the long texts that they have asked for.
const unfolded = new Map();
const shownInFull = new Set();

function unfold(key, open = true) {
  unfolded.set(key, open);
  redraw();
}

/** A <details> whose body is built only while it is open. Only the reader closes it. */
function disclosure(key, selector, summary, body, opensAtFirst = false) {
  if (opensAtFirst && !unfolded.has(key)) unfolded.set(key, true);
  const open = unfolded.get(key) ?? false;
  const onclick = (event) => {
    event.preventDefault();
    const details = event.currentTarget.parentNode;
    unfold(key, !open);
    if (open) details.scrollIntoView({ block: "nearest" }); // its heading may have been stuck
  };
  return h(
    `details${selector}`,
    { key, open, "data-key": key },
    h("summary", { onclick }, summary),
    open && h(".body", body()),
  );
}

/** The first few, and a button for the rest. */
function some(key, items, most, draw) {
  const isWhole = items.length <= most + 1 || unfolded.get(key);
  const more = `Show ${number(items.length - most)} more`;
  return [
    (isWhole ? items : items.slice(0, most)).map(draw),
    !isWhole && h("button.more", { onclick: () => unfold(key) }, more),
  ];
}

/** The start of a long text, and a button for all of it. */
function shortened(text, most, draw) {
  if (text.length <= most * 1.2 || shownInFull.has(text)) return [draw(text)];
  const onclick = () => {
    shownInFull.add(text);
    redraw();
  };
  const all = `Show all ${number(text.length)} characters`;
  return [draw(startOf(text, most)), "… ", h("button.link", { onclick }, all)];
}

/** Someone's words, in their own direction, with what is between backticks set as code. */
function prose(text, most = LONGEST_TEXT) {
  const withCode = (part) =>
    part.split(/`([^`\n]+)`/).map((piece, at) => (at % 2 ? h("code", piece) : piece));
  // The engine puts its own words before a colon, and they must not decide the direction.
  const apart = (part) => (RIGHT_TO_LEFT.test(part) ? part.split(/([:;] )/) : [part]);
  return shortened(text, most, (shown) =>
    apart(shown).map((part, at) => (at % 2 ? part : h("bdi", withCode(part)))),
  );
}

const paragraph = (text, selector = "p") => text && h(selector, prose(text));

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
  "out of time": ["warn", "!"],
  unverified: ["warn", "?"],
  interrupted: ["warn", "!"],
  warning: ["warn", "!"],
  running: ["busy", "•"],
  pending: ["idle", "·"],
  "not started": ["idle", "·"],
  minor: ["idle", "i"],
  asked: ["idle", "?"],
  skipped: ["idle", "–"],
  passed: ["good", "✓"],
  excused: ["idle", "–"],
  aborted: ["warn", "!"],
  pass: ["good", "✓"],
  fail: ["bad", "✕"],
  completed: ["good", "✓"],
  flaky: ["warn", "~"],
};
const GRAVEST_FIRST = Object.keys(STATUSES);
const look = (status) => STATUSES[status] ?? STATUSES.pending;
const tone = (status) => look(status)[0];
const gravity = (status) => GRAVEST_FIRST.indexOf(status);
const byGravity = (a, b) => gravity(a.status) - gravity(b.status);
const sign = (status) =>
  h(`span.sign.${tone(status)}`, { role: "img", "aria-label": status }, look(status)[1]);
const pill = (status, label = status) => h(`span.pill.${tone(status)}`, label);
const link = (label, onclick) => h("button.link", { onclick }, label);
const answerView = (answer) => answer && h(`p.note.${tone(answer.status)}`, prose(answer.text));
