// Weights, gains and regret over the task's life.

const CURVE_HEIGHT = 210;

// The common part of a chart by rounds settled. It starts at the origin.
function overRounds(rounds) {
  const x = [0, ...rounds];
  return { x, heading: (place) => `After ${counted(x[place], "round")}`, range: paddedFromZero };
}

function weightsSpec(curves, colours) {
  const lines = Object.entries(curves.weights).map(([label, values]) => ({
    label,
    colour: colours.of(label),
    values,
  }));
  if (curves.other_weights)
    lines.push({ label: "all others", colour: "rest", values: curves.other_weights });
  for (const line of lines) line.values = [line.values[0], ...line.values];
  const spec = {
    ...overRounds(curves.rounds),
    format: percent,
    yTick: (share) => percent(share, 0),
  };
  if (lines.some((line) => line.values.some((weight) => weight < -1e-9)))
    return { ...spec, lines, zeroLine: true };
  return { ...spec, lines: stacked(lines, "area"), range: (_, max) => [0, max > 1.001 ? max : 1] };
}

function gainsSpec(curves, summary) {
  const lines = [
    { label: "over the plain mean", colour: "ours", values: [0, ...curves.over_mean] },
    { label: `over ${summary.best_expert}`, colour: "rival", values: [0, ...curves.over_best] },
  ];
  return { ...overRounds(curves.rounds), lines, zeroLine: true };
}

function regretSpec(curves) {
  const lines = [{ label: "regret", colour: "ours", values: [0, ...curves.regret] }];
  if (curves.bound)
    lines.push({ label: "bound", colour: "bad", look: "dashed", values: [null, ...curves.bound] });
  return { ...overRounds(curves.rounds), lines, zeroLine: true };
}

function boundSentence({ estimated, regret_bound, bound_terms, no_bound_because }) {
  if (!known(regret_bound))
    return `${capital(phrase(estimated ? "estimate" : "no_bound"))}: ${no_bound_because}.`;
  const terms = Object.entries(bound_terms ?? {}).filter(([, size]) => size);
  const parts = terms.map(([name, size]) => `${name} ${number(size)}`).join(" + ");
  return `Theory keeps it under ${number(regret_bound)}${terms.length > 1 ? `: ${parts}` : ""}.`;
}

// Regret is to whomever we trail most, on its own rounds. That need not be the best expert.
function regretSentence({ regret_expert: name, experts, estimated }, noun) {
  if (estimated) return `Our loss minus that of the best ${noun}.`;
  const ranked = Object.values(experts).filter(({ rank }) => rank).length;
  const now = known(name) && [
    " That is now ",
    el("bdi", name),
    `, ranked ${count(experts[name].rank)} of ${count(ranked)}.`,
  ];
  return [`Our loss minus an ${noun}’s on its own rounds, for whichever makes that largest.`, now];
}

function curvesPanels(colours) {
  const titles = { weights: "Weights over time", gains: "Cumulative gain", regret: "Regret" };
  const panels = Object.entries(titles).map(([name, title]) => ({
    ...card(name, title),
    chart: new Chart(CURVE_HEIGHT, title),
  }));
  return {
    nodes: panels.map((panel) => panel.node),
    destroy: () => panels.forEach((panel) => panel.chart.destroy()),
    update({ curves, marks, summary, settings, unavailable }) {
      const noun = expertNoun(settings);
      const abouts = [
        `The share that each ${noun} had, by rounds settled.`,
        `Loss avoided so far. Above zero, the blend is ahead.${leftOutSentence(summary.left_out)}`,
        [regretSentence(summary, noun), summary.rounds > 0 && ` ${boundSentence(summary)}`],
      ];
      const specs = curves?.rounds.length
        ? [weightsSpec(curves, colours), gainsSpec(curves, summary), regretSpec(curves)]
        : [];
      const last = curves?.rounds.at(-1); // It leaves out suspect rounds, which a mark counts.
      for (const spec of specs) spec.marks = marks?.map(([x, what]) => [Math.min(x, last), what]);
      panels.forEach((panel, place) => {
        refill(panel.about, abouts[place]);
        showChart(
          panel,
          panel.chart,
          specs[place],
          unavailable ?? "Drawn once a round has been settled.",
        );
      });
    },
  };
}
