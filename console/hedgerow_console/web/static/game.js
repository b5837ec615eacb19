// Starts a game's report: the verdict, the gap against the iterations, and both strategies.

const ACTIONS_SHOWN = 200;
const FLOOR = 1e-16; // Of the first gap. A logarithmic axis has no place for an exact 0.

// The chart's axes are linear, so they are given powers of ten.
function gapSpec({ trace, tolerance }) {
  const floor = FLOOR * Math.max(...trace.map(([, gap]) => gap));
  const points = trace.filter(([iterations]) => iterations > 0);
  if (points.length < 2 || !floor) return null;
  const power = (gap) => Math.log10(Math.max(gap, floor));
  const line = (label, colour, look, gapAt) => {
    const gaps = points.map(gapAt);
    return { label, colour, look, values: gaps.map(power), shown: gaps.map((gap) => number(gap)) };
  };
  const lines = [line("gap", "c0", "line", ([, gap]) => gap)];
  if (tolerance) lines.push(line("tolerance", "muted", "dashed", () => tolerance));
  return {
    x: points.map(([iterations]) => Math.log10(iterations)),
    xRange: [0, Math.max(1, 1.02 * Math.log10(points.at(-1)[0]))],
    xTick: (value) => count(10 ** value),
    yTick: (value) => (Number.isInteger(value) ? minus(`1e${value}`) : ""),
    heading: (place) => `After ${counted(points[place][0], "iteration")}`,
    range: (min, max) => [Math.floor(min - 0.1), Math.ceil(max + 0.1)],
    lines,
  };
}

function gapWords({ method, trace_method: shown, gains }) {
  if (shown)
    return "A game this small is solved at once, as a linear program. This is how the no-regret learners fare on it.";
  const what = gains
    ? "The most that a player could gain by deviating"
    : "How far apart the bounds on the value were";
  return `${what}, by iterations. Both axes are logarithmic.${method === "regret+lp" ? " A sheer drop is a linear program." : ""}`;
}

// A chance that is needed is never shown as none, nor as all.
function chanceText(share) {
  const nearest = Math.min(share, 1 - share);
  if (nearest < 1e-12) return percent(share, 0);
  if (share < 1e-8) return `${(100 * share).toExponential(1)}%`;
  return percent(share, Math.max(2, -1 - Math.floor(Math.log10(nearest) + 1e-6)));
}

const chanceCell = (share, most) => [meter(share / most, "c0"), chanceText(share)];

function jointCard(pairs, cells) {
  const panel = card("joint", "Joint play");
  const cut = pairs.length < cells ? ` These are the likeliest ${count(pairs.length)} pairs.` : "";
  const about = "This is the equilibrium: how often the two played each pair of actions together.";
  const columns = [
    ["Row", "name", ([row]) => nameOf(row)],
    ["Column", "name", ([, column]) => nameOf(column)],
    ["Probability", "number.weight", ([, , share]) => chanceCell(share, pairs[0][2])],
  ];
  fill(panel.about, about + cut);
  fill(panel.body, table(columns, pairs));
  return panel.node;
}

function mixCard(title, strategy, labels, { least, joint }) {
  const panel = card("mix", joint ? `${title}, on average` : title);
  const played = strategy
    .map((share, place) => ({ share, name: labels?.[place] ?? String(place + 1) }))
    .filter(({ share }) => share >= least);
  played.sort((a, b) => b.share - a.share);
  const cut = played.length > ACTIONS_SHOWN ? ` These are the likeliest ${ACTIONS_SHOWN}.` : "";
  const alone = joint ? " Played independently, these two mixes need not be an equilibrium." : "";
  fill(
    panel.about,
    `Plays ${count(played.length)} of ${counted(strategy.length, "action")}.${cut}${alone}`,
  );
  const chance = ({ share }) => chanceCell(share, played[0].share);
  fill(
    panel.body,
    table(
      [
        ["Action", "name", (row) => nameOf(row.name)],
        ["Probability", "number.weight", chance],
      ],
      played.slice(0, ACTIONS_SHOWN),
    ),
  );
  return panel.node;
}

function equilibriaCard(heading, headings, lines, remark) {
  if (!lines.length) return null;
  const panel = card("equilibria", heading);
  const column = (name, at) => [capital(name), at < 2 ? "prose" : "number", (line) => line[at]];
  fill(panel.about, remark);
  fill(panel.body, table(headings.map(column), lines));
  return panel.node;
}

function start() {
  const report = embedded("report");
  const { title, answer, headline, meaning, facts, equilibria, joint } = report;
  const { main, state } = frame();
  const [gap, spec] = [card("gap", "Gap"), gapSpec(answer)];
  const size = `${count(answer.row.length)} × ${count(answer.column.length)} game`;
  const verdict = wideTile(answer.solved ? "good" : "bad", el("h2", headline), el("p", meaning));
  const mixes = [
    mixCard("Row player", answer.row, answer.row_labels, report),
    mixCard("Column player", answer.column, answer.column_labels, report),
  ];
  const together = joint && jointCard(joint, answer.row.length * answer.column.length);
  const heading = pageHeading(title, [
    size,
    ...Object.entries(facts).map(([name, text]) => `${name} ${text}`),
  ]);
  fill(state, "Report");
  fill(
    main,
    el("header.page", heading),
    el("section.tiles", verdict),
    el(
      ".grid",
      equilibriaCard(...equilibria),
      together,
      (spec || !answer.gains) && gap.node,
      mixes,
    ),
  );
  fill(gap.about, spec && gapWords(answer));
  showChart(
    gap,
    new Chart(320, "The gap against the iterations"),
    spec,
    "This took too few iterations to plot.",
  );
}

start();
