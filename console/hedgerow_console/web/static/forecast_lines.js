// The lines that draw a series' forecasts and outcomes, to suit the kind.

const LABEL_CHARACTERS = 19;

const middleLevel = (labels) =>
  labels.reduce(
    (best, level, place) => (Math.abs(level - 0.5) < Math.abs(labels[best] - 0.5) ? place : best),
    0,
  );

// One wild outcome would flatten all the rest, so the scale leaves it out.
function robustRange(lines) {
  const sorted = lines
    .flatMap((line) => line.values)
    .filter(known)
    .sort((a, b) => a - b);
  const [low, high] = [0.03, 0.97].map((share) => sorted[Math.round(share * (sorted.length - 1))]);
  const reach = 5 * (high - low) || Infinity;
  const tame = sorted.filter((value) => value >= low - reach && value <= high + reach);
  return () => padded(tame[0] ?? 0, tame.at(-1) ?? 1);
}

// `depth` is how many bands lie over each other there.
function band(label, lower, upper, depth = 1) {
  const shown = lower.map((low, place) =>
    known(low) ? `${number(low)} to ${number(upper[place])}` : DASH,
  );
  return [
    { label, colour: "band", look: "edge", values: upper, shown, depth },
    { colour: "band", look: "edge", values: lower, unlisted: true },
  ];
}

// Bands, each a pair of lines, under the lines that follow.
function banded(pairs, ...rest) {
  const lines = [...pairs.flat(), ...rest];
  return {
    lines,
    bands: pairs.map((_, place) => [2 * place, 2 * place + 1, "band"]),
    range: robustRange(lines),
  };
}

const outcomeDots = (track) => ({
  label: "outcome",
  colour: "ink",
  look: "dots",
  values: track.outcomes,
});
const ourLine = (label, values) => ({ label, colour: "ours", values });

function pointSpec(track, { summary, settings }) {
  const interval = band(`${percent(summary.coverage_asked, 0)} interval`, track.lower, track.upper);
  const spec = banded(
    track.lower.some(known) ? [interval] : [],
    ourLine("forecast", track.forecasts[0]),
    outcomeDots(track),
  );
  return settings.kind === "point" ? spec : { ...spec, range: () => [-0.04, 1.04] };
}

function quantilesSpec(track, { summary: { labels } }) {
  const middle = middleLevel(labels);
  const halves = Math.floor(labels.length / 2);
  const stride = Math.ceil(halves / 4);
  const pairs = [];
  for (let low = 0; low < halves; low += stride) {
    const high = labels.length - 1 - low;
    const [lower, upper] = [track.forecasts[low], track.forecasts[high]];
    pairs.push(band(`${labels[low]} to ${labels[high]}`, lower, upper, pairs.length + 1));
  }
  const name = Number(labels[middle]) === 0.5 ? "median" : `level ${labels[middle]}`;
  return banded(pairs, ourLine(name, track.forecasts[middle]), outcomeDots(track));
}

function classesSpec(track, { summary: { labels } }) {
  const heaviest = [...labels.keys()].sort(
    (a, b) => sum(track.forecasts[b]) - sum(track.forecasts[a]),
  );
  const named = heaviest.slice(0, PALETTE_SIZE).sort((a, b) => a - b);
  const rest = heaviest.slice(PALETTE_SIZE);
  const classes = named.map((place, slot) => ({
    label: labels[place],
    colour: `pale${slot}`,
    values: track.forecasts[place],
  }));
  if (rest.length) {
    const values = track.rounds.map((_, row) =>
      sum(rest.map((place) => track.forecasts[place][row])),
    );
    classes.push({ label: "all others", colour: "rest", values });
  }
  const bars = stacked(classes, "bars");
  // The dot sits in the middle of the class that came about.
  const values = track.outcomes.map((outcome, row) => {
    const bar = bars.at(-1 - (named.includes(outcome) ? named.indexOf(outcome) : named.length));
    return known(outcome) ? bar.values[row] - bar.shown[row] / 2 : null;
  });
  const dots = {
    ...outcomeDots(track),
    values,
    shown: track.outcomes.map((outcome) => labels[outcome] ?? DASH),
  };
  return {
    lines: [...bars, dots],
    range: () => [0, 1],
    format: percent,
    yTick: (share) => percent(share, 0),
  };
}

function actionsSpec(track, { summary }) {
  if (summary.estimated) return banded([], ourLine("loss of the action drawn", track.forecasts[0]));
  const range = band("from the best action to the worst", track.lower, track.upper);
  return banded([range], ourLine("expected loss", track.forecasts[0]));
}

function forecastSpec(track, task) {
  const { kind } = task.settings;
  const byKind = {
    quantiles: quantilesSpec,
    actions: actionsSpec,
    probabilities: task.summary.labels.length && classesSpec,
  };
  const wordy = track.rounds.some((name) => name.length > LABEL_CHARACTERS);
  const short = (name) => (wordy ? name.slice(0, LABEL_CHARACTERS).replace(/ .*/, "") : name);
  const longest = Math.max(...track.rounds.map((name) => short(name).length));
  return {
    ...(byKind[kind] || pointSpec)(track, task),
    x: [...track.rounds.keys()],
    marks: track.marks.map(([place, what]) => [place - 0.5, what]),
    xRange: [-0.6, track.rounds.length - 0.4],
    xTick: (place) => short(track.rounds[place] ?? ""),
    xSpace: 28 + 6.5 * longest,
    heading: (place) => `Round ${track.rounds[place]}`,
  };
}
