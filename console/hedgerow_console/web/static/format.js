// Numbers and times in words, and the phrases that Python also uses (hedgerow/views/wording.py).

const WORDING = embedded("wording");
const phrase = (name, values) => WORDING.phrases[name].replace(/{(\w+)}/g, (_, key) => values[key]);
const PLAIN_MEAN = phrase("plain_mean");

const DASH = "–";
const known = (value) => value !== null && value !== undefined && !Number.isNaN(value);
const minus = (text) => text.replace(/^-/, "−");
const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);
const capital = (text) => text[0].toUpperCase() + text.slice(1);
const LOSS_A_ROUND = capital(phrase("loss_a_round"));

const COUNT = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 6 });
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });
const UNITS = [
  [1e9, "B"],
  [1e6, "M"],
];
const count = (value) => COUNT.format(value);
const counted = (value, noun, plural = `${noun}s`) =>
  `${count(value)} ${value === 1 ? noun : plural}`;

function number(value, digits = 4) {
  if (!known(value)) return DASH;
  const size = Math.abs(value);
  if (size >= 1e12 || (size > 0 && size < 1e-4)) return minus(value.toExponential(2));
  if (size >= 1e7) return minus(SHORT.format(value));
  if (size >= 1000) return minus(count(value));
  return size ? minus(value.toPrecision(digits).replace("1.000e+3", "1,000")) : "0";
}

function tick(value) {
  const size = Math.abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-4)) return minus(value.toExponential(1));
  return minus(COMPACT.format(value + 0));
}

// In full where the short forms could not be told apart.
function ticks(values) {
  const short = values.map(tick);
  return new Set(short).size === short.length ? short : values.map((value) => minus(String(value)));
}

const leftOut = (rounds) => phrase("left_out", { rounds: counted(rounds, "round") });
const leftOutSentence = (rounds) => (rounds ? ` ${leftOut(rounds)}.` : "");

function percent(share, places = 1) {
  if (Math.abs(share) >= 1e4) return minus(`${(100 * share).toExponential(1)}%`);
  return known(share)
    ? minus(`${(100 * share).toFixed(places)}%`.replace(/^-(?=[0.]+%)/, ""))
    : DASH;
}

// Close rivals differ only in the second place.
const finePercent = (share) => percent(share, (Math.abs(share) < 0.00995) + (Math.abs(share) < 1));
const signedPercent = (share) => (share >= 0.00005 ? "+" : "") + finePercent(share);

// The same places for a whole column: five digits, or up to seven if its numbers are that close.
function alignedNumber(size, spread) {
  const [unit, letter] = (size >= 1e7 && size < 1e12 && UNITS.find(([each]) => size >= each)) || [];
  if (unit) {
    const scaled = alignedNumber(size / unit, spread / unit);
    return (value) => (known(value) ? scaled(value / unit) + letter : DASH);
  }
  const power = (value) => Math.floor(Math.log10(value || size || 1));
  const places = Math.max(0, 4 - power(size), Math.min(6 - power(size), 1 - power(spread)));
  if (places > 8 || size >= 1e12) return number;
  const fixed = new Intl.NumberFormat("en", {
    signDisplay: "negative",
    minimumFractionDigits: places,
    maximumFractionDigits: places,
  });
  return (value) => (known(value) ? minus(fixed.format(value)) : DASH);
}

const lossName = (loss) => `${loss === "brier" ? "Brier" : loss} loss`;

function age(timeMs, nowMs) {
  if (!timeMs) return "never";
  const seconds = Math.max(0, (nowMs - timeMs) / 1000);
  for (const [unit, length] of [
    ["d", 86400],
    ["h", 3600],
    ["min", 60],
  ]) {
    if (seconds >= length) return `${Math.floor(seconds / length)} ${unit} ago`;
  }
  return seconds < 5 ? "just now" : `${Math.floor(seconds)} s ago`;
}

const expertNoun = (settings) => (settings.kind === "actions" ? "action" : "expert");
