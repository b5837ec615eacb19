// Every rule beside the hindsight oracles.

function madeOf({ worst, ...row }) {
  const values = worst && { loss: number(worst.loss_per_round, 5), series: worst.series };
  return [recipe(row), worst && phrase("worst_series", values)];
}

function recipe({ weights, switches, reason }) {
  if (!weights)
    return [`at most ${counted(switches, "switch", "switches")}`, reason && `; ${reason}`];
  const { weightsNamed, leastWeight } = WORDING;
  const heaviest = Object.entries(weights).filter(([, weight]) => Math.abs(weight) >= leastWeight);
  if (heaviest.length === 1) return heaviest[0][0];
  heaviest.sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  const named = heaviest
    .slice(0, weightsNamed)
    .map(([name, weight]) => `${name} ${minus(weight.toFixed(2))}`);
  return named.join(", ") + (heaviest.length > weightsNamed ? ", …" : "");
}

function standingVerdict({ name, against_mean: gain, reason }) {
  if (name === "mean") return "the yardstick";
  if (!gain) return reason && phrase("not_run", { reason });
  return [
    el(`span.pill.${TONES[gain.verdict]}`, gain.verdict),
    known(gain.margin) && ` ±\u00a0${finePercent(gain.margin)}`,
  ];
}

function scaleFreeCell({ name, scale_free: gain }) {
  if (!gain || name === "mean") return DASH;
  const title = `${capital(phrase("scale_free"))}, ${gain.verdict}: ${changeWords(gain)}`;
  return el(`span.toned.${TONES[gain.verdict]}`, { title }, signedPercent(-gain.gain));
}

// A bar that goes left of the middle for less loss than the plain mean, and right for more.
function divergingBar(ratio, reach) {
  const width = `${Math.min(50, (50 * Math.abs(ratio - 1)) / reach)}%`;
  return el(
    "span.diverging",
    known(ratio) && el(`span.${ratio < 1 ? "good" : "bad"}`, { style: { width } }),
  );
}

function scoreColumns(rows) {
  const changes = rows.filter(({ ratio }) => known(ratio)).map(({ ratio }) => Math.abs(ratio - 1));
  // One hopeless rule must not shrink all the other bars.
  const reach = Math.min(1, Math.max(0.01, ...changes));
  return [
    [LOSS_A_ROUND, "number.optional", (row) => number(row.loss_per_round, 5)],
    ["Vs the mean", "number", (row) => signedPercent(known(row.ratio) ? row.ratio - 1 : null)],
    ["", "optional", (row) => divergingBar(row.ratio, reach)],
  ];
}

// Interpolates a curve at x. Rounds that were left out shift the points of `auto`.
function onSameRounds(x, [rounds, gains]) {
  const across = [0, ...rounds];
  const up = [0, ...gains];
  let after = 1;
  return x.map((at) => {
    while (after < across.length && across[after] < at) after++;
    if (after === across.length) return null;
    return (
      up[after] -
      ((up[after] - up[after - 1]) * (across[after] - at)) / (across[after] - across[after - 1])
    );
  });
}

function comparisonPage(title, comparison) {
  const listed = (standings) =>
    Object.entries(standings).map(([name, standing]) => ({ ...standing, name }));
  const rules = listed(comparison.rules).sort(
    (a, b) => known(b.loss) - known(a.loss) || a.loss - b.loss,
  );
  const oracles = listed(comparison.oracles);
  const curves = comparison.curves ?? {};
  const charted = rules
    .filter(({ name }) => name !== "mean" && name in curves)
    .slice(0, PALETTE_SIZE)
    .map(({ name }) => name);
  const colours = palette();
  colours.assign(charted);

  const [ruled, gains, hindsight] = [
    card("rules", "Rules"),
    card("race", "Cumulative gain over the plain mean"),
    card("oracles", capital(phrase("in_hindsight"))),
  ];
  const scaleFree = rules.some((row) => row.scale_free); // Its column takes the bars’ room.
  const ruleColumns = [
    ["Rule", "name", (row) => nameOf(row.name, colours.of(row.name))],
    ...scoreColumns(rules).slice(0, scaleFree ? -1 : undefined),
    ["Verdict", "words", standingVerdict],
    scaleFree && ["Scale-free", "number.optional", scaleFreeCell],
  ].filter(Boolean);
  const oracleColumns = [
    ["Choice", "name", (row) => WORDING.oracles[row.name]],
    ...scoreColumns(oracles),
    ["Made of", "prose", madeOf],
  ];
  fill(ruled.about, "Each ran over the same rounds, knowing only the past. Lower loss is better.");
  fill(ruled.body, table(ruleColumns, rules));
  fill(hindsight.about, phrase("hindsight", { which: "These" }));
  fill(hindsight.body, table(oracleColumns, oracles));
  fill(gains.about, `Loss avoided by the best ${charted.length} rules, by rounds settled.`);

  const [best] = rules;
  const tone = TONES[best.against_mean?.verdict] ?? "even";
  const outcome =
    best.name === "mean" || !best.against_mean
      ? "No rule improved on the experts’ plain average."
      : [
          `${verdictWords(best.against_mean, PLAIN_MEAN)}: loss is `,
          el("b", changeWords(best.against_mean)),
          scaleFreeWords(best.scale_free),
        ];
  const tiles = el(
    "section.tiles",
    el(
      `.tile.verdict.wide.${tone}`,
      el("h2", `Rule ${best.name} had the lowest loss`),
      el("p", outcome),
    ),
  );
  const facts = [
    "comparison of rules",
    lossName(comparison.loss),
    counted(comparison.rounds, "round"),
    comparison.left_out > 0 && leftOut(comparison.left_out),
  ];
  const [notes, chart] = [el(".notes"), new Chart(380, "Each rule’s gain over the plain mean")];
  return {
    node: el(
      "",
      el("header.page", pageHeading(title, facts)),
      notes,
      tiles,
      el(".grid", ruled.node, gains.node, hindsight.node),
    ),
    notes,
    destroy: () => chart.destroy(),
    update() {
      const across = overRounds(curves.mean?.[0] ?? []);
      const lines = charted.map((name) => ({
        label: name,
        colour: colours.of(name),
        values: onSameRounds(across.x, curves[name]),
      }));
      const spec = lines.length && { ...across, lines, zeroLine: true };
      showChart(gains, chart, spec, "This comparison has no curves.");
    },
  };
}
