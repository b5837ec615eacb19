// Every rule beside the hindsight oracles.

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

// The best rule, beside the task as it runs if there is one, and beside the plain mean.
function comparisonTile(best, own, ownSettings) {
  const outcome =
    best.name === "mean" || !best.against_mean
      ? "No rule improved on the experts’ plain average."
      : [
          `${verdictWords(best.against_mean, PLAIN_MEAN)}: loss is `,
          el("b", changeWords(best.against_mean)),
          scaleFreeWords(best.scale_free),
        ];
  const heading =
    best === own ? "No rule beat this task as it runs" : `Rule ${best.name} had the lowest loss`;
  const beside = best !== own &&
    own?.loss && [
      "Its loss is ",
      el("b", lossChange((own.loss - best.loss) / Math.abs(own.loss))),
      " than this task’s. ",
    ];
  return wideTile(
    TONES[best.against_mean?.verdict] ?? "even",
    el("h2", heading),
    own && el("p", beside, "This task has ", el("code", ownSettings), "."),
    el("p", outcome),
  );
}

function comparisonPage(title, comparison) {
  const listed = (standings) =>
    Object.entries(standings).map(([name, standing]) => ({ ...standing, name }));
  const rules = listed(comparison.rules).sort(
    (a, b) => known(b.loss) - known(a.loss) || a.loss - b.loss,
  );
  const own = rules.find(({ name }) => name === WORDING.thisTask);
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
    ...scoreColumns(rules).slice(0, scaleFree || own ? -1 : undefined),
    own?.loss && [
      "Vs this task",
      "number",
      (row) => signedPercent(known(row.loss) ? (row.loss - own.loss) / Math.abs(own.loss) : null),
    ],
    ["Verdict", "words", standingVerdict],
    scaleFree && ["Scale-free", "number.optional", scaleFreeCell],
  ].filter(Boolean);
  const oracleColumns = [
    ["Choice", "name", (row) => WORDING.oracles[row.name]],
    ...scoreColumns(oracles),
    ["Made of", "prose", (row) => comparison.recipes[row.name]],
  ];
  fill(ruled.about, "Each ran over the same rounds, knowing only the past. Lower loss is better.");
  fill(ruled.body, table(ruleColumns, rules));
  fill(hindsight.about, phrase("hindsight", { which: "These" }));
  fill(hindsight.body, table(oracleColumns, oracles));
  fill(gains.about, `Loss avoided by the best ${charted.length} rules, by rounds settled.`);

  const tiles = el("section.tiles", comparisonTile(rules[0], own, comparison.own_settings));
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
