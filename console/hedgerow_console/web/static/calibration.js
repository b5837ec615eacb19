// What the latest forecasts said would happen, beside what did.

const FEWEST_CASES = 10; // For a point of the chart.

function intervalTable({ rounds, below, came }, asked) {
  const rows = [
    ["Above the interval", rounds - came[1]],
    ["Inside it", came[1] - below[0], asked],
    ["Below it", below[0]],
  ];
  const share = ([, cases]) => [meter(cases / rounds, "ours"), percent(cases / rounds)];
  const columns = [
    ["The outcome was", "name", ([where]) => where],
    ["Rounds", "number", ([, cases]) => count(cases)],
    ["Share", "number.weight", share],
    ["Asked for", "number", ([, , wanted]) => percent(wanted)],
  ];
  return table(columns, rows);
}

// Both axes are in percent. Where outcomes often equal a quantile, its level should lie between
// the share below it and the share at or below it.
function calibrationSpec({ cases, stated, below, came }, ofQuantiles) {
  const places = [...cases.keys()].filter((place) => ofQuantiles || cases[place] >= FEWEST_CASES);
  if (!places.length) return null;
  const shares = (sums) => places.map((place) => (100 * sums[place]) / cases[place]);
  const [x, lower, upper] = [stated, below, came].map(shares);
  const lines = [
    { label: "as stated", colour: "muted", look: "dashed", values: x },
    { label: ofQuantiles ? "at or below it" : "came about", colour: "ours", values: upper },
  ];
  if (upper.some((share, place) => share - lower[place] > 1))
    lines.push({ label: "below it", colour: "rival", values: lower });
  const inPercent = (value, places = 0) => percent(value / 100, places);
  return {
    x,
    lines,
    xRange: [0, 100],
    range: () => [0, 100],
    xTick: inPercent,
    yTick: (value) => inPercent(value),
    format: (value) => inPercent(value, 1),
    heading: (at) =>
      `${ofQuantiles ? "Level" : "Chance"} ${inPercent(x[at], 1)}: ${counted(cases[places[at]], "case")}`,
  };
}

function calibrationPanel() {
  const [panel, chart] = [card("calibration", "Calibration"), new Chart(240, "Calibration")];
  return {
    nodes: [panel.node],
    destroy: () => chart.destroy(),
    update({ calibration, settings: { kind }, summary }) {
      panel.node.hidden = !calibration?.rounds;
      if (panel.node.hidden) return;
      const about = {
        point: "Where the outcomes fell.",
        quantiles: "For each level, the share of outcomes that were no higher than its forecast.",
        probabilities: "For each tenth of stated chance, how often such things came about.",
      };
      refill(panel.about, `${about[kind]} Over the last ${counted(calibration.rounds, "round")}.`);
      if (kind === "point")
        return refill(panel.body, intervalTable(calibration, summary.coverage_asked));
      const spec = calibrationSpec(calibration, kind === "quantiles");
      showChart(panel, chart, spec, "There are too few rounds to draw this.");
    },
  };
}
