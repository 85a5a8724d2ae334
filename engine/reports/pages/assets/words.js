// Numbers and texts as the page writes them.

const number = (n) => n.toLocaleString("en");
const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
const percent = (part, whole) => `${Math.min(100, (100 * part) / (whole || 1))}%`;
const dotted = (...parts) => parts.filter(Boolean).join(" · ");
const tokensOf = (usage) => usage.input_tokens + usage.output_tokens;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const tokens = (n) => `${compact.format(n)} tokens`;
const characters = new Intl.Segmenter();

/** The start of a text, without a part of an emoji or of an accented letter. */
const startOf = (text, most) =>
  text.length > most ? text.slice(0, characters.segment(text).containing(most).index) : text;
const cut = (text, most) => (text.length > most ? `${startOf(text, most - 1)}…` : text);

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
